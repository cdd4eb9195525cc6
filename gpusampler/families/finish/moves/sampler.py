"""One iteration of a finishing-time model, and the tuning of its moves during warm-up."""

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
from gpusampler.families.finish.reported import MOVES, Reported

TARGET_ACCEPTANCE = 0.75  # HMC is most efficient near 0.65, and a little above that diverges less often
SKETCH_ACCEPTANCE = 0.85  # higher, as a rejection here throws away every move of the iteration
# A trajectory's duration. A cluster of n runners lies at u = 2√n and u moves at unit speed, so it takes a
# time in proportion to √runners to reshape the largest. Mixtures by group have smaller clusters, and dearer
# steps. The base lets the smallest clusters cross their range too.
BASE_DURATION, DURATION, DURATION_BY_GROUP = 7, 0.56, 0.2
LEAST_TURN = 1.25  # radians, of the quarter turn that gives an independent draw: cos 1.25 = 0.3 remains
STEP_SIZES = (0.05, 1.2)  # masses make the fastest frequency about 1, and leapfrog is unstable from 2
ANGLES = (0.02, math.pi / 2)  # beyond a quarter turn, draws would only be anticorrelated
MOST_CURVE_STEPS = 12  # each is a pass over the sketch, so a poor mass may not make an iteration endless
ROUNDS = 2  # of the summed-out moves in one iteration, which share the cost of the exact passes
SETTLING_SWEEPS = 5  # plain sweeps that open the warm-up, as HMC would diverge from a scattered start

Chances = list[tuple[str, Held]]  # of each move that an iteration has made, still on the back end


class FinishSampler:
    def __init__(self, model: FinishModel, reported: Reported, backend: Backend) -> None:
        self.model, self.reported, self.backend = model, reported, kernels_on(backend).own_queue()
        self.exact = self.sketch = Target(model, model.field, self.backend)
        self.projections = sex_projections(model) if len(model.cluster_basis) > 1 else None
        duration = DURATION_BY_GROUP if model.form.mixture_by_group else DURATION
        self.duration = BASE_DURATION + duration * math.sqrt(len(model.field.values))
        self.moves = (
            ["mixture"] + ["curve"] * bool(model.basis.size) + ["swap"] * (self.projections is not None)
        )
        self._mass: tuple[np.ndarray, CurveMass] | None = None

    def start(self, iteration: Iteration) -> Arrays:
        state = scattered_start(self.exact, len(iteration.chains), iteration.rng)
        channels = len(self.model.warp.channels)
        tuning = {
            "step_size": np.array(0.25),
            "typical_sigma": np.array(state.sigma.mean()),
            "angle": np.array(0.5),
            "coarseness": np.array(1.0),
            "curvature": np.zeros((1, len(self.model.group_sizes), channels, channels)),
        }
        return state.arrays() | tuning

    def step(self, state: Arrays, iteration: Iteration) -> Arrays:
        arrays = state | {f"{move}_acceptance": np.zeros(len(iteration.chains)) for move in MOVES}
        drawn, arrays["clusters"] = gibbs_update(self.exact, State.of(state), iteration)
        chances: Chances = []
        if self.model.settings.sampler == "full" and iteration.number > min(
            SETTLING_SWEEPS, iteration.warmup
        ):
            with np.errstate(all="ignore"):  # a diverging proposal overflows, and is rejected
                current = self._move_summed_out(drawn, arrays, chances, iteration)
        else:
            current = self.exact.evaluate(self.exact.hold(drawn), gradient=False)
        moved, (value, *rates) = self.exact.fetch(current.point, current.value, *(x for _, x in chances))
        names = [move for move, _ in chances]
        for move, chance in zip(names, rates, strict=True):
            arrays[f"{move}_acceptance"] += chance / names.count(move)
            _tune(arrays, move, chance, iteration)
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
        self, state: State, arrays: Arrays, chances: Chances, iteration: Iteration
    ) -> Evaluated:
        """The moves run on a sketch of the data, and the exact likelihood decides on their outcome.

        Their order is reversed half the time, which makes the whole reversible, as that decision requires.
        """
        if iteration.tuning:
            memory = 0.0 if _early(iteration) else 0.9
            arrays["typical_sigma"] = memory * arrays["typical_sigma"] + (1 - memory) * state.sigma.mean()
        field = self.model.sketch(float(arrays["typical_sigma"] * arrays["coarseness"]))
        if field is not self.sketch.field:
            self.sketch = Target(self.model, field, self.backend)
        start = end = self.sketch.evaluate(self.sketch.hold(state))
        if "curve" in self.moves:
            self._measure_curvature(state, start, arrays, iteration)
        for move in ROUNDS * self.moves[:: iteration.rng.choice([1, -1])]:
            end, chance = self.move(move, end, arrays, iteration)
            chances.append((move, chance))
        if field is self.exact.field or iteration.number <= iteration.warmup / 6:
            arrays["sketch_acceptance"] = np.ones(len(iteration.chains))
            return end
        current, proposed = (self.exact.evaluate(each.point, gradient=False) for each in (start, end))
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
        steps = math.ceil(self.duration / step_size * min(1, iteration.number / (iteration.warmup / 4 + 1)))
        tuning = MixtureTuning(step_size, steps, float(arrays["typical_sigma"]))
        return mixture_move(self.sketch, self.sketch, current, tuning, iteration.rng)

    def _move_curve(self, current: Evaluated, arrays: Arrays, iteration: Iteration) -> tuple[Evaluated, Held]:
        curvature = arrays["curvature"]
        if self._mass is None or not (self._mass[0] is curvature or np.array_equal(self._mass[0], curvature)):
            self._mass = curvature, curve_mass(self.model, curvature[0], arrays["typical_log_spread"])
        angle = float(arrays["angle"])
        steps = min(math.ceil(LEAST_TURN / angle), MOST_CURVE_STEPS)
        angles = min(angle, 1.1 * math.pi / 2 / steps) * iteration.rng.uniform(0.8, 1, len(iteration.chains))
        return curve_move(self.sketch, current, self._mass[1], angles, steps, iteration.rng)

    def _move_swap(self, current: Evaluated, arrays: Arrays, iteration: Iteration) -> tuple[Evaluated, Held]:
        assert self.projections is not None
        return swap_move(self.sketch, current, self.projections, iteration.rng)

    def _measure_curvature(
        self, state: State, start: Evaluated, arrays: Arrays, iteration: Iteration
    ) -> None:
        unmeasured = not arrays["curvature"].any()
        typical = arrays.setdefault("typical_log_spread", 0 * state.log_spread[:1])
        if unmeasured or (iteration.tuning and iteration.number % 5 == 0):
            memory = 0.0 if unmeasured or _early(iteration) else 0.8
            measured = group_curvature(self.sketch, start)
            arrays["curvature"] = memory * arrays["curvature"] + (1 - memory) * measured
            spreads = state.log_spread.mean(axis=0, keepdims=True)
            arrays["typical_log_spread"] = memory * typical + (1 - memory) * spreads


def _tune(arrays: Arrays, move: str, chance: np.ndarray, iteration: Iteration) -> None:
    """From the chances of one move, once the iteration's have all come down."""
    if not iteration.tuning:
        return
    if move == "mixture":
        arrays["step_size"] = _adapted(float(arrays["step_size"]), chance, STEP_SIZES, iteration)
    elif move == "curve":
        arrays["angle"] = _adapted(float(arrays["angle"]), chance, ANGLES, iteration)
    elif move == "sketch":  # the error goes as a high power of the bins' width
        arrays["coarseness"] = arrays["coarseness"] * (1 - max(SKETCH_ACCEPTANCE - chance.mean(), 0) / 4)


def _early(iteration: Iteration) -> bool:
    return iteration.number <= iteration.warmup / 3


def _adapted(
    size: float, chance: np.ndarray, limits: tuple[float, float], iteration: Iteration
) -> np.ndarray:
    """A Robbins-Monro step towards the target acceptance.

    The gain stays large while the chains are still finding the posterior, and then falls as 1/iteration.
    """
    gain = 0.4 if _early(iteration) else 4 / (10 + iteration.number - iteration.warmup / 3)
    return np.array(np.clip(size * math.exp(gain * (chance.mean() - TARGET_ACCEPTANCE)), *limits))
