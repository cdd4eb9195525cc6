"""The parts of a pace plan: which pattern goes with a finishing time, and splits in km or miles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.data.checkpoints import MILE_KM
from gpusampler.data.output import format_time, format_times, short_time
from gpusampler.data.segments import point_names
from gpusampler.families.pacing.model import PacingModel
from gpusampler.families.pacing.predictions import PacingForecaster

UNITS = {"km": "km", "k": "km", "mi": "mi", "mile": "mi", "miles": "mi"}  # by spelling
UNIT_KM = {"km": 1.0, "mi": MILE_KM}
WINDOW = 0.02  # those who reach a time finish within it, by at most this share
FEWEST = 100  # runners behind a plan, which gives each share within 5 points

_RUNNERS = 40_000  # of a larger field, an even sample
_COMPONENTS = 500
_KNOT_STEP = 0.004  # in the log of the time


@dataclass(frozen=True)
class SharesByFinish:
    """Each main pattern's share of the runners who reach a time, which is linear between `finish_s`."""

    finish_s: np.ndarray
    shares: np.ndarray  # (finish_s, patterns)

    @classmethod
    def of(cls, fit: xr.DataTree, model: PacingModel, course: int) -> "SharesByFinish":
        inputs, forecaster = model.inputs, PacingForecaster(fit)
        rows = np.flatnonzero(inputs["group_course"][inputs["group"]] == course)
        rows = rows[np.argsort(inputs["times"][rows, -1], kind="stable")][:: -(-len(rows) // _RUNNERS)]
        mixture, kinds = forecaster.pooled(forecaster.fitted_runners().iloc[rows], _COMPONENTS)
        memberships = model.landmarks[course].memberships(mixture.profiles, model.priors.tau)
        chances = mixture.expect(memberships, inputs["times"][rows], kinds)
        totals = np.pad(chances, ((1, 0), (0, 0))).cumsum(axis=0, dtype=float)

        logs = np.log(inputs["times"][rows, -1])
        knots = np.arange(logs[0], logs[-1] + _KNOT_STEP, _KNOT_STEP)
        first, stop = np.searchsorted(logs, [knots - WINDOW, knots], side="right")
        # Too few are joined by the next quicker runners, and at the front of the field by the next slower.
        fewest = min(FEWEST, -(-len(logs) // 4))
        first = np.minimum(first, stop - fewest).clip(0)
        stop = np.maximum(stop, first + fewest)
        return cls(np.exp(knots), (totals[stop] - totals[first]) / (stop - first)[:, None])

    def at(self, finish_s: float) -> np.ndarray:
        return np.array([np.interp(finish_s, self.finish_s, each) for each in self.shares.T])

    def sentence(self, finish_s: float, course: str, names: list[str]) -> str:
        shares = self.at(finish_s)
        who = f"the runners who reach {format_time(finish_s)}"
        if not self.finish_s[0] <= finish_s <= self.finish_s[-1]:
            end = "fastest" if finish_s < self.finish_s[0] else "slowest"
            who = f"the {end} runners, as none had such a time"
        pattern = f"pattern {shares.argmax() + 1}, {names[shares.argmax()]}"
        return f"{course}: {pattern}, is run by {shares.max():.0%} of {who}"


def segment_names(km: np.ndarray) -> list[str]:
    ends = point_names(km)
    return [f"{start} to {end}" for start, end in zip(["start", *ends], ends, strict=False)]


def every_unit(distance_km: float, unit: str) -> tuple[np.ndarray, list[str]]:
    """Where each km or mile ends, and last the finish; and their names."""
    whole = np.arange(1, np.ceil(distance_km / UNIT_KM[unit] - 1e-3))
    names = [f"{'mile' if unit == 'mi' else 'km'} {number:.0f}" for number in whole]
    return np.append(UNIT_KM[unit] * whole, distance_km), [*names, "finish"]


def split_table(names: list[str], km: np.ndarray, elapsed_s: np.ndarray) -> pd.DataFrame:
    paces = np.diff(elapsed_s, prepend=0) / np.diff(km, prepend=0)
    return pd.DataFrame(
        {
            "segment": names,
            "from_km": np.append(0, km[:-1]).round(4),
            "to_km": km.round(4),
            "speed_kmh": (3600 / paces).round(3),
            "relative_speed": (elapsed_s[-1] / km[-1] / paces).round(4),
            "pace_s_per_km": paces.round(1),
            "elapsed_s": elapsed_s.round(1),
            "elapsed_time": format_times(elapsed_s),
        }
    )


def plan_columns(splits: pd.DataFrame, unit: str) -> dict[str, pd.Series]:
    """The pace as a runner reads it, and for miles the numbers too."""
    paces = 3600 / splits["speed_kmh"] * UNIT_KM[unit]
    numbers = {"to_mi": (splits["to_km"] / MILE_KM).round(3), "pace_s_per_mi": paces.round(1)}
    return (numbers if unit == "mi" else {}) | {f"pace_per_{unit}": paces.map(short_time)}
