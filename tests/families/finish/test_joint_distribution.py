"""Geweke tests: every move of every finishing-time model leaves the posterior invariant."""

from copy import copy
from dataclasses import replace
from functools import cache, partial

import geweke
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from gpusampler.backends.cpu import shifted_jumps
from gpusampler.backends.cpu.shifted import CpuShifted
from gpusampler.backends.cpu.shifted_chains import group_ends
from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.core.settings import Settings
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves import sampler
from gpusampler.families.finish.moves.gibbs import gibbs_update
from gpusampler.families.finish.moves.state import State, Target
from gpusampler.families.finish.warps import unwarped
from gpusampler.mcmc.weights import Weights

CHAINS, STEPS, PRIOR_DRAWS = 100, 12, 1500
BATCH = 20  # chains that share a grid and an order of moves, as those of a real batch do
PRIORS = {"sigma_shape": 4.0, "sigma_scale": 0.6, "alpha_shape": 3.0, "alpha_rate": 2.0}
COLUMNS = {
    "over a covariate": {"covariate": "dose"},
    "of an outcome": {"outcome": "finish_s", "covariate": "load", "group": "sex", "group2": "club"},
}


@cache
def small_model(name):
    """Sixteen runners on two courses, one of them with only an age band.

    A name may go on with a variant: "fair, over a covariate", or "fair, by course" as release 0.1.0 had it.
    """
    name, _, variant = name.partition(", ")
    field = pd.DataFrame(
        {
            "race": ["hill", "flat"] * 8,
            "year": [2020] * 12 + [2021] * 4 if name == "fair" else 2020,
            "dose": np.arange(16) % 3,
            "club": np.arange(16) % 5,
            "load": np.arange(16) * 7 % 16,
            "sex": list("MMFF") * 4,
            "age": ["30"] * 8 + ["45"] * 7 + ["30-34"],
            "finish_s": np.linspace(11_000, 19_000, 16),
        }
    )
    hierarchical = name in ("h-addp", "gaussian-hdp", "fair") and variant != "of an outcome"
    priors = PRIORS | ({"gamma_shape": 4.0, "gamma_rate": 3.0} if hierarchical else {})
    settings = Settings(model=name, priors=priors)
    inputs = prepare(field, settings, COLUMNS.get(variant, {})).inputs
    if variant == "by course":
        inputs = {key: x for key, x in inputs.items() if not key.startswith(("reference_", "course_km"))}
    return FinishModel(inputs, settings)


def draw_prior(model, chains, rng):
    priors, atoms = model.priors, 60
    alpha = rng.gamma(priors.alpha_shape, 1 / priors.alpha_rate, chains)
    gamma = rng.gamma(priors.gamma_shape, 1 / priors.gamma_rate, chains) if model.hierarchical else alpha
    drops = rng.exponential(1 / gamma[:, None], (chains, atoms))  # -log(1 - stick)
    log_top = np.log(-np.expm1(-drops)) + drops - drops.cumsum(axis=1)
    log_weights = log_top[:, None]
    if model.hierarchical:
        shapes = np.maximum(alpha[:, None, None] * np.exp(log_weights), 1e-30).repeat(model.weight_sets, 1)
        log_weights = np.log(rng.gamma(shapes + 1)) + np.log(rng.random(shapes.shape)) / shapes
        log_weights -= logsumexp(log_weights, axis=2, keepdims=True)
    tree = model.tree
    log_spread = rng.normal(0, tree.spread_prior, (chains, len(tree.spread_prior)))
    return State(
        Weights(log_weights, log_top, -drops.sum(axis=1), alpha, gamma),
        rng.standard_normal((chains, atoms, len(model.rotation))),
        rng.normal(0, np.exp(tree.by_coefficient(log_spread))).reshape(chains, *tree.shape),
        (priors.sigma_scale / rng.gamma(priors.sigma_shape, 1, chains)) ** 0.5,
        log_spread,
    )


def draw_values(model, state, rng):
    """(chains, runners), sorted as a field's are."""
    field = model.field
    cell = np.repeat(np.arange(len(field.cell_row)), np.diff(field.cell_start))
    row = field.cell_row[cell]
    log_weights = state.weights.log_weights[:, field.row_weights[row]]
    cluster = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=2, keepdims=True)
    means = model.means(state.location, field.mean_basis)[:, field.row_means[row]]
    latent = rng.normal(np.take_along_axis(means, cluster, 2), state.sigma[:, None, None])
    warp = model.warp.coefficients(model.group_cohorts.design.curves(state.curve))
    values = unwarped(warp[:, field.cell_warp[cell]], field.knots, latent)[..., 0]
    return np.take_along_axis(values, np.lexsort((values, np.broadcast_to(cell, values.shape))), 1)


class OwnData(Target):
    """Each chain has data of its own."""

    device = CpuBackend()

    def __init__(self, model, values):
        self.usual_span, values = 8.0, values.astype(np.float32)
        if self.device.name == "cuda":
            super().__init__(model, replace(model.field, values=values), self.device)
            return
        super().__init__(model, replace(model.field), self.device)
        fields = [replace(model.field, values=own) for own in values]
        self.chains.passes, self.chains.ends = OneByOne(fields), np.stack([group_ends(x) for x in fields])


class OneByOne:
    """On the CPU the moves run on a whole batch, and only the passes chain by chain."""

    def __init__(self, fields):
        self._each = [(slice(c, c + 1), CpuShifted(x)) for c, x in enumerate(fields)]

    def sweep(self, warp, mixture, iteration):
        return joined(
            kernels.sweep(warp[own], part(mixture, own), replace(iteration, chains=iteration.chains[own]))
            for own, kernels in self._each
        )

    def likelihood(self, warp, mixture, *, gradient):
        return joined(
            kernels.likelihood(warp[own], part(mixture, own), gradient=gradient)
            for own, kernels in self._each
        )

    def trajectory(self, warp, position, momentum, dynamics):
        ends = []
        for own, kernels in self._each:
            fixed = part(dynamics, own)._replace(information=dynamics.information)
            ends.append(kernels.trajectory(warp[own], part(position, own), part(momentum, own), fixed))
        return map(joined, zip(*ends, strict=True))


def part(record, chains):
    return record._make(x[chains] if isinstance(x, np.ndarray) else x for x in record)


def joined(records):
    first, *others = records
    return first._make(map(np.concatenate, zip(first, *others, strict=True)))


def statistics(target, state):
    """{name: (chains,)}."""
    weights, top = np.exp(state.weights.log_weights[:, 0]), np.exp(state.weights.log_top)
    model, point = target.model, target.hold(state)
    (value,) = target.fetch(point, target.evaluate(point, gradient=False).value)[1]
    values = {
        "log likelihood": value,
        "sigma": np.log(state.sigma),
        "alpha": np.log(state.weights.alpha),
        "gamma": np.log(state.weights.gamma),
        "clusters": (1 - (1 - weights) ** 16).sum(axis=1),
        "clusters at the top": (1 - (1 - top) ** 200).sum(axis=1),
        "top evenness": np.vecdot(top, top),
        "agreement with the top": np.vecdot(top, weights),
        "mean": np.vecdot(weights, model.means(state.location, model.field.mean_basis)[:, 0]),
        "spread of locations": np.vecdot(weights, (state.location**2).sum(axis=2)),
    }
    if state.curve.size:
        curves = model.group_cohorts.design.curves(state.curve)
        values |= {"shift": curves[:, 0, 0], "shifts": np.abs(curves[..., 0]).mean(axis=1)}
        values |= {"last channel": curves[:, -1, -1], "roughness": (state.curve**2).sum(axis=(1, 2))}
    tree = model.tree
    standardised = state.curve.reshape(len(top), -1) * np.exp(-tree.by_coefficient(state.log_spread))
    for name, log_spread, squares in zip(
        tree.spread_names, state.log_spread.T, tree.by_spread(standardised**2).T, strict=True
    ):
        values |= {name: log_spread, f"square of {name}": log_spread**2, f"coefficients of {name}": squares}
    return values


@cache
def prior_statistics(name, size):
    model, rng = small_model(name), np.random.default_rng([0, size])
    state = draw_prior(model, size * PRIOR_DRAWS, rng)
    return statistics(OwnData(model, draw_values(model, state, rng)), state)


def advance(moves, values, state, move, iteration):
    """One move on the given data, with fixed tuning. Gives the state and the chance of moving."""
    model, channels = moves.model, len(moves.model.warp.channels)
    moves.exact = OwnData(model, values)
    # A rough surrogate stands in for the sketch, so that the decision on the exact likelihood matters.
    moves.sketch = OwnData(model, 0.8 * values) if move == "all, on a sketch" else moves.exact
    model.sketch = lambda sigma: moves.sketch.field
    arrays = state.arrays() | {
        "step_size": np.array(0.4),
        "typical_sigma": np.array(0.4),
        "angle": np.array(0.5),
        "coarseness": np.array(1.0),
        "typical_log_spread": 0 * state.log_spread[:1],
        "curvature": np.tile(10 * np.eye(channels), (1, len(model.group_sizes), 1, 1)),
    }
    if move == "gibbs":
        return gibbs_update(moves.exact, state, iteration)[0], 1.0
    if move.startswith("all"):
        # What the last iteration would have left, had it seen these data.
        known = moves.exact.evaluate(moves.exact.hold(state), gradient=False)
        arrays["log_likelihood"] = moves.exact.fetch(known.point, known.value)[1][0] + model.log_jacobian
        moves.sweep_every = 2 if move == "all, on a sketch" else 1
        arrays = moves.step(arrays, iteration)
        return State.of(arrays), arrays["mixture_acceptance" if move == "all" else "sketch_acceptance"]
    with np.errstate(all="ignore"):
        moved, chance = moves.move(move, moves.exact.evaluate(moves.exact.hold(state)), arrays, iteration)
    return moves.exact.fetch(moved.point, chance)


def z_scores(name, move, size):
    model, rng, batches, chances = copy(small_model(name)), np.random.default_rng([1, size]), [], []
    moves = sampler.FinishSampler(model, None, CpuBackend())
    for first in range(0, size * CHAINS * (2 if move == "mixture" else 1), BATCH):
        state = draw_prior(model, BATCH, rng)
        values = draw_values(model, state, rng)
        rows = [statistics(OwnData(model, values), state)]
        for step in range(STEPS):
            iteration = Iteration(seed=size, chains=range(first, first + BATCH), number=1 + step, warmup=0)
            state, chance = advance(moves, values, state, move, iteration)
            rows.append(statistics(moves.exact, state))
            chances.append(np.mean(chance))
            values = draw_values(model, state, rng)
        batches.append(rows)
    assert np.mean(chances) > 0.05
    chains = {key: np.hstack([[row[key] for row in rows] for rows in batches]) for key in batches[0][0]}
    # A chain's drift from its own start is the sharper test of what moves slowly.
    drifts = {
        f"drift of {key}": x[STEPS // 2 :] - x[0] for key, x in chains.items() if abs(x - x[0]).max() > 1e-9
    }
    return geweke.z_scores(prior_statistics(name, size), chains) | geweke.z_scores(
        dict.fromkeys(drifts, (0, 0)), drifts
    )


def failures(name, move):
    return geweke.confirmed_failures(partial(z_scores, name, move))


CASES = [
    *((name, "all") for name in FINISH_MODELS),
    *((name, "gibbs") for name in ("addp", "h-addp", "cluster-shifts", "fair")),
    *((name, "mixture") for name in ("addp", "h-addp", "cluster-shifts")),
    *((name, "curve") for name in ("addp", "fair")),
    ("fair, by course", "curve"),
    ("fair, over a covariate", "curve"),
    ("addp, over a covariate", "gibbs"),
    ("fair, of an outcome", "curve"),
    ("addp, of an outcome", "gibbs"),
    ("cluster-shifts", "swap"),
    ("h-addp", "all, on a sketch"),
]
# Between them these run every kernel of the moves. The emulator is too slow for more.
EMULATED_CASES = [
    ("h-addp", "all, on a sketch"),
    ("addp", "gibbs"),
    ("fair", "curve"),
    ("cluster-shifts", "swap"),
]


@pytest.mark.parametrize(("name", "move"), CASES)
def test_the_joint_distribution_is_kept(name, move):
    assert not failures(name, move)


@pytest.mark.parametrize(
    ("cuda_backend", "name", "move"),
    [
        *(("emulated", *case) for case in EMULATED_CASES),
        *(pytest.param("cuda", *case, marks=pytest.mark.gpu) for case in CASES),
    ],
    indirect=["cuda_backend"],
)
def test_the_joint_distribution_is_kept_on_cuda(cuda_backend, name, move, monkeypatch):
    prior_statistics(name, 1)  # the prior's side needs no device
    monkeypatch.setattr(OwnData, "device", cuda_backend)
    if "emulated" in cuda_backend.description:  # where a trajectory's steps are nearly all of the time
        monkeypatch.setattr(sampler, "BASE_DURATION", 0)
        monkeypatch.setattr(sampler, "DURATIONS", dict.fromkeys(sampler.DURATIONS, 0.5))
    assert not failures(name, move)


def test_a_dropped_jacobian_is_caught(monkeypatch):
    unfold = shifted_jumps.unfold
    monkeypatch.setattr(shifted_jumps, "unfold", lambda u, floor: (unfold(u, floor)[0], 0 * u))
    assert failures("addp", "mixture")


def test_a_dropped_term_of_the_concentration_is_caught(monkeypatch):
    monkeypatch.setattr(shifted_jumps, "draw_tilt", lambda alpha, *_: 0 * alpha)
    assert failures("h-addp", "mixture")


def test_trusting_the_sketch_is_caught(monkeypatch):
    def trusting(target, current, proposed, *rest):
        is_exact = proposed.gradient is None
        return (proposed, np.ones(1)) if is_exact else Target.metropolis(target, current, proposed, *rest)

    monkeypatch.setattr(OwnData, "metropolis", trusting)
    assert failures("h-addp", "all, on a sketch")
