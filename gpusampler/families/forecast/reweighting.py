"""How a trace of 0.1.0 answers for a race that it has not seen: by fitting its weights to the splits.

Early in a race, a file holds the fastest runners only. So the evidence is how each runner's time divides
among the segments, given how long it is, which that selection leaves alone. The constants were chosen by
leaving out each year of Boston 2009-2018 in turn.
"""

from dataclasses import dataclass

import numpy as np

TELLING_RUNNERS = 6  # a whole field says as much about its day as so many would, were days all of one kind
# For each runner of the day, the fitted weights count as this many. Runners ahead show what is to come.
DOUBT_WITH_LEADERS, DOUBT_ABREAST = 0.5, 3.0
PRIOR = 3.0  # and as this many more in each cluster
STEPS = 12


@dataclass(frozen=True)
class Day:
    # (2, runners, clusters), each row up to a factor: of the splits, and of their total
    densities: np.ndarray
    sex: np.ndarray

    def likeness(self, weights: np.ndarray) -> np.ndarray:
        """A factor of at most 1 for each race, from its weights shaped (races, sexes, clusters)."""
        blurred = (0.9 * weights + 0.1 * weights.mean(axis=0)).astype(np.float32)
        fits = np.zeros(len(weights))
        for sex in np.unique(self.sex):
            splits, total = np.log(self.densities[:, self.sex == sex] @ blurred[:, sex].T)
            fits += (splits - total).sum(axis=0, dtype=float)
        return np.exp((fits - fits.max()) / (1 + len(self.sex) / TELLING_RUNNERS))

    def adjusted(self, weights: np.ndarray, last_mats: np.ndarray, prior_share: float) -> np.ndarray:
        """Weights (sexes, clusters) times a factor for each cluster: minorise-maximise, with a gamma prior.

        `last_mats` says how far the whole field has come.
        """
        chances = self.densities * weights.clip(1e-15).astype(np.float32)[self.sex]
        behind, ahead = np.quantile(last_mats, [0.25, 0.9], method="nearest")
        doubt = DOUBT_WITH_LEADERS if ahead > behind else DOUBT_ABREAST
        prior = doubt * ((1 / chances[1].sum(axis=1)) @ chances[1]) + PRIOR * prior_share
        factors = np.ones(weights.shape[1], np.float32)
        for _ in range(STEPS):
            seen, expected = ((1 / (each @ factors)) @ each for each in chances)
            factors = ((factors * seen + prior) / (expected + prior)).astype(np.float32)
        return weights * factors / (weights @ factors)[:, None]
