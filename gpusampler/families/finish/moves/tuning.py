"""The stages of a finishing-time model's warm-up, and how the moves' acceptance steers their steps."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusampler.core.protocols import Iteration

# Radians. A quarter turn gives an independent draw, and a little more offsets what rejections repeat.
# Much more would leave a draw's distance from the centre correlated, which R-hat also judges.
TURN = 1.7
MOST_REJECTIONS = 0.25
GAIN = 0.12  # of a step, in the log of what is tuned
MOST_EXCESS = 3.5  # times the wanted rejections, so that one divergence does not undo the tuning


class Tuned(NamedTuple):
    """What a move's acceptance steers."""

    name: str
    rejections: Callable[[float], float]  # the share wanted, at each value
    limits: tuple[float, float]


# A rejection repeats a draw, and every draw pays for an exact pass, so far fewer are wanted than HMC's usual
# third. The dearer a move has become, the more are tolerated.
TUNED = {
    "mixture": Tuned("step_size", lambda size: 0.08 / size, (0.05, 1.2)),  # 2 would be unstable
    "curve": Tuned("angle", lambda angle: 0.025 / angle, (0.02, TURN)),
    "sketch": Tuned("coarseness", lambda coarseness: 0.04 / coarseness, (0.1, 1.0)),
}
# With a mixture for each group the trajectories cost more than all else, so a repeated draw wastes little.
TUNED_BY_GROUP = TUNED | {"mixture": TUNED["mixture"]._replace(rejections=lambda _: MOST_REJECTIONS)}


def is_opening(iteration: Iteration) -> bool:
    """The chains only look for the posterior: the sketch is trusted, and the curves climb."""
    return iteration.number <= iteration.warmup / 5


def is_early(iteration: Iteration) -> bool:
    """The chains may still be far from the posterior, and from each other."""
    return iteration.number <= iteration.warmup / 3


def adapted(value: float, tuned: Tuned, chance: np.ndarray, iteration: Iteration) -> np.ndarray:
    """A Robbins-Monro step towards the wanted share of rejections.

    The gain is fixed for two thirds of the warm-up, so that a bad start is undone, and then falls.
    """
    # Far from the posterior even short steps often fail.
    wanted = MOST_REJECTIONS if is_early(iteration) else min(tuned.rejections(value), MOST_REJECTIONS)
    gain = GAIN * 4 / (4 + max(iteration.number - 2 * iteration.warmup / 3, 0))
    excess = min((1 - chance.mean()) / wanted, MOST_EXCESS) - 1
    return np.array(np.clip(value * math.exp(-gain * excess), *tuned.limits))
