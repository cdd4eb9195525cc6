"""Fits of any measured quantity: reading, scales, recovery, and what the commands make of them."""

import inspect
import io

import numpy as np
import pandas as pd
import pytest
import typer
from scipy import stats

import gpusampler
from gpusampler import InputError
from gpusampler.cli.app import app, run
from gpusampler.core.settings import Settings
from gpusampler.data.axes import with_axes
from gpusampler.data.output import check_output
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import FinishModel

pytestmark = pytest.mark.filterwarnings("ignore::gpusampler.UnconvergedWarning")
AXES = {"outcome": "change", "covariate": "dose", "group": ["arm", "site"]}
SITES = np.random.default_rng(5).normal(0, 0.5, 12)
SHORT = {"chains": 2, "warmup": 50, "draws": 30, "threads": 1, "device": "cpu"}


def centre(rows):
    """It rises by six in the first tenth of the doses, from below zero."""
    return 3 - 6 * np.exp(-rows["dose"] / 0.3) + 2 * (rows["arm"] == "b") + SITES[rows["site"].astype(int)]


def true_share(rows, values):
    """The noise has two peaks, one of them twice as large, so it is skewed too."""
    noise = values - centre(rows)
    return 2 / 3 * stats.norm.cdf(noise, -1, 0.5) + 1 / 3 * stats.norm.cdf(noise, 2, 0.6)


def trial(count, seed=0):
    rng = np.random.default_rng(seed)
    shares = 0.6 ** np.arange(len(SITES))
    rows = pd.DataFrame({"dose": rng.uniform(0, 3, count) ** 2, "arm": rng.choice(["a", "b"], count)})
    rows["site"] = rng.choice(len(SITES), count, p=shares / shares.sum())
    noise = np.where(rng.random(count) < 2 / 3, rng.normal(-1, 0.5, count), rng.normal(2, 0.6, count))
    return rows.assign(change=centre(rows) + noise)


def model_of(rows, model="fair", **axes):
    settings = Settings(model=model)
    return FinishModel(prepare(rows, settings, with_axes(None, **axes)).inputs, settings)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("outcome") / "trial.h5"
    gpusampler.fit(trial(1500), path, **AXES, **SHORT)
    return str(path)


def test_a_signed_outcome_with_two_peaks_is_recovered(trace):
    rows = trial(1000, seed=1)
    graded = gpusampler.grade(trace, rows)
    assert abs(graded["centile"] / 100 - true_share(rows, rows["change"])).mean() < 0.03
    assert stats.norm.cdf(graded["z_score"]) == pytest.approx(graded["centile"] / 100, abs=1e-4)
    assert graded["centile"].between(graded["centile_low"], graded["centile_high"]).all()
    truth = np.log((true_share(rows, rows["change"] + 1e-5) - true_share(rows, rows["change"])) / 1e-5)
    scored = gpusampler.score(trace, rows)
    assert scored["of"] == "change"
    assert -0.08 < scored["mean_log_density"] - truth.mean() < 0.02  # one normal would lose 0.4


def test_the_table_and_the_grades_agree_between_the_grid_points(trace):
    table = gpusampler.table(trace, centiles=[3, 50, 97], at="0.0123,4.567")
    assert list(table)[:7] == ["arm", "site", "dose", "centile", "change", "low", "high"]
    graded = gpusampler.grade(trace, table[["arm", "site", "dose", "change"]])
    assert graded["z_score"].to_numpy() == pytest.approx(stats.norm.ppf(table["centile"] / 100), abs=0.02)


def test_small_groups_are_pooled_and_an_unseen_one_is_less_sure(trace):
    table = gpusampler.table(trace, centiles=25, at=4).query("arm == 'a'").set_index("site")
    width = table["high"] - table["low"]
    assert width["(others)"] > width["5"] > width["0"]
    assert table["change"].min() < table["change"]["(others)"] < table["change"].max()
    unseen = gpusampler.grade(trace, outcome=table["change"]["(others)"], covariate=4, group=["a", "new"])
    assert unseen["centile"][0] == pytest.approx(25, abs=1)


def test_a_simulated_field_has_the_fitted_columns_and_units(trace):
    rows = gpusampler.simulate(trace, rows=500).query("site != '(others)'")
    assert list(rows)[:4] == ["arm", "site", "dose", "change"]
    assert stats.kstest(true_share(rows, rows["change"]), "uniform").statistic < 0.1


@pytest.mark.parametrize(("factor", "offset"), [(1.8, 32), (1e-9, 0), (1e6, -1e9)])
@pytest.mark.parametrize("model", ["fair", "addp"])
def test_a_change_of_units_leaves_the_sampler_the_same_problem(model, factor, offset):
    rows = trial(400).assign(change=lambda rows: np.exp(rows["change"] / 3))
    converted = rows.assign(change=factor * rows["change"] + offset, dose=365.25 * rows["dose"] - 7)
    one, other = (model_of(each, model, **AXES) for each in (rows, converted))
    assert other.field.values == pytest.approx(one.field.values, abs=1e-5)
    assert np.allclose(other.basis, one.basis, atol=1e-5)
    assert vars(other.priors) == pytest.approx(vars(one.priors), rel=1e-4)
    assert other.log_jacobian == pytest.approx(one.log_jacobian - len(rows) * np.log(factor))


def test_a_skewed_outcome_is_straightened_and_a_stray_value_changes_little():
    wages = np.random.default_rng(0).lognormal(3, 0.8, 2000)
    clean, stray = (model_of(pd.DataFrame({"wage": x}), outcome="wage") for x in (wages, [*wages, 1e9]))
    assert abs(stats.skew(clean.field.values)) < 0.3 < 2 < stats.skew(wages)
    assert stray.outcome.values(wages) == pytest.approx(clean.outcome.values(wages), abs=0.1)
    scale, values = stray.outcome, np.array([-50.0, 1, 20, 500, 1e9])
    assert scale.seconds(scale.values(values)) == pytest.approx(values)
    slope = (scale.values(values * (1 + 1e-7)) - scale.values(values)) / (values * 1e-7)
    assert scale.rate(values) == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize("model", FINISH_MODELS)
def test_every_model_takes_an_outcome_and_two_groups(model):
    rows = trial(120).assign(dose=lambda rows: rows["dose"] // 3, site=lambda rows: rows["site"] % 2)
    fit = gpusampler.fit(rows, model=model, **AXES, **SHORT | {"chains": 1, "warmup": 12, "draws": 6})
    assert abs(gpusampler.grade(fit, rows)["centile"].mean() - 50) < 10
    assert not [name for name in fit["posterior"].data_vars if name.endswith("_min")]


def test_an_outcome_needs_no_covariate_and_may_be_coarse():
    scores = pd.DataFrame({"score": np.random.default_rng(0).binomial(10, 0.5, 600)})
    fit = gpusampler.fit(scores, outcome="score", **SHORT | {"chains": 1})
    mid_ranks = 100 * (scores["score"].rank() - 0.5) / len(scores)
    assert abs(gpusampler.grade(fit, scores)["centile"] - mid_ranks).max() < 4
    assert gpusampler.score(fit, scores)["mean_log_density"] < -1.7  # no spike on any value


def test_no_race_filter_applies_and_cells_are_read_as_saved(tmp_path):
    lines = ["Clinic export", "Sex;Age;Time;Status", "m;0,03;-1,5;DNF", "f;130;0;", "f;2;1234,5;", "m;3;NA;"]
    (path := tmp_path / "clinic.csv").write_text("\n".join(lines))
    facts = gpusampler.check(path, outcome="time", covariate="age", group="sex", chains=2)
    assert (facts["usable"], facts["skipped"]) == (3, {"no Time": 1})
    assert facts["ranges"] == {"time": [-1.5, 0, 1234.5], "age": [0.03, 2, 130]}
    assert facts["problem"] == "a fit needs at least 5 rows, and there are 3"


@pytest.mark.parametrize(
    ("change", "axes", "message"),
    [
        ({"change": 1.0}, {}, "change is 1 in every row"),
        ({"change": ["<0.5"] * 5 + ["1.25"] * 45}, {}, "5 cells of column 'change' are not numbers"),
        ({}, {"outcome": "arm"}, "a column of their own"),
        ({}, {"group": ["arm", "arm"]}, "names a column twice"),
        ({}, {"columns": {"group": "arm"}}, "give `group` once"),
        ({}, {"distance": "half"}, "is for races"),
        ({}, {"weights": "dose"}, "one or race"),
        ({}, {"model": "forecast"}, "is for the finishing-time models"),
    ],
)
def test_bad_input_is_named(change, axes, message):
    with pytest.raises(InputError, match=message):
        gpusampler.fit(trial(50).assign(**change), **AXES | axes)


def test_a_runner_with_no_club_is_kept_beside_sex():
    field = pd.DataFrame({"sex": ["M", "F"] * 10, "age": range(20, 40), "time": np.arange(20) * 200 + 12_000})
    model = model_of(field.assign(club=["Harriers", "harriers ", "", None] * 5), group=["sex", "club"])
    assert model.factors.labels == [["F", "M"], ["(blank)", "Harriers"]]
    assert model.field.runners == 20


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("EU NA APAC", "APAC EU NA"),
        ("boy NA girl", "boy girl"),
        ("M NA F", "F M"),
        ("None Low n/a", "Low None"),
    ],
)
def test_a_mark_of_a_missing_value_may_be_a_label(cells, labels, tmp_path):
    pd.DataFrame({"kind": cells.split() * 10, "y": range(30)}).to_csv(tmp_path / "rows.csv", index=False)
    facts = gpusampler.check(tmp_path / "rows.csv", outcome="y", group="kind")
    assert facts["groups"] == {"kind": dict.fromkeys(labels.split(), 10)}


def test_the_commands_speak_of_the_outcome(trace, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial(20).to_csv("rows.csv", index=False)
    for line in (["grade", trace, "rows.csv"], ["table", trace, "--at", "1"], ["report", trace]):
        assert run([*line, "-o", f"{line[0]}.out"]) == 0
        check_output(f"{line[0]}.out")
    with open("report.out", encoding="utf-8") as page:
        text = page.read().split("<body")[1].split("<script")[0].lower()
    assert "centiles of change" in text
    assert not [word for word in ("runner", "finishing", "minutes", "marathon") if word in text]
    capsys.readouterr()
    one = "--outcome -1.5 --covariate 99 --group a --group 0"
    assert run(["grade", trace, *one.split()]) == 0
    assert "nearest dose" in pd.read_csv(io.StringIO(capsys.readouterr().out))["flag"][0]
    for line in (["standards", trace], ["awards", trace, "rows.csv"], ["table", trace, "--of", "peak-ages"]):
        assert run(line) == 2
        assert "of change" in capsys.readouterr().err


def test_no_option_overrides_itself_and_each_is_a_keyword(capsys):
    run(["--help"])  # which registers the commands
    keywords = {"no_reference": "reference", "round": "round_to"}
    for name, command in typer.main.get_command(app).commands.items():
        twin = inspect.signature(getattr(gpusampler, name)).parameters
        for each in command.params:
            if not isinstance(each, typer.core.TyperOption):
                continue
            if not (each.multiple or each.is_flag):
                assert run([name, each.opts[0], "1", f"{each.opts[0]}=2"]) == 2
                assert "is given 2 times" in capsys.readouterr().err
            keyword = each.opts[0][2:].replace("-", "_")
            takes = inspect.signature(gpusampler.fit).parameters if name == "check" else twin
            # A twin returns its table, so it lacks the options that only shape a written file.
            names = {keywords.get(keyword, keyword), f"{keyword}s" * each.multiple}
            assert names & {*takes, "output", "json", "geojson", "figure", "title"}, (name, keyword)
