import numpy as np
import pandas as pd
import pytest
from scipy import stats
from town import DRIFT, FADE, KM, MATS, coverage, error, fitted, race, town_fit

import gpusampler
from gpusampler.analysis.prediction import forecast_fan
from gpusampler.families.forecast.conditioning import (
    Conditional,
    Gaussians,
    stretches_between,
    stretches_from,
)

pytestmark = pytest.mark.filterwarnings("ignore::gpusampler.trace.reading.UnconvergedWarning")


@pytest.fixture(scope="module")
def fit():
    return town_fit()


def test_conditioning_matches_simulation():
    """Two clusters, a missed first mat, and a finish that is two segments away."""
    rng, km = np.random.default_rng(0), np.array([5.0, 12, 20, 30])
    means = np.array([[40, 5.6, 5.6, 5.62, 5.65], [45, 5.62, 5.68, 5.8, 5.9]])
    factors = np.tril(np.ones((2, 5, 5))) * [
        [[0.02, 0.05, 0.02, 0.03, 0.04]],
        [[0.02, 0.06, 0.04, 0.05, 0.08]],
    ]
    factors[:, 0, 0] = 10
    labels = (rng.random(1_000_000) < 0.4).astype(int)
    values = means[labels] + np.einsum("nij,nj->ni", factors[labels], rng.normal(size=(len(labels), 5)))
    times = (np.diff(km, prepend=0) * np.exp(values[:, 1:])).cumsum(axis=1)
    alike = (np.abs(values[:, 0] - 42) < 2) & (np.abs(times[:, 1] - 3400) < 20)
    left = np.log(times[alike, 3] - times[alike, 1])

    stretches = np.vstack([stretches_between(np.array([1]), 4), stretches_from(1, np.array([3]), 4)])
    conditional = Conditional(Gaussians.of_paces(means, factors @ factors.mT, km).merged(stretches, 4 / 3), 2)
    known, log_weights, levels = (
        np.array([[42, np.log(3400)]]),
        np.log([[0.6, 0.4]]),
        np.array([0.05, 0.5, 0.95]),
    )
    quantiles, chance = conditional.forecast(
        known, log_weights, np.zeros(1, int), levels, np.quantile(left, [0.3])
    )
    assert (left[:, None] < quantiles[0, 0]).mean(axis=0) == pytest.approx(levels, abs=0.012)
    assert chance == pytest.approx(0.3, abs=0.012)


@pytest.mark.parametrize("freedom", [5.0, np.inf])
def test_clusters_are_weighed_by_tempered_student_densities(freedom):
    """Each cluster's target is a point mass, so the chance below a limit is a sum of weights."""
    rng, count = np.random.default_rng(0), 21
    factors = rng.normal(size=(count, 2, 4))
    means, covariances = np.c_[rng.normal(size=(count, 2)), np.arange(count)], np.zeros((count, 3, 3))
    covariances[:, :2, :2], covariances[:, 2, 2] = factors @ factors.mT, 1e-4
    known, priors = 3 * rng.normal(size=(6, 2)), rng.dirichlet(np.ones(count), 2)
    chosen, limits = np.arange(6) % 2, np.arange(6) * 3.0 + 0.5
    conditional = Conditional(Gaussians(means, covariances), 2, 0.7, freedom)
    _, chances = conditional.forecast(known, np.log(priors), chosen, np.empty(0), limits)

    densities = [
        stats.multivariate_t(m[:2], c[:2, :2], df=freedom).pdf(known)
        for m, c in zip(means, covariances, strict=True)
    ]
    weights = priors[chosen] * np.transpose(densities) ** 0.7
    below = (weights * (np.arange(count) < limits[:, None])).sum(axis=1) / weights.sum(axis=1)
    assert chances == pytest.approx(below, abs=1e-3)


@pytest.mark.parametrize("at", ["10k", "20k", "35k"])
def test_intervals_cover(fit, at):
    assert 0.87 < coverage(gpusampler.predict(fit, race(3000, seed=1), at=at)) < 0.94


def test_a_slow_segment_predicts_the_next(fit):
    table = gpusampler.predict(fit, race(2000, seed=1), at="30k")
    assert error(table) < 0.3 * error(table.assign(predicted_s=table["30k"] * KM[-1] / 30))


def test_missed_mats_bands_and_unknowns(fit):
    field = race(2000, seed=1).assign(**{"10k": np.nan, "sex": None})
    field["age_band"] = field.pop("age").map(lambda age: f"{age // 10}0-{age // 10}9" if age % 2 else None)
    assert 0.87 < coverage(gpusampler.predict(fit, field, at="30k")) < 0.94


def test_nothing_after_the_checkpoint_is_read(fit):
    field = race(300, seed=1, year=2021)
    changed = field.assign(**{"30k": field["30k"] + 500, "35k": np.nan, "finish_s": 20000})
    first, second = (gpusampler.predict(fit, each, at="20k")["predicted_s"] for each in (field, changed))
    assert first.equals(second)


def test_a_file_of_the_leaders_alone_does_not_mislead(fit):
    """One race's ratio of errors varies by 2%, so twelve are pooled."""
    leaders = pd.concat([race(10_000, seed, year=2021 + seed).nsmallest(500, "20k") for seed in range(2, 14)])
    learnt, unlearnt = (
        gpusampler.predict(fit, each, at="20k") for each in (leaders, leaders.assign(year=2020))
    )
    assert error(learnt) < 1.02 * error(unlearnt)
    assert coverage(learnt) > 0.85


def test_a_file_may_hold_many_races(fit):
    field = race(200, seed=1, year=2021)
    apart = gpusampler.predict(fit, field.assign(race=[f"town {index}" for index in field.index]), at="20k")[
        "predicted_s"
    ]
    alone = gpusampler.predict(fit, field[-1:], at="20k")["predicted_s"]
    assert apart.iloc[-1] == pytest.approx(alone.iloc[0], abs=0.2)


def test_one_runner_gets_arrivals_and_a_chance(fit):
    runner = {"splits": {"20k": "1:40:00"}, "age": 44, "sex": "F"}
    (row,) = gpusampler.predict(fit, **runner).itertuples()
    assert 6000 < row.predicted_30k_s < row.predicted_35k_s < row.predicted_s
    assert gpusampler.predict(fit, **runner, target=row.high_s)["target_chance"][0] == pytest.approx(
        0.95, abs=1e-3
    )
    assert gpusampler.predict(fit, **runner, target="1:00:00")["target_chance"][0] == 0
    assert forecast_fan(fit).notna().all(axis=None)


def test_typed_times_without_seconds_are_read_near_the_usual_ones(fit):
    short = gpusampler.predict(fit, splits={"20k": "1:40"}, target="3:40")
    whole = gpusampler.predict(fit, splits={"20k": "1:40:00"}, target="3:40:00")
    assert short.equals(whole) and 0 < short["target_chance"][0] < 1
    assert "target_chance is that of beating 3:40:00" in short.attrs["notes"]


def test_score_is_close_to_the_true_density(fit):
    field = race(2000, seed=1)
    paces = np.log(np.diff(field[[*MATS, "finish_s"]], prepend=0) / np.diff(KM, prepend=0))
    paces -= (np.log(300) + 0.1 * (field["sex"] == "F") + 0.004 * (field["age"] - 40)).to_numpy()[:, None]
    normal = stats.multivariate_normal(cov=0.1**2 + DRIFT**2 * (1 + np.minimum.outer(range(5), range(5))))
    truth = np.log(0.7 * normal.pdf(paces) + 0.3 * normal.pdf(paces - FADE)).mean()
    assert 0 < truth - gpusampler.score(fit, field)["mean_log_density"] < 0.15
    assert gpusampler.score(fit)["scored"] == 250


@pytest.mark.parametrize("kind", ["no ages", "bands", "whole minutes", "a race without a mat"])
def test_coarse_results_fit(kind):
    field = race(800, seed=0)
    if kind == "no ages":
        field = field.drop(columns=["age", "sex"])
    elif kind == "bands":
        field["age_band"] = field.pop("age").map(lambda age: "18-39" if age < 40 else "40+")
    elif kind == "whole minutes":
        field[[*MATS, "finish_s"]] = (field[[*MATS, "finish_s"]] / 60).round() * 60
    else:
        field.loc[:400, ["year", "20k"]] = 2019, np.nan
    assert 0.86 < coverage(gpusampler.predict(fitted(field), race(1500, seed=1), at="30k")) < 0.97


def test_too_few_runners_are_refused():
    with pytest.raises(gpusampler.InputError, match="needs 12 finishers, and there are 5"):
        fitted(race(5, seed=0))
