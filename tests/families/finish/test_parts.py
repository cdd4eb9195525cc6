"""The pieces that finishing-time models are made of, each against a plain calculation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import trapezoid

from gpusampler.backends.cpu.arrow import ArrowFactor
from gpusampler.backends.select import CpuBackend
from gpusampler.core.errors import InputError
from gpusampler.core.settings import Settings
from gpusampler.data.holdout import held_out
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import Draws, FinishModel
from gpusampler.families.finish.moves.start import scattered_start
from gpusampler.families.finish.moves.state import Target
from gpusampler.families.finish.moves.swap_move import sex_projections
from gpusampler.families.finish.sketch import NODES, gauss_rules
from gpusampler.families.finish.time_scale import LogTimeScale, TimeScale


def build(field, name, **settings):
    settings = Settings(model=name, **settings)
    return FinishModel(prepare(field, settings, {}).inputs, settings)


def started(model):
    target = Target(model, model.field, CpuBackend())
    state = scattered_start(target, 2, np.random.default_rng(0))
    weights = np.exp(np.concatenate([state.weights.log_weights, state.weights.log_top[:, None]], axis=1))
    return target, state, Draws(state.curve, state.location, weights, state.sigma)


@pytest.fixture(scope="module")
def field():
    return simulate_results(600, races=2)


@pytest.mark.parametrize("kind", [TimeScale, LogTimeScale])
def test_a_time_scale_is_invertible_and_knows_its_rate(kind, field):
    time_scale, seconds = kind.of_field(field.finish_s.to_numpy(float)), np.geomspace(3000, 50_000, 200)
    np.testing.assert_allclose(time_scale.seconds(time_scale.values(seconds)), seconds)
    np.testing.assert_allclose(
        time_scale.rate(seconds),
        3600 * (time_scale.values(seconds + 0.01) - time_scale.values(seconds - 0.01)) / 0.02,
        1e-4,
    )


@pytest.mark.parametrize("name", FINISH_MODELS)
def test_the_kernels_likelihood_is_that_of_the_reported_distributions(name, field):
    model = build(field, name)
    target, state, draws = started(model)
    race, sex, age, seconds = (model.inputs[key] for key in ("race", "sex", "age_low", "finish_s"))
    densities = model.distributions(draws, model.cohorts(race, sex, age, age)).log_density(seconds[:, None])
    expected = target.evaluate(target.hold(state)).value + model.log_jacobian
    np.testing.assert_allclose(densities.sum(axis=(1, 2)), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["addp", "fair"])
def test_density_cdf_and_quantile_agree(name, field):
    model = build(field, name)
    cohort = model.distributions(started(model)[2], model.cohorts(*map(np.array, (0, 1, 45, 45))))
    levels = np.array([1e-4, 0.02, 0.5, 0.999])
    times = cohort.quantile(levels)
    np.testing.assert_allclose(cohort.cdf(times), np.broadcast_to(levels, times.shape), rtol=1e-4)
    seconds = np.linspace(times[0, 0, 1], times[0, 0, 2], 2000)
    assert trapezoid(np.exp(cohort.log_density(seconds)[0, 0]), seconds / 3600) == pytest.approx(0.48, 1e-3)


def test_the_curves_have_the_papers_covariance(field):
    model = build(field, "addp")
    ages, (men, women) = model.ages.points, model.basis
    np.testing.assert_allclose(men @ men.T, 0.05 * np.exp(-((ages[:, None] - ages) ** 2) / 200), atol=1e-6)
    np.testing.assert_array_equal(men @ women.T, 0)


def test_a_band_takes_the_curve_averaged_over_how_common_its_ages_are():
    ages = [30] * 3000 + [34] * 1000 + ["30-34"]
    model = build(pd.DataFrame({"sex": "M", "age": ages, "finish_s": np.linspace(9e3, 2e4, 4001)}), "addp")
    young, old, band = model.cohorts(*map(np.array, (0, 0, [30, 34, 30], [30, 34, 34]))).design.rows
    np.testing.assert_allclose(band, 0.75 * young + 0.25 * old, atol=5e-4)


def test_gauss_rules_keep_each_bins_moments():
    values, starts = np.sort(np.random.default_rng(0).normal(size=500)), np.array([0, 1, 3, 200])
    nodes, weights = gauss_rules(values, starts)
    for power in range(2 * NODES):
        moments = np.add.reduceat(values**power, starts)
        np.testing.assert_allclose((weights * nodes**power).sum(axis=1), moments, rtol=1e-7)


def test_the_sketch_is_small_and_has_the_fields_likelihood():
    model = build(simulate_results(60_000), "addp")
    target, state, _ = started(model)
    sketch = Target(model, model.sketch(state.sigma.min()), CpuBackend())
    assert len(sketch.field.values) < 12_000
    np.testing.assert_allclose(
        sketch.evaluate(target.hold(state)).value, target.evaluate(target.hold(state)).value, atol=0.3
    )


def test_the_arrow_factor_inverts_its_precision():
    rng = np.random.default_rng(0)
    blocks, coupling = stats.wishart.rvs(9, np.eye(2), 4, rng)[None], 0.3 * rng.normal(size=(1, 4, 2, 3))
    precision = np.zeros((11, 11))
    precision[:3, :3] = stats.wishart.rvs(9, np.eye(3), random_state=rng)
    for at, block, link in zip(range(3, 11, 2), blocks[0], coupling[0], strict=True):
        own = slice(at, at + 2)
        precision[own, own], precision[own, :3], precision[:3, own] = block, link, link.T
    factor = ArrowFactor(precision[None, :3, :3], blocks, coupling)
    np.testing.assert_allclose(factor.colour(factor.whiten(precision)), np.eye(11), atol=1e-12)


def test_a_swap_undoes_itself_and_moves_one_sex_only(field):
    model = build(field, "cluster-shifts")
    men, women = (model.cohorts(*map(np.array, (0, sex, [25, 50], [25, 50]))).mean_basis for sex in (0, 1))
    projection = sex_projections(model)[0]
    np.testing.assert_allclose(projection @ projection, projection, atol=1e-9)
    np.testing.assert_allclose(men @ projection, men, atol=0.01)
    np.testing.assert_allclose(women @ projection, 0, atol=1e-9)


def test_the_hold_out_takes_its_share_of_each_group_and_folds_are_disjoint(field):
    runners = field.assign(race=field.year, age_low=field.age)
    folds = np.array([held_out(runners, 0.2, fold) for fold in range(5)])
    np.testing.assert_array_equal(folds.sum(axis=0), 1)
    groups = runners.assign(kept=folds[0]).groupby(["race", "sex", "age"]).kept
    assert (abs(groups.sum() - 0.2 * groups.size()) < 1).all()


def test_given_priors_replace_those_that_follow_the_field(field):
    own, given = (
        build(field, "fair", priors=priors).priors for priors in ({}, {"sigma_shape": 2, "alpha_rate": 7})
    )
    assert (own.alpha_rate, build(field, "addp").priors.alpha_rate) == (0.1, 10)
    assert (given.sigma_shape, given.alpha_rate) == (2, 7)
    assert given.sigma_scale / given.sigma_shape == pytest.approx(own.sigma_scale / own.sigma_shape)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"priors": {"gamma_rate": 1}}, "no prior 'gamma_rate'"),
        ({"priors": {"nu": 0}}, "must be positive"),
        ({"options": {"weights": "race"}}, "are for interaction and cluster-shifts"),
        ({"options": {"tau": 3}}, "no option 'tau'"),
    ],
)
def test_bad_settings_are_named(field, settings, message):
    with pytest.raises(InputError, match=message):
        build(field, "addp", **settings)


def test_settings_that_would_have_no_effect_are_refused():
    with pytest.raises(InputError, match="sampler='gibbs' cannot fit fair"):
        build(simulate_results(200), "fair", sampler="gibbs")
    with pytest.raises(InputError, match="one set of weights there is no gamma_rate"):
        build(simulate_results(200), "h-addp", priors={"gamma_rate": 1})


def test_the_stretch_has_its_stated_prior_whatever_the_shifts_have():
    model = build(simulate_results(200), "fair", priors={"theta_variance": 0.005, "kappa": 1e-9})
    variances = (model.basis[0, 10] ** 2).sum() * (model.warp.channels**2).sum(axis=0)
    np.testing.assert_allclose(variances[1:], model.priors.scale_variance + model.priors.bend_variance, 1e-4)
