"""The scale on which any measured quantity is modelled. A change of its units changes no value on it."""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from gpusampler.core.protocols import Arrays
from gpusampler.families.finish.pilot import Pilot, bulk, rounded
from gpusampler.families.finish.time_scale import TimeScale
from gpusampler.families.finish.warps import FIELD_SD

STRAIGHT = 1e6  # a width, in standard deviations, at which the arcsinh is a straight line
# Candidates, in standard deviations: origins beyond either end of the data, which make it a shifted log;
# and widths about the median, which draw in both tails.
_BEYOND = np.array([0.02, 0.05, 0.12, 0.25, 0.5, 1, 2, 4, 8])
_WIDTHS = np.array([0.25, 0.5, 1, 2, 4])
_EVIDENCE = 4.0  # in log likelihood: what a bend must gain over the straight line
_MARGIN, _TAIL = 1.0, 1.5  # values are squeezed from this far beyond the bulk, over this length
_COARSE = 0.2  # rounding to more of the spread than this would draw clusters onto single values
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class OutcomeScale(TimeScale):
    """gain · (arcsinh((y - origin) / width) - centre), which goes on as a logarithm beyond `low` and `high`.

    The arcsinh evens the spread out, the gain makes that spread a field's, and the logarithm keeps a stray
    value within the clusters' reach. `unit_s` is the outcome's units to one of this scale, at the median.
    """

    origin: float
    width: float
    centre: float = 0.0
    gain: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    step: float = 0.0  # to which the outcome was rounded, where that is coarse

    @classmethod
    def of(cls, inputs: Arrays) -> Self | None:
        return cls(*inputs["outcome_scale"]) if "outcome_scale" in inputs else None

    @classmethod
    def fitted(cls, outcome: np.ndarray, pilot: Pilot, *, bent: bool) -> Self:
        """Of the candidates, the one under which the pilot's residuals are most likely as one normal."""
        ends = bulk(outcome)
        kept = outcome[pilot.rows].clip(*ends)
        middle, sd = np.median(kept), kept.std()
        standard, (least, most) = rounded((kept - middle) / sd), rounded((ends - middle) / sd)
        origins = np.concatenate([[0], least - _BEYOND, most + _BEYOND, 0 * _WIDTHS])
        widths = np.concatenate([[STRAIGHT], _BEYOND / 4, _BEYOND / 4, _WIDTHS])
        bends = np.arcsinh((standard[:, None] - origins) / widths)
        spreads = np.maximum(pilot.spread(bends), rounded(1e-3 * bends.std(axis=0)))  # also for an exact law
        costs = len(kept) * np.log(spreads) + np.log(np.hypot(standard[:, None] - origins, widths)).sum(0)
        costs[1:] += _EVIDENCE if bent else np.inf
        best = int(costs.argmin())
        origin, width, gain = origins[best], widths[best], FIELD_SD / spreads[best]
        unit, step = sd * np.hypot(origin, width) / gain, np.median(np.diff(np.unique(outcome)))
        centre = float(rounded(bends[:, best].mean()))
        low, high = gain * (np.arcsinh((np.array([least, most]) - origin) / width) - centre)
        scale = cls(unit, middle + sd * origin, sd * width, centre, gain, low - _MARGIN, high + _MARGIN)
        is_coarse = step > _COARSE * FIELD_SD * unit and len(outcome) > 3 * len(np.unique(outcome))
        return replace(scale, step=step * is_coarse)

    def arrays(self) -> Arrays:
        return {"outcome_scale": np.array(astuple(self), float)}

    def __getitem__(self, index: np.ndarray | int) -> Self:
        return self

    def values(self, seconds: np.ndarray) -> np.ndarray:
        inside, beyond = self._split(self._bent(seconds))
        return inside + np.sign(beyond) * _TAIL * np.log1p(abs(beyond) / _TAIL)

    def seconds(self, values: np.ndarray) -> np.ndarray:
        inside, beyond = self._split(values)
        bent = inside + np.sign(beyond) * _TAIL * np.expm1(np.minimum(abs(beyond) / _TAIL, 50))
        return self.origin + self.width * np.sinh(np.clip(bent / self.gain + self.centre, -50, 50))

    def rate(self, seconds: np.ndarray) -> np.ndarray:
        """The change in value over one of the outcome's units."""
        beyond = self._split(self._bent(seconds))[1]
        return self.gain / np.hypot(seconds - self.origin, self.width) / (1 + abs(beyond) / _TAIL)

    def unrounded(self, outcome: np.ndarray) -> np.ndarray:
        """Coarse values spread evenly over what they were rounded from."""
        return outcome + self.step * (np.arange(len(outcome)) * _GOLDEN % 1 - 0.5)

    def _bent(self, outcome: np.ndarray) -> np.ndarray:
        return self.gain * (np.arcsinh((outcome - self.origin) / self.width) - self.centre)

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = np.clip(values, self.low, self.high)
        return inside, values - inside
