"""A family is one file and one line of registration."""

import re

import pytest
from scipy import stats
from toy_fixtures import cli, toy_folder  # noqa: F401

import gpusampler
from gpusampler.families.registry import FAMILIES, file_models


def test_no_model_has_two_families():
    models = [model for family in FAMILIES for model in family.models]
    assert len(models) == len(set(models))


def test_the_help_names_every_model_that_reads_files(cli):  # noqa: F811
    """The help cannot ask the registry, which would load every kernel."""
    text = re.search(r"^\W*--model\b(.*?)^\W*--[a-z]", cli("fit --help")[1], re.M | re.S)[1]
    words = re.findall(r"[\w-]+", re.sub(r"-\W*\n\W*", "-", text))  # a line may break at a hyphen
    assert {model for model in file_models() if "toy" not in model} <= set(words)


def test_a_new_family_is_fitted_resumed_summarised_and_scored(cli):  # noqa: F811
    assert cli("fit TOY -o run.h5 --draws 10")[0] == 3
    assert cli("resume run.h5 --until-converged")[0] == 0
    status, output, _ = cli("summary run.h5")
    assert status == 0 and "sigma_min" in output
    # The posterior is N(3, 1), so the predictive distribution is N(3, 2).
    assert gpusampler.summary("run.h5").loc["sigma_min", "mean"] == pytest.approx(3, abs=0.2)
    expected = stats.norm.logpdf([1, 2, 3, 6], 3, 2**0.5).mean()
    assert gpusampler.score("run.h5", "values.txt")["mean_log_density"] == pytest.approx(expected, abs=0.15)
    assert cli("score run.h5 values.txt")[0] == 0
