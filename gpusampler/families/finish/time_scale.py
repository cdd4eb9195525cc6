"""The scales on which finishing times are modelled: centred hours of a marathon, whatever the distance."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from gpusampler.data.distances import fastest_possible_s

TYPICAL_HOURS = 4.25
MARATHON_MEDIANS_H = (2.9, 7.0)  # a field whose median lies outside is scaled to TYPICAL_HOURS
FLOOR_MARGIN = (0.015, 3.0)  # a floor lies a + b/√runners below the fastest time, on the log scale
FLOOR_OVER_BOUND = 1.025  # puts the floor 0.6% inside the record: 1:59:53 for a marathon
FLOOR_OF_FRONT = (
    0.45  # with no distance: the record is 0.58 of New York's first tenth, and 0.46 of Honolulu's
)
# The scale is tied to a field's first tenth, as in New York. Fields are more alike there than in the middle,
# which depends on how many come to walk.
FRONT, FRONT_HOURS = 0.1, 3.35
BARRIER = 0.05  # the floor is felt within about this share of it
STEEPEST = BARRIER / 4  # nearer to the floor the scale goes on straight, so that every time has a value


@dataclass(frozen=True)
class TimeScale:
    """The paper's linear scale. Fields are scalars, or arrays that broadcast against the times."""

    unit_s: np.ndarray  # seconds to the hour

    @classmethod
    def of_field(cls, seconds: np.ndarray, floor_s: float = np.nan) -> Self:
        typical = np.median(seconds)
        is_marathon = MARATHON_MEDIANS_H[0] <= typical / 3600 <= MARATHON_MEDIANS_H[1]
        return cls(np.array(3600.0 if is_marathon else typical / TYPICAL_HOURS))

    @classmethod
    def of_fields(cls, fields: list[np.ndarray], floors_s: np.ndarray) -> Self:
        return cls(
            *np.array([astuple(cls.of_field(*field)) for field in zip(fields, floors_s, strict=True)]).T
        )

    def __getitem__(self, index: np.ndarray | int) -> Self:
        return type(self)(*(np.asarray(values[index]) for values in vars(self).values()))

    def values(self, seconds: np.ndarray) -> np.ndarray:
        return seconds / self.unit_s - TYPICAL_HOURS

    def seconds(self, values: np.ndarray) -> np.ndarray:
        return (values + TYPICAL_HOURS) * self.unit_s

    def rate(self, seconds: np.ndarray) -> np.ndarray:
        """The change in value over one real hour."""
        return 3600 / self.unit_s + 0 * seconds


@dataclass(frozen=True)
class LogTimeScale(TimeScale):
    """A log scale that steepens near the world record, so that no time is graded far beyond it.

    With u = log(time / floor), it is u - BARRIER²/u, in hours at the field's typical time.
    """

    floor_s: np.ndarray

    @classmethod
    def of_field(cls, seconds: np.ndarray, floor_s: float = np.nan) -> Self:
        """With no floor, it is as in the traces of release 0.1.0: about the median, and under the fastest."""
        if np.isnan(floor_s):
            margin = FLOOR_MARGIN[0] + FLOOR_MARGIN[1] / np.sqrt(len(seconds))
            return cls(
                np.array(np.median(seconds) / TYPICAL_HOURS), np.array(np.min(seconds) * np.exp(-margin))
            )
        return cls(np.array(np.quantile(seconds, FRONT) / FRONT_HOURS), np.array(floor_s))

    def values(self, seconds: np.ndarray) -> np.ndarray:
        return TYPICAL_HOURS * (_barred(np.log(seconds / self.floor_s))[0] - self._centre())

    def seconds(self, values: np.ndarray) -> np.ndarray:
        barred, (corner, slope) = values / TYPICAL_HOURS + self._centre(), _barred(np.array(STEEPEST))
        curved = np.maximum(barred, corner)
        above = (curved + np.sqrt(curved**2 + 4 * BARRIER**2)) / 2
        return self.floor_s * np.exp(above + (barred - curved) / slope)

    def rate(self, seconds: np.ndarray) -> np.ndarray:
        return 3600 * TYPICAL_HOURS / seconds * _barred(np.log(seconds / self.floor_s))[1]

    def _centre(self) -> np.ndarray:
        return _barred(np.log(self.unit_s * TYPICAL_HOURS / self.floor_s))[0]


def floor_of(km: float, seconds: np.ndarray) -> float:
    """No one row can move it, as it follows from the distance, or else from the field's front."""
    if np.isnan(km):
        return FLOOR_OF_FRONT * float(np.quantile(seconds, FRONT))
    return FLOOR_OVER_BOUND * float(fastest_possible_s(km))


def _barred(above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """u - BARRIER²/u, and its slope."""
    curved = np.maximum(above, STEEPEST)
    slope = 1 + (BARRIER / curved) ** 2
    return curved - BARRIER**2 / curved + slope * (above - curved), slope
