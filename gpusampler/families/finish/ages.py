"""The grid of ages, or of another covariate, on which curves are defined."""

from dataclasses import dataclass

import numpy as np

from gpusampler.core.protocols import Arrays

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
    position: np.ndarray  # from 0 to 1, in steps that are longer where a covariate's curves change fast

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
        frequency, position = counts + 100 * typical_frequency(points), np.linspace(0, 1, len(points))
        return cls(points, points, frequency, int(REFERENCE_AGE - points[0]), position)

    @classmethod
    def of_covariate(cls, inputs: Arrays) -> "AgeGrid":
        """A trace of release 0.1.0 records no points."""
        values = inputs["age_low"]
        points = inputs["covariate_points"] if "covariate_points" in inputs else np.unique(values)
        if "covariate_points" not in inputs and len(points) > COVARIATE_POINTS:
            levels = np.linspace(0, 1, COVARIATE_POINTS)  # half way between even steps and even shares
            points = (np.quantile(values, levels) + np.interp(levels, [0, 1], points[[0, -1]])) / 2
        years = 10 * (points - values.mean()) / (values.std() or 1)
        position = inputs.get("covariate_position", np.linspace(0, 1, len(points)))
        return cls(
            points, years, np.ones(len(points)), int(np.argmin(abs(points - np.median(values)))), position
        )

    def between(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Indices of the points on either side, and the share of the way from the first to the second."""
        index = np.interp(values, self.points, np.arange(len(self.points)))
        return index.astype(int), np.ceil(index).astype(int), index % 1

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Indices of the nearest points; values beyond the grid take its ends."""
        if (np.diff(self.points) == 1).all():  # as ages are; this is ten times as fast as a search
            index = np.atleast_1d(values - (self.points[0] + 0.5))
            np.fmin(np.ceil(index, out=index), len(self.points) - 1, out=index)
            return index.clip(0, out=index).astype(np.int32).reshape(np.shape(values))
        return np.searchsorted((self.points[1:] + self.points[:-1]) / 2, values)

    def averaging(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """(intervals, points): weights that average a curve over each interval of indices."""
        index = np.arange(len(self.points))
        weights = self.frequency * ((first[:, None] <= index) & (index <= last[:, None]))
        return weights / weights.sum(axis=1, keepdims=True)
