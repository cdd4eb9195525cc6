"""DPCluster's prior on a concentration."""

import math
from dataclasses import dataclass

import numpy as np

from gpusampler.backends.cpu.inverse_gaussian import draw_gigs


@dataclass(frozen=True)
class InverseGammaPrior:
    """1/x ~ Gamma(shape, rate), cut off at `highest`.

    On a handful of points the posterior keeps the prior's tail, which would call for millions of atoms.
    """

    shape: float
    rate: float
    highest: float = math.inf

    def draw(self, power: np.ndarray, rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw_gigs(power - float(self.shape), rate, float(self.rate), float(self.highest), rng)
