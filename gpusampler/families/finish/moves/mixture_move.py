"""Riemannian HMC on the weights, locations and σ, with the assignments summed out.

The weights are seen as the jumps g of a gamma process whose total is drawn afresh as Gamma(N + α), so that
g counts runners. In u, where g = softplus(u/2)², a runner's information is at most one whatever a cluster's
size, and a location's mass follows its cluster's size. Jumps below a floor stay as they are. For the
others u measures the excess over it, so that they never reach it; reflecting there would cost accuracy.
The trajectory runs on a grid, and the target's likelihood decides. `Dynamics` gives H.
"""

from typing import NamedTuple

import numpy as np

from gpusampler.backends.shifted_chains import Evaluated, Held, Leapfrog
from gpusampler.families.finish.moves.state import Target

# The runners (DP) or tables (HDP) expected in the smallest atom that moves. Smaller ones barely touch the
# likelihood, and the sweep draws them afresh.
FLOOR = 0.02
# On the coarse grid a CPU needs half the work. Its errors grow with the runners and as σ falls below the
# typical one, which `fair`'s prior prevents. Beyond these many runners they would cost acceptance.
FINE_POINTS_PER_SIGMA, COARSE_POINTS_PER_SIGMA = 4, 2.6
COARSE_UP_TO, COARSE_UP_TO_IN_FAIR = 300_000, 1_000_000


class MixtureTuning(NamedTuple):
    step_size: float
    steps: int
    typical_sigma: float  # sets the masses and the grid; it must not follow the current σ
    settled: bool = True  # the chains' σ are all near it


def mixture_move(
    target: Target, current: Evaluated, tuning: MixtureTuning, rng: np.random.Generator
) -> tuple[Evaluated, Held]:
    model = target.model
    coarse = tuning.settled and model.field.runners <= (
        COARSE_UP_TO_IN_FAIR if model.stretched else COARSE_UP_TO
    )
    leapfrog = Leapfrog(
        steps=tuning.steps,
        # A chain that is far from the others may move only by much shorter steps.
        step_size=tuning.step_size * rng.uniform(0.7 if tuning.settled else 0.05, 1.1, len(current.value)),
        floor=float(FLOOR / (np.log1p(model.set_sizes).sum() if model.hierarchical else 1)),
        information=model.location_information / tuning.typical_sigma**2,
        spacing=tuning.typical_sigma / (COARSE_POINTS_PER_SIGMA if coarse else FINE_POINTS_PER_SIGMA),
        usual_span=target.usual_span,
    )
    point, before, after = target.chains.propose_mixture(current.point, leapfrog, rng)
    return target.metropolis(current, target.evaluate(point), before, after, rng)
