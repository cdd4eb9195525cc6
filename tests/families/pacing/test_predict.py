"""Forecasts and scores, against SciPy and against runners drawn from the model."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import gpusampler
from gpusampler import InputError
from gpusampler.analysis.prediction import forecast_fan
from gpusampler.cli.app import run
from gpusampler.core.family import Question
from gpusampler.families.pacing.mixture import DirichletMixture

FORECASTS = ["low_s", "predicted_s", "high_s"]


@pytest.fixture(scope="module")
def unseen(planted):
    return planted.field(3000, seed=9)


def log_joint(times, shapes, weights):
    """By component, for one runner's known times."""
    known = np.flatnonzero(~np.isnan(times))
    parts = np.diff(times[known], prepend=0) / times[known[-1]]
    merged = np.diff(shapes.cumsum(axis=1)[:, known], prepend=0)
    return np.log(weights) + [stats.dirichlet.logpdf(parts, each) if len(known) > 1 else 0 for each in merged]


@pytest.mark.parametrize("known", [[0], [0, 1, 2, 3], [1, 4], [0, 1, 2, 3, 4, 5, 6]], ids=str)
def test_a_mixture_forecasts_as_scipy_does(planted, unseen, known):
    shapes, weights, levels = planted.tau * planted.patterns, planted.shares["M"], np.array([0.05, 0.5, 0.95])
    times = np.full((10, 7), np.nan)
    times[:, known] = unseen[list(planted.mats)].to_numpy()[:10, known]
    targets, last = unseen["finish_s"].to_numpy()[:10], known[-1]
    question = Question(np.arange(8), levels, targets)
    quantiles, chances = DirichletMixture(shapes, weights[None]).forecast(times, np.zeros(10, int), question)
    assert np.isnan(quantiles[:, : last + 1]).all()
    for runner, own in enumerate(times):
        posterior = softmax(log_joint(own, shapes, weights))
        for point in range(last + 1, 8):
            ratio = stats.betaprime(shapes[:, last + 1 : point + 1].sum(1), shapes[:, : last + 1].sum(1))
            reached = ratio.cdf(quantiles[runner, point, :, None] / own[last] - 1) @ posterior
            np.testing.assert_allclose(reached, levels, atol=0.004)
        exact = ratio.cdf(targets[runner] / own[last] - 1) @ posterior
        assert chances[runner] == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("at", ["5k", "half", "40k"])
def test_forecasts_are_calibrated(fit, unseen, at):
    table = gpusampler.predict(fit, unseen, at=at, arrivals=True)
    below = table[FORECASTS].gt(unseen["finish_s"], axis=0).mean()
    np.testing.assert_allclose(below, [0.05, 0.5, 0.95], atol=0.025)
    assert set(table["forecast_from"]) == {at}
    if at != "40k":
        assert unseen["30k"].between(table["low_30k_s"], table["high_30k_s"]).mean() == pytest.approx(
            0.9, abs=0.02
        )


def test_the_chance_of_beating_a_quantile_is_its_level(fit):
    runner = {"splits": {"half": "1:45:00"}, "age": 44, "sex": "F"}
    quantiles = gpusampler.predict(fit, **runner)[FORECASTS].iloc[0]
    chances = [gpusampler.predict(fit, **runner, target=time)["target_chance"][0] for time in quantiles]
    np.testing.assert_allclose(chances, [0.05, 0.5, 0.95], atol=0.002)


def test_nothing_after_the_checkpoint_is_read(fit, unseen):
    field = unseen[:50]
    spoiled = field.assign(**{"30k": 1.0, "40k": np.nan, "finish_s": field["finish_s"].to_numpy()[::-1]})
    on_course = field.drop(columns=["30k", "35k", "40k", "finish_s"])
    expected = gpusampler.predict(fit, field, at="half")[FORECASTS]
    assert expected.notna().all(axis=None)
    pd.testing.assert_frame_equal(gpusampler.predict(fit, spoiled, at="half")[FORECASTS], expected)
    pd.testing.assert_frame_equal(gpusampler.predict(fit, on_course)[FORECASTS], expected)


def test_every_row_comes_back_with_a_forecast_or_a_reason(fit, unseen, planted):
    field = unseen[:5].drop(columns="finish_s").astype({"age": float})
    field.loc[0, list(planted.mats)] = np.nan
    field.loc[1, ["35k", "40k"]] = np.nan
    field.loc[2, "10k"] = field.loc[2, "5k"]
    field.loc[3, ["sex", "age"]] = None, np.nan
    table = gpusampler.predict(fit, field)
    assert list(table["forecast_from"]) == ["", "30k", "", "40k", "40k"]
    assert list(table["predicted_s"].isna()) == [True, False, True, False, False]
    assert list(table["forecast_note"][:3]) == [
        "none: no split yet",
        "if they finish",
        "none: splits not increasing",
    ]


def test_a_typed_runner_is_forecast_as_in_a_file(fit, trace, capfd):
    typed = ["--split", "half=1:45:00", "--split", "10 km=0:49:00", "--age", "44", "--sex", "F"]
    assert run(["predict", str(trace), *typed]) == 0
    output, notes = capfd.readouterr()
    written = pd.read_csv(io.StringIO(output))
    rows = pd.DataFrame({"sex": ["F", "M"], "age": 44, "10k": "0:49:00", "half": "1:45:00"})
    woman, man = gpusampler.predict(fit, rows)[FORECASTS].to_numpy()
    np.testing.assert_allclose(written[FORECASTS].iloc[0], woman, atol=0.2)
    assert woman[1] < man[1] and "predicted_30k_s" in written and "assume that the runner finishes" in notes


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "either a file"),
        ({"splits": {"50k": "4:00:00"}}, "within the race's 42.195 km"),
        ({"splits": {"half": "1:45:00"}, "clock": "1:30:00"}, "later than the clock"),
        ({"splits": {"half": "1:45:00", "finish": "1:50:00"}}, "too soon"),
        ({"splits": {"half": "0:45:00"}}, "faster than any human"),
        ({"splits": {"half": "1:45:00", "30k": "1:40:00"}}, "not increasing"),
        ({"splits": {"half": "1:45:00"}, "at": "finish"}, "`at` takes a checkpoint"),
        ({"splits": {"half": "1:45:00"}, "at": "10k"}, "no split by 10k"),
        ({"splits": {"half": "1:45:00"}, "sex": "?"}, "sex is M, F or X"),
        ({"splits": {"half": "1:45:00"}, "course": "flat"}, "no course 'flat'"),
    ],
)
def test_bad_requests_are_named(fit, given, message):
    with pytest.raises(InputError, match=message):
        gpusampler.predict(fit, **given)


def test_the_fan_narrows_towards_the_finish(fit):
    fan = forecast_fan(fit).set_index(["checkpoint", "runner"])
    widths = fan["high_s"] - fan["low_s"]
    assert len(fan) == 21 and (widths["40k"] < widths["5k"] / 5).all()


def test_the_score_is_that_of_the_true_mixture(fit, trace, planted, unseen, tmp_path, capfd):
    field = unseen[:400].copy()
    field.loc[::3, "half"] = np.nan
    exact = [
        logsumexp(log_joint(times, planted.tau * planted.patterns, planted.shares[sex]))
        for times, sex in zip(field[[*planted.mats, "finish_s"]].to_numpy(), field["sex"], strict=True)
    ]
    pd.concat([field, field[:1].assign(half=1.0)]).to_csv(tmp_path / "test.csv", index=False)
    assert run(["score", str(trace), str(tmp_path / "test.csv"), "--json"]) == 0
    facts = json.loads(capfd.readouterr().out)
    assert facts["mean_log_density"] == pytest.approx(np.mean(exact), abs=0.03)
    assert (facts["scored"], facts["skipped"]) == (400, {"splits not increasing": 1})


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_held_out_runners_are_scored_and_not_fitted(planted, short_fit):
    field = planted.field(500, seed=6)
    fit = short_fit(field, holdout=0.2)
    held = fit["constant_data"]["held_out"].to_numpy()
    own, as_file = gpusampler.score(fit), gpusampler.score(fit, field[held])
    assert own["scored"] == 100 and own["mean_log_density"] == pytest.approx(as_file["mean_log_density"])
    assert gpusampler.patterns(fit, by="group").query("pattern == 1")["runners"].sum() == 400
