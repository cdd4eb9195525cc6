"""Geweke tests: every move of every finishing-time model leaves the posterior invariant."""

from dataclasses import replace
from functools import cache

import geweke
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.core.settings import Settings
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves import mixture_move, sampler
from gpusampler.families.finish.moves.gibbs import gibbs_update
from gpusampler.families.finish.moves.state import State, Target
from gpusampler.families.finish.warps import unwarped
from gpusampler.mcmc.weights import Weights

CHAINS, STEPS, PRIOR_DRAWS = 100, 12, 1500
PRIORS = {"sigma_shape": 4.0, "sigma_scale": 0.6, "alpha_shape": 3.0, "alpha_rate": 2.0}


@cache
def small_model(name):
    """Sixteen runners on two courses, one of them with only an age band."""
    field = pd.DataFrame(
        {
            "race": ["hill", "flat"] * 8,
            "year": 2020,
            "sex": list("MMFF") * 4,
            "age": ["30"] * 8 + ["45"] * 7 + ["30-34"],
            "finish_s": np.linspace(11_000, 19_000, 16),
        }
    )
    hierarchical = name in ("h-addp", "gaussian-hdp", "fair")
    priors = PRIORS | ({"gamma_shape": 4.0, "gamma_rate": 3.0} if hierarchical else {})
    settings = Settings(model=name, priors=priors)
    return FinishModel(prepare(field, settings, {}).inputs, settings)


def draw_prior(model, rng):
    priors, atoms = model.priors, 60
    alpha = rng.gamma(priors.alpha_shape, 1 / priors.alpha_rate, 1)
    gamma = rng.gamma(priors.gamma_shape, 1 / priors.gamma_rate, 1) if model.hierarchical else alpha
    drops = rng.exponential(1 / gamma, atoms)  # -log(1 - stick)
    log_top = np.log(-np.expm1(-drops)) + drops - drops.cumsum()
    log_weights = log_top[None]
    if model.hierarchical:
        shapes = np.tile(np.maximum(alpha * np.exp(log_top), 1e-30), (model.weight_sets, 1))
        log_weights = np.log(rng.gamma(shapes + 1)) + np.log(rng.random(shapes.shape)) / shapes
        log_weights -= logsumexp(log_weights, axis=1, keepdims=True)
    return State(
        Weights(log_weights[None], log_top[None], -drops.sum(keepdims=True), alpha, gamma),
        rng.standard_normal((1, atoms, len(model.rotation))),
        rng.standard_normal((1, model.group_cohorts.design.shape[1], len(model.warp.channels))),
        (priors.sigma_scale / rng.gamma(priors.sigma_shape, 1, 1)) ** 0.5,
    )


def draw_field(model, state, rng):
    field = model.field
    cell = np.repeat(np.arange(len(field.cell_row)), np.diff(field.cell_start))
    row = field.cell_row[cell]
    log_weights = state.weights.log_weights[0, field.row_weights[row]]
    cluster = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)
    means = model.means(state.location, field.mean_basis)[0, field.row_means[row], cluster]
    warp = model.warp.coefficients(model.curves(state.curve, model.group_cohorts.design))
    values = unwarped(warp[0, field.cell_warp[cell]], field.knots, rng.normal(means, state.sigma)[:, None])
    return replace(field, values=values[np.lexsort((values[:, 0], cell)), 0].astype(np.float32))


def statistics(target, state):
    weights, top = np.exp(state.weights.log_weights[0, 0]), np.exp(state.weights.log_top[0])
    means = target.mixture(state).means[0]
    values = {
        "log likelihood": target.evaluate(state, gradient=False).likelihood.value[0],
        "sigma": np.log(state.sigma[0]),
        "alpha": np.log(state.weights.alpha[0]),
        "gamma": np.log(state.weights.gamma[0]),
        "clusters": (1 - (1 - weights) ** 16).sum(),
        "clusters at the top": (1 - (1 - top) ** 200).sum(),
        "top evenness": top @ top,
        "agreement with the top": top @ weights,
        "mean": weights @ means[0],
        "spread of locations": weights @ (state.location[0] ** 2).sum(axis=1),
    }
    if state.curve.size:
        curves = target.curves(state)[0]
        values |= {"shift": curves[0, 0], "shifts": np.abs(curves[:, 0]).mean()}
        values |= {"last channel": curves[-1, -1], "roughness": (state.curve**2).sum()}
    return values


@cache
def prior_statistics(name):
    model, rng, rows = small_model(name), np.random.default_rng(0), []
    for _ in range(PRIOR_DRAWS):
        state = draw_prior(model, rng)
        rows.append(statistics(Target(model, draw_field(model, state, rng), CpuBackend()), state))
    return pd.DataFrame(rows)


def advance(model, field, state, move, iteration):
    """One move on the given data, with fixed tuning. Gives the target, the state and the chance of moving."""
    local = object.__new__(type(model))
    # A rough surrogate stands in for the sketch, so that the decision on the exact likelihood matters.
    surrogate = replace(field, values=0.8 * field.values) if move == "all, on a sketch" else field
    vars(local).update(vars(model), field=field, sketch=lambda sigma: surrogate, log_jacobian=0.0)
    own, channels = sampler.FinishSampler(local, None, CpuBackend()), len(model.warp.channels)
    arrays = state.arrays() | {
        "step_size": np.array(0.4),
        "typical_sigma": np.array(0.4),
        "angle": np.array(0.5),
        "coarseness": np.array(1.0),
        "curvature": np.tile(10 * np.eye(channels), (1, len(model.group_sizes), 1, 1)),
    }
    if move == "gibbs":
        return own.exact, gibbs_update(own.exact, state, iteration)[0], 1.0
    if move.startswith("all"):
        arrays = own.step(arrays, iteration)
        return (
            own.exact,
            State.of(arrays),
            arrays["mixture_acceptance" if move == "all" else "sketch_acceptance"],
        )
    arrays[f"{move}_acceptance"] = np.zeros(1)
    with np.errstate(all="ignore"):
        moved = getattr(own, f"_move_{move}")(own.exact.evaluate(state), arrays, iteration)
    return own.exact, moved.state, arrays[f"{move}_acceptance"] * sampler.ROUNDS


def failures(name, move):
    model, rng, rows, chances = small_model(name), np.random.default_rng(1), [], []
    for chain in range(CHAINS):
        state = draw_prior(model, rng)
        field = draw_field(model, state, rng)
        rows.append(statistics(Target(model, field, CpuBackend()), state))
        for step in range(STEPS):
            iteration = Iteration(seed=2, chains=range(chain, chain + 1), number=1 + step, warmup=0)
            target, state, chance = advance(model, field, state, move, iteration)
            field = draw_field(model, state, rng)
            rows.append(statistics(target, state))
            chances.append(np.mean(chance))
    assert np.mean(chances) > 0.05
    chains = {name: column.to_numpy().reshape(CHAINS, -1).T for name, column in pd.DataFrame(rows).items()}
    # A chain's drift from its own start is the sharper test of what moves slowly.
    drifts = {
        f"drift of {name}": x[STEPS // 2 :] - x[0] for name, x in chains.items() if abs(x - x[0]).max() > 1e-9
    }
    scores = geweke.z_scores(prior_statistics(name), chains) | geweke.z_scores(
        dict.fromkeys(drifts, (0, 0)), drifts
    )
    return geweke.failures(scores)


@pytest.mark.parametrize(
    ("name", "move"),
    [
        *((name, "all") for name in FINISH_MODELS),
        *((name, "gibbs") for name in ("addp", "h-addp", "cluster-shifts", "fair")),
        *((name, "mixture") for name in ("addp", "h-addp", "cluster-shifts")),
        *((name, "curve") for name in ("addp", "fair")),
        ("cluster-shifts", "swap"),
        ("h-addp", "all, on a sketch"),
    ],
)
def test_the_joint_distribution_is_kept(name, move):
    assert not failures(name, move)


def test_a_dropped_jacobian_is_caught(monkeypatch):
    unfold = mixture_move.unfold
    monkeypatch.setattr(mixture_move, "unfold", lambda u, floor: (unfold(u, floor)[0], 0 * u))
    assert failures("addp", "mixture")


def test_a_dropped_term_of_the_concentration_is_caught(monkeypatch):
    monkeypatch.setattr(mixture_move, "draw_tilt", lambda alpha, *_: 0 * alpha)
    assert failures("h-addp", "mixture")


def test_trusting_the_sketch_is_caught(monkeypatch):
    monkeypatch.setattr(sampler, "metropolis", lambda current, proposed, *_: (proposed, np.ones(1)))
    assert failures("h-addp", "all, on a sketch")
