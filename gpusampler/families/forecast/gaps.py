"""What a runner's row leaves open: the age within a band, and how a time divides around a missed mat."""

from dataclasses import dataclass

import numpy as np

from gpusampler.backends.cpu.imputation import move_ages, move_mats


@dataclass(frozen=True)
class RunnerGaps:
    """One row for each of `points`. A runner's values are the age, then each segment's log pace."""

    points: np.ndarray
    age_ranges: np.ndarray  # (points, 2); empty where the age is known
    times: np.ndarray  # (points, segments): cumulative seconds, NaN where missed
    lengths_km: np.ndarray

    def redraw(
        self,
        values: np.ndarray,
        means: np.ndarray,
        roots: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        values = values.copy()
        move_ages(values, means, roots.mT @ roots, labels, self.age_ranges, rng)
        move_mats(values, means, roots.mT @ roots, labels, self.times, self.lengths_km, rng)
        return values
