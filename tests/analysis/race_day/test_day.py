"""Days differ, and the field shows by how much."""

import numpy as np
import pandas as pd
import pytest
from make_trace_fixture import FIXTURES
from town import KM, MATS, coverage, error, race

import gpusampler
from gpusampler.analysis.race_day.day import SPEEDS, Day, Scores, speed_weights
from gpusampler.families.forecasting import day_variation

FORECASTS = ["low_s", "predicted_s", "high_s"]


def width(table):
    return (table["high_s"] - table["low_s"]).mean()


def test_the_posterior_of_a_day_is_calibrated():
    """Days drawn from the prior, of which two segments are seen."""
    rng, prior, errors = np.random.default_rng(0), Day.before(KM, KM[0], 3, np.zeros(2)), []
    start, speed = rng.integers(0, 2, 400), rng.normal(size=400)
    root = np.linalg.cholesky(prior.covariance.reshape(prior.mean.size, -1))
    for _ in range(400):
        shifts = prior.loadings @ (root @ rng.normal(size=len(root))).reshape(len(KM), len(SPEEDS))
        scores = (shifts[start, start + 1] * speed_weights(speed)).sum(axis=1) + rng.normal(size=400)
        day = prior.after(Scores(start, start + 1, speed, scores))
        errors.append((day.shifts()[0, -1] - shifts[0, -1]) / day.shared_sds()[0, -1])
    assert np.std(errors) == pytest.approx(1, abs=0.1)
    assert (day.shared_sds()[0, -1] < 0.6 * prior.shared_sds()[0, -1]).all()
    np.testing.assert_allclose(day.errors(4, 4000, rng)[:, 0].std(axis=0), day.shared_sds()[0, -1], rtol=0.06)


@pytest.mark.parametrize("learn_spread, expected", [(True, 0.85), (False, 1)])
def test_a_day_has_the_spread_of_its_scores_if_the_model_links_segments(learn_spread, expected):
    rng, prior = np.random.default_rng(0), Day.before(KM, KM[0], 1, np.zeros(2))
    start = rng.integers(0, 4, 8000)
    seen = Scores(start, start + 1, rng.normal(size=8000), rng.normal(0, 0.8, 8000))
    assert prior.after(seen, learn_spread=learn_spread).own_sd[0, -1] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("day_sd", [0, 0.04])
def test_a_fit_records_how_much_its_days_differ(day_sd):
    rng, races = np.random.default_rng(0), pd.Series(np.arange(200).repeat(100))
    slowing = rng.normal(0, day_sd, 200)[races] + rng.normal(0, 0.06, len(races)) + races // 100
    times = np.column_stack([np.ones(len(races)), np.exp(slowing)])
    share, freedom = day_variation(times, races, races // 100)
    assert (share, freedom) == (pytest.approx(day_sd**2 / (day_sd**2 + 0.06**2), abs=0.05), 198)


def test_a_fit_of_one_year_doubts_another_day_until_the_field_shows_it(town):
    field = race(3000, seed=1, year=2021)
    field.loc[1500:, [*MATS[1:], "finish_s"]] = np.nan
    same_day, unseen, shown = (
        gpusampler.predict(town, each).loc[1500:] for each in (field.assign(year=2020), field[1500:], field)
    )
    assert width(unseen) > 1.06 * width(same_day)
    undated = gpusampler.predict(town, field[1500:].drop(columns="year"))
    assert width(undated) == pytest.approx(width(unseen))
    assert width(shown) == pytest.approx(width(same_day), rel=0.04)


def test_a_hard_day_is_learnt_from_those_ahead(town):
    truth = race(2000, seed=1, year=2021, fading=0.9)
    field = truth.copy()
    field.loc[1000:, [*MATS[1:], "finish_s"]] = np.nan
    learnt, alone = (
        gpusampler.predict(town, each).loc[1000:].assign(finish_s=truth["finish_s"])
        for each in (field, field[1000:])
    )
    assert error(learnt) < 0.6 * error(alone) and coverage(learnt) > 0.85


def test_a_split_at_any_distance_is_used_and_its_intervals_cover(town):
    field = race(2000, seed=1)
    field["20mi"] = field["30k"] + (field["35k"] - field["30k"]) * (20 * 1.609344 - 30) / 5
    at_mat, beyond = (gpusampler.predict(town, field, at=at) for at in ("30k", "20mi"))
    assert set(beyond["forecast_from"]) == {"20mi"} and error(beyond) < 0.9 * error(at_mat)
    alone = gpusampler.predict(town, field.drop(columns=MATS), at="20mi")
    assert 0.86 < coverage(alone) < 0.94
    near, on = (gpusampler.predict(town, splits={mat: "2:40:00"})[FORECASTS] for mat in ("29.99k", "30k"))
    np.testing.assert_allclose(near, on, atol=10)


def test_a_finished_runner_gets_that_time_unless_it_is_hidden(town):
    field = race(4, seed=1)
    field.loc[1, "finish_s"], field.loc[2, "finish_s"] = np.nan, field.loc[2, "35k"]
    field.loc[3, "20k"] = 1
    table = gpusampler.predict(town, field, target=field["finish_s"][0] + 1)
    assert list(table["forecast_note"]) == ["finished", "if they finish", "if they finish", "finished"]
    assert (table.loc[0, FORECASTS] == field["finish_s"][0]).all() and table["target_chance"][0] == 1
    for hiding in ({"at": "35k"}, {"clock": field["finish_s"][0] - 600}):
        assert gpusampler.predict(town, field[:1], **hiding)["forecast_from"][0] == "35k"


@pytest.mark.parametrize(
    "model, field, typed",
    [
        ("forecast", [12693.72, 12708.36, 12724.08], [12479.4, 13011.5, 13808.3]),
        ("pacing", [12638.73, 12711.43, 12790.62], [12376.2, 12857.9, 13486.8]),
    ],
)
def test_a_trace_of_the_first_release_gives_its_answers(model, field, typed):
    """The figures are what 0.1.0 gave."""
    fit = gpusampler.open_fit(FIXTURES / f"format-1-{model}.h5")
    rows = pd.read_csv(FIXTURES.parents[2] / "data/sample.csv").head(300).assign(year=2031)
    np.testing.assert_allclose(gpusampler.predict(fit, rows)[FORECASTS].mean(), field, atol=0.02)
    runner = gpusampler.predict(fit, splits={"half": "1:45:00"}, age=44, sex="F")
    np.testing.assert_allclose(runner[FORECASTS].iloc[0], typed, atol=0.11)
    assert gpusampler.arrivals(fit, rows, clock="1:00:00")["expected"].sum() == pytest.approx(300, abs=2)
