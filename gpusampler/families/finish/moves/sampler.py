"""One iteration of a finishing-time model: which moves it makes, and how long they are."""

import math
from functools import cached_property

import numpy as np

from gpusampler.backends.curves import CurveMass
from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.shifted_chains import Evaluated, Held, Summariser
from gpusampler.core.protocols import Arrays, Backend, Iteration
from gpusampler.families.finish.model import Draws, FinishModel
from gpusampler.families.finish.moves.curve_move import curve_mass, curve_move, group_curvature
from gpusampler.families.finish.moves.gibbs import gibbs_update
from gpusampler.families.finish.moves.mixture_move import MixtureTuning, mixture_move
from gpusampler.families.finish.moves.start import scattered_start
from gpusampler.families.finish.moves.state import State, Target
from gpusampler.families.finish.moves.swap_move import sex_projections, swap_move
from gpusampler.families.finish.moves.tuning import TUNED, TUNED_BY_GROUP, TURN, adapted, is_early, is_opening
from gpusampler.families.finish.reported import MOVES, Reported

# A trajectory's duration. A cluster of n runners lies at u = 2√n and u moves at unit speed, so it takes a
# time in proportion to √runners to reshape the largest. The base lets the smallest cross their range too.
BASE_DURATION = 20
DURATIONS = {
    "fair": 0.8,
    "one": 0.6,
    "race": 1.3,  # a cluster must come or go in all races at once
    "group": 0.2,  # smaller clusters, and dearer steps
}
MOST_CURVE_STEPS = 24  # each is a pass over the sketch, so a poor mass may not make an iteration endless
SETTLING_SWEEPS = 5  # plain sweeps that open the warm-up, as HMC would diverge from a scattered start
# A sweep renews only what is too small for the other moves, and on a large field costs as much as they do.
RUNNERS_A_SKIPPED_SWEEP, MOST_SKIPPED_SWEEPS = 20_000, 3
CURVATURE_EVERY = 8  # iterations of warm-up

Chances = list[tuple[str, Held]]  # of each move that an iteration has made, still on the back end


class FinishSampler:
    def __init__(self, model: FinishModel, reported: Reported, backend: Backend) -> None:
        self.model, self.reported, self.backend = model, reported, kernels_on(backend).own_queue()
        self.exact = self.sketch = Target(model, model.field, self.backend)
        self.projections = sex_projections(model) if len(model.cluster_basis) > 1 else None
        form, runners = model.form, model.field.runners
        kind = "fair" if model.stretched else "race" if model.hierarchical else "one"
        self.duration = BASE_DURATION + DURATIONS["group" if form.mixture_by_group else kind] * runners**0.5
        skipped = 0 if form.mixture_by_group else min(runners // RUNNERS_A_SKIPPED_SWEEP, MOST_SKIPPED_SWEEPS)
        self.sweep_every, self.tuned = 1 + skipped, TUNED_BY_GROUP if form.mixture_by_group else TUNED
        self.moves = (
            ["mixture"] + ["curve"] * bool(model.basis.size) + ["swap"] * (self.projections is not None)
        )
        # σ is the slowest to move, as every cluster must make way for it. `fair`'s prior holds it,
        # unless many races outweigh that.
        self.moves += ["mixture"] * (not model.stretched or model.many_mixtures)
        self._mass: tuple[np.ndarray, CurveMass] | None = None

    def start(self, iteration: Iteration) -> Arrays:
        state = scattered_start(self.exact, len(iteration.chains), iteration.rng)
        channels = len(self.model.warp.channels)
        tuning = {
            "step_size": np.array(0.4),
            "typical_sigma": np.array(state.sigma.mean()),
            "angle": np.array(0.5),
            "coarseness": np.array(1.0),
            "curvature": np.zeros((1, len(self.model.group_sizes), channels, channels)),
        }
        return state.arrays() | tuning

    def step(self, state: Arrays, iteration: Iteration) -> Arrays:
        arrays = state | {f"{move}_acceptance": np.zeros(len(iteration.chains)) for move in MOVES}
        drawn, chances, known = State.of(state), Chances(), None
        settling = iteration.number <= min(SETTLING_SWEEPS, iteration.warmup)
        plain = settling or self.model.settings.sampler != "full"
        if plain or is_early(iteration) or (iteration.number - 1) % self.sweep_every == 0:
            drawn, arrays["clusters"] = gibbs_update(self.exact, drawn, iteration)
        else:
            known = state["log_likelihood"] - self.model.log_jacobian
        if not plain:
            with np.errstate(all="ignore"):  # a diverging proposal overflows, and is rejected
                current = self._move_summed_out(drawn, known, arrays, chances, iteration)
        else:
            current = self.exact.evaluate(self.exact.hold(drawn), gradient=False)
        moved, (value, *rates) = self.exact.fetch(current.point, current.value, *(x for _, x in chances))
        names = [move for move, _ in chances]
        for move, chance in zip(names, rates, strict=True):
            arrays[f"{move}_acceptance"] += chance / names.count(move)
            if iteration.tuning and move in self.tuned and not (move == "curve" and is_opening(iteration)):
                tuned = self.tuned[move]
                arrays[tuned.name] = adapted(float(arrays[tuned.name]), tuned, chance, iteration)
        arrays["log_likelihood"] = value + self.model.log_jacobian
        return arrays | moved.arrays()

    def record(self, state: Arrays) -> Arrays:
        weights = np.exp(np.concatenate([state["log_weights"], state["log_top"][:, None]], axis=1))
        draws = Draws(state["curve"], state["location"], weights, state["sigma"])
        values = state | self.reported.values(draws, self._summariser)
        values["curve_spread"] = np.exp(State.of(state).log_spread)
        return {name: values[name] for name in self.reported.variables}

    @cached_property
    def _summariser(self) -> Summariser:
        return kernels_on(self.backend).summariser(self.reported.probes)

    def _move_summed_out(
        self, state: State, known: np.ndarray | None, arrays: Arrays, chances: Chances, iteration: Iteration
    ) -> Evaluated:
        """The moves run on a sketch of the data, and the exact likelihood decides on their outcome.

        Their order is reversed half the time, which makes the whole reversible, as that decision requires.
        `known` is the exact log-likelihood of `state`, where the last iteration found it.
        """
        if iteration.tuning:
            memory = 0.0 if is_early(iteration) else 0.8
            arrays["typical_sigma"] = memory * arrays["typical_sigma"] + (1 - memory) * state.sigma.mean()
        field = self.model.sketch(float(arrays["typical_sigma"] * arrays["coarseness"]))
        if field is not self.sketch.field:
            self.sketch = Target(self.model, field, self.backend)
        start = end = self.sketch.evaluate(self.sketch.hold(state))
        if "curve" in self.moves:
            self._measure_curvature(state, start, arrays, iteration)
        for move in self.moves[:: 1 if iteration.rng.random() < 0.5 else -1]:
            end, chance = self.move(move, end, arrays, iteration)
            chances.append((move, chance))
        if field is self.exact.field or is_opening(iteration):
            arrays["sketch_acceptance"] = np.ones(len(iteration.chains))
            return end
        if known is None:
            current = self.exact.evaluate(start.point, gradient=False)
        else:
            current = Evaluated(start.point, self.exact.chains.hold_numbers(known))
        proposed = self.exact.evaluate(end.point, gradient=False)
        current, chance = self.exact.metropolis(current, proposed, start.value, end.value, iteration.rng)
        chances.append(("sketch", chance))
        return current

    def move(
        self, name: str, current: Evaluated, arrays: Arrays, iteration: Iteration
    ) -> tuple[Evaluated, Held]:
        """One summed-out move on the sketch, with the tuning in `arrays`. Also gives its chances."""
        return getattr(self, f"_move_{name}")(current, arrays, iteration)

    def _move_mixture(
        self, current: Evaluated, arrays: Arrays, iteration: Iteration
    ) -> tuple[Evaluated, Held]:
        step_size = float(arrays["step_size"])
        # The first trajectories are very short, or σ would swing past its posterior and into a coarse mode.
        grown = (iteration.number - SETTLING_SWEEPS) / (iteration.warmup / 4 + 1) if iteration.tuning else 1
        steps = max(math.ceil(self.duration / step_size * min(grown, 1) ** 3), 1)
        tuning = MixtureTuning(step_size, steps, float(arrays["typical_sigma"]), not is_early(iteration))
        return mixture_move(self.sketch, current, tuning, iteration.rng)

    def _move_curve(self, current: Evaluated, arrays: Arrays, iteration: Iteration) -> tuple[Evaluated, Held]:
        curvature = arrays["curvature"]
        if self._mass is None or not (self._mass[0] is curvature or np.array_equal(self._mass[0], curvature)):
            self._mass = curvature, curve_mass(self.model, curvature[0], arrays["typical_log_spread"])
        # Rounded at random, so that the acceptance follows the angle smoothly.
        steps = int(TURN / float(arrays["angle"]) + iteration.rng.random())
        # A chain that is thousands of nats from the posterior fails every test of its energy, and may gain
        # only by much shorter steps.
        uphill = is_opening(iteration)
        angles = TURN / steps * iteration.rng.uniform(0.3 if uphill else 0.9, 1.1, len(iteration.chains))
        steps = min(steps, MOST_CURVE_STEPS)
        return curve_move(self.sketch, current, self._mass[1], angles, steps, iteration.rng, uphill=uphill)

    def _move_swap(self, current: Evaluated, arrays: Arrays, iteration: Iteration) -> tuple[Evaluated, Held]:
        assert self.projections is not None
        return swap_move(self.sketch, current, self.projections, iteration.rng)

    def _measure_curvature(
        self, state: State, start: Evaluated, arrays: Arrays, iteration: Iteration
    ) -> None:
        unmeasured = not arrays["curvature"].any()
        typical = arrays.setdefault("typical_log_spread", 0 * state.log_spread[:1])
        if unmeasured or (iteration.tuning and iteration.number % CURVATURE_EVERY == 0):
            memory = 0.0 if unmeasured or is_early(iteration) else 0.6
            measured = group_curvature(self.sketch, start)
            arrays["curvature"] = memory * arrays["curvature"] + (1 - memory) * measured
            spreads = state.log_spread.mean(axis=0, keepdims=True)
            arrays["typical_log_spread"] = memory * typical + (1 - memory) * spreads
