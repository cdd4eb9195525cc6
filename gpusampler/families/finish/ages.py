"""The grid of ages, or of another covariate, on which curves are defined."""

from dataclasses import dataclass

import numpy as np

REFERENCE_AGE = 28.0
YOUNGEST_IN_BAND = 15  # for bands such as "19 and under"
OPEN_BAND_YEARS = 10  # the grid reaches at least this far into a band such as "70+"
ADULT_AGES = (18.0, 84.0)  # a fit that starts from the reference knows these, whoever ran
COVARIATE_POINTS = 101


def typical_frequency(ages: np.ndarray) -> np.ndarray:
    """A road race's ages are about log-normal, around 37."""
    density = np.exp(-0.5 * (np.log(np.maximum(ages, 1) / 37) / 0.25) ** 2)
    return density / density.sum()


@dataclass(frozen=True)
class AgeGrid:
    points: np.ndarray
    years: np.ndarray  # the points in the units of ν: a covariate's standard deviation counts as ten years
    frequency: np.ndarray  # how common each point is
    reference: int

    @classmethod
    def of_ages(
        cls, low: np.ndarray, high: np.ndarray, reach: tuple[float, ...] = (REFERENCE_AGE,)
    ) -> "AgeGrid":
        """The grid covers the runners' ages, and those in `reach`."""
        exact = low == high
        youngest = np.where(exact, low, np.clip(YOUNGEST_IN_BAND, low, high)).min()
        oldest = np.where(exact, high, np.minimum(high, low + OPEN_BAND_YEARS - 1)).max()
        points = np.arange(np.floor(min(youngest, *reach)), np.ceil(max(oldest, *reach)) + 1)
        counts = np.bincount(np.rint(low[exact] - points[0]).astype(int), minlength=len(points))
        # A typical road race's ages, worth 100 runners, stand in where there are few exact ones.
        return cls(points, points, counts + 100 * typical_frequency(points), int(REFERENCE_AGE - points[0]))

    @classmethod
    def of_covariate(cls, values: np.ndarray) -> "AgeGrid":
        points = np.unique(values)
        if len(points) > COVARIATE_POINTS:  # half way between even steps and even shares
            levels = np.linspace(0, 1, COVARIATE_POINTS)
            points = (np.quantile(values, levels) + np.interp(levels, [0, 1], points[[0, -1]])) / 2
        years = 10 * (points - values.mean()) / (values.std() or 1)
        return cls(points, years, np.ones(len(points)), int(np.argmin(abs(points - np.median(values)))))

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Indices of the nearest points; values beyond the grid take its ends."""
        return np.searchsorted((self.points[1:] + self.points[:-1]) / 2, values)

    def averaging(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """(intervals, points): weights that average a curve over each interval of indices."""
        index = np.arange(len(self.points))
        weights = self.frequency * ((first[:, None] <= index) & (index <= last[:, None]))
        return weights / weights.sum(axis=1, keepdims=True)
