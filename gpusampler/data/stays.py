"""From GPS fixes at any logging rate to evenly timed points at which the person stood still."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpusampler.data.geodesy import from_space, to_space

BIN_S = 60.0  # faster logs are thinned to the median fix of each minute
POINT_S = 120.0  # a stay gives one point for each such stretch
MOST_POINTS = 15  # a longer stay gives longer stretches, so that nights at home do not swamp the rest
FARTHEST_ERROR_M = 500.0


@dataclass(frozen=True)
class StayPoints:
    """In time order. The points of a stay divide its time evenly."""

    positions: np.ndarray  # (points, 2): latitude and longitude
    start_s: np.ndarray
    end_s: np.ndarray
    stay: np.ndarray


def stay_points(
    time_s: np.ndarray, positions: np.ndarray, *, radius_m: float, still_min: float, gap_min: float
) -> StayPoints:
    """Keep the time covered by windows of `still_min` whose fixes all lie within `radius_m` of their mean.

    A silence of up to `gap_min` between two such fixes counts too, since phones stop logging at rest.
    A stay runs from its first fix to its last, and no further.
    """
    fixes = pd.DataFrame(np.column_stack([time_s, to_space(positions)]))
    bins = np.unique(time_s // BIN_S, return_inverse=True)[1]
    medians = fixes.groupby(bins).median().to_numpy()
    near = np.linalg.norm(fixes.to_numpy()[:, 1:] - medians[bins, 1:], axis=1) <= radius_m
    spans = fixes[0].where(near, medians[bins, 0]).groupby(bins).agg(["min", "max"]).to_numpy()
    kept = ~_spikes(medians[:, 0], medians[:, 1:], radius_m, 60 * still_min)
    medians, spans = medians[kept], spans[kept]
    times, points = medians[:, 0], medians[:, 1:]
    window = (radius_m, 60 * still_min, 60 * gap_min)
    # Windows that only open at a fix could miss a stay's last fixes, so others close at one.
    still = _still_steps(times, points, *window) | _still_steps(-times[::-1], points[::-1], *window)[::-1]
    edges = np.diff(np.r_[0, still, 0])
    first, last = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
    arrival, departure = spans[first, 0], spans[last, 1]

    # In a slow log, an end fix may have been taken on the way in or out. Alone, it must not make a place.
    settled = points.copy()
    for ends, inner in ((first, first + 1), (last, last - 1)):
        strays = np.linalg.norm(points[ends] - points[inner], axis=1) > radius_m
        better = np.where((last - first == 1)[:, None], (points[first] + points[last]) / 2, points[inner])
        settled[ends[strays]] = better[strays]

    counts = np.ceil((departure - arrival) / POINT_S).astype(int).clip(1, MOST_POINTS)
    stay = np.repeat(np.arange(len(first)), counts)
    length = ((departure - arrival) / counts)[stay]
    start = arrival[stay] + length * (np.arange(len(stay)) - (counts.cumsum() - counts)[stay])
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, start + length / 2).clip(first[stay], last[stay])
    return StayPoints(from_space(settled[nearest]), start, start + length, stay)


def _spikes(times: np.ndarray, points: np.ndarray, radius_m: float, still_s: float) -> np.ndarray:
    """Lone fixes that jump from a spot and straight back. A far one in a slow log may be a real trip."""
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    jumps, spikes = np.minimum(steps[:-1], steps[1:]), np.zeros(len(times), bool)
    returns = np.linalg.norm(points[2:] - points[:-2], axis=1) < radius_m
    spikes[1:-1] = (
        returns & (jumps > radius_m) & ((jumps < FARTHEST_ERROR_M) | (times[2:] - times[:-2] < still_s))
    )
    return spikes


def _still_steps(
    times: np.ndarray, points: np.ndarray, radius_m: float, still_s: float, gap_s: float
) -> np.ndarray:
    """Whether each step from one fix to the next lies in a still window."""
    last = np.searchsorted(times, times + still_s)
    first = np.flatnonzero(last < len(times))
    last = last[first]
    totals = np.vstack([np.zeros(3), (points - points[0]).cumsum(axis=0)])
    centres = points[0] + (totals[last + 1] - totals[first]) / (last + 1 - first)[:, None]
    silences = np.r_[0, (np.diff(times) > gap_s).cumsum()]
    still = silences[first] == silences[last]
    for offset in range((last - first).max(initial=0) + 1):
        still &= np.linalg.norm(points[np.minimum(first + offset, last)] - centres, axis=1) <= radius_m
    opened, closed = (np.bincount(ends[still], minlength=len(times)) for ends in (first, last))
    return (opened - closed).cumsum()[:-1] > 0
