"""What one race's times say: its distance, the rows that nobody can have run, and whether it is one event."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusampler.core.spelling import option
from gpusampler.data.cells import median
from gpusampler.data.checkpoints import HALF_KM, MARATHON_KM, MILE_KM
from gpusampler.data.distances import RaceDistance, are_too_fast, fastest_possible_s
from gpusampler.data.output import format_time

_USUAL_KM = np.array([5, 5 * MILE_KM, 10, 15, 10 * MILE_KM, 20, HALF_KM, 25, 30, MARATHON_KM, 50, 100])
_USUAL_FADE = 1.07  # the pace after the last mat, over the pace up to it
# The median minutes of a road field at each common distance. The gaps between them belong to other distances.
_USUAL_MEDIANS = {5.0: (19, 38), 10.0: (44, 72), HALF_KM: (102, 155), MARATHON_KM: (175, 375)}
_FEWEST_FOR_A_FIELD = 5
_WALKING_S_PER_KM = (
    660  # a name whose field is slower than this, or twice this in an ultra, means no distance
)
# Winners take about half of their field's median time, and 0.35 of it in Honolulu, which has no cut-off.
_USUAL_WINNER, _DOUBTFUL_WINNER, _FASTEST_WINNER = 0.55, 0.45, 0.3
_DETACHED = 1.3  # no front group is so far ahead of the next runner
_MOST_CUTS = 100_000  # that are tried between two events
_EVENT_RATIO = 1.7  # events that share a day are about twice each other's length, or more


@dataclass(frozen=True)
class Times:
    """One race's rows. `finish_s` is NaN for those who did not finish on foot."""

    finish_s: np.ndarray
    sex: np.ndarray
    age_low: np.ndarray
    age_high: np.ndarray

    @cached_property
    def ordered(self) -> np.ndarray:
        """The finishers' times."""
        known = self.finish_s[np.isfinite(self.finish_s)]
        known.sort()
        return known

    @property
    def median_s(self) -> float:
        count = len(self.ordered)
        return float(self.ordered[[(count - 1) // 2, count // 2]].mean()) if count else np.nan

    def too_fast(self, km: float, scale: float = 1.0) -> np.ndarray:
        """Under `scale` times the fastest possible for their sex and age."""
        return are_too_fast(self.finish_s / scale, km, self.sex, self.age_low, self.age_high)

    def share_too_fast(self, km: float) -> float:
        return np.count_nonzero(self.too_fast(km)) / max(len(self.ordered), 1) if np.isfinite(km) else 0.0


def race_distance(
    times: Times, claims: list[RaceDistance], splits: Mapping[float, np.ndarray]
) -> RaceDistance:
    """The first of `claims` that the times bear out, else what the splits or the bulk of the field show.

    A name can mislead: a city's "Marathon" also holds a half, and "sample-10k" may count its rows.
    """
    typical, shown = times.median_s, _shown_by_splits(times.finish_s, splits)
    if times.share_too_fast(shown.km) > 0.25:  # each segment's own time, say
        shown = RaceDistance()
    for claim in (claim for claim in claims if np.isfinite(claim.km)):
        slowest = _WALKING_S_PER_KM * claim.km * (2 if claim.km >= MARATHON_KM else 1)
        misleading = claim.source == "name" and (typical > slowest or abs(np.log(claim.km / shown.km)) > 0.15)
        if claim.source == "option" or not (misleading or times.share_too_fast(claim.km) > 0.25):
            return claim
    return shown if shown.source else _shown_by_times(times)


def impossible_times(times: Times, distance: RaceDistance) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are too fast, and those that are too slow. No wrong row moves the bounds."""
    seconds, known = times.finish_s, times.ordered
    if not known.size:
        return np.zeros(len(seconds), bool), np.zeros(len(seconds), bool)
    middle = known[len(known) // 2]
    sound = known.searchsorted(6 * middle)
    too_slow = seconds > max(3.5 * middle, 1.75 * known[int(np.ceil(0.95 * (sound - 1)))])
    if distance.stated:
        return times.too_fast(distance.km), too_slow
    if distance.source:  # the race may be somewhat shorter than it seems
        shorter = min(1.0, _USUAL_WINNER * middle / float(fastest_possible_s(distance.km)))
        return times.too_fast(distance.km, shorter), too_slow
    scale = _FASTEST_WINNER * middle / float(fastest_possible_s(MARATHON_KM))
    detached = _detached_front(known, _DOUBTFUL_WINNER * middle)
    return times.too_fast(MARATHON_KM, scale) | (seconds <= detached), too_slow


def two_events(known: np.ndarray, distance: RaceDistance) -> str | None:
    """Why these sorted times seem to be those of two events, such as a half and a full marathon."""
    cut = _gap_between_groups(np.log(known))
    if cut is None:
        return None
    fast, slow = known[:cut], known[cut:]
    if distance.stated and np.mean(fast < fastest_possible_s(distance.km)) < 0.02:
        walkers = len(slow) < 0.3 * len(known)
        if walkers or distance.source in ("option", "column"):
            return None
    one = "" if distance.source == "option" else f", or give {option('distance')} if all ran the same"
    return (
        f"seems to hold two events, with {len(fast):,} runners around {format_time(median(fast))} and "
        f"{len(slow):,} around {format_time(median(slow))}: give each its own file, or name the column that "
        f"tells them apart with {option('columns', {'race': 'COLUMN'})}{one}"
    )


def _shown_by_splits(finish_s: np.ndarray, splits: Mapping[float, np.ndarray]) -> RaceDistance:
    """The usual distance that the time after the last mat suggests."""
    crossed = {km: np.count_nonzero(np.isfinite(seconds + finish_s)) for km, seconds in splits.items()}
    if not any(crossed.values()):
        return RaceDistance()
    mat = max(km for km, count in crossed.items() if count > max(crossed.values()) / 2)
    left = mat * (median(finish_s / splits[mat]) - 1) / _USUAL_FADE
    if left <= 0:
        return RaceDistance()
    usual = _USUAL_KM[mat < _USUAL_KM]
    misses = np.abs(np.log((usual - mat) / left)) - 0.1 * (usual == MARATHON_KM)
    if misses.min(initial=1) < 0.2:
        return RaceDistance(float(usual[misses.argmin()]), "splits")
    return RaceDistance(round(mat + left, 1), "times")


def _shown_by_times(times: Times) -> RaceDistance:
    """A field that runs on past the record, with no gap, is a slow field of a shorter race."""
    known = times.ordered
    for km, (low, high) in _USUAL_MEDIANS.items():
        if len(known) >= _FEWEST_FOR_A_FIELD and low <= times.median_s / 60 <= high:
            record = float(fastest_possible_s(km))
            inside = (known < record) & (known > _detached_front(known, record))
            if inside.sum() <= max(1, 0.005 * len(known)):  # Boston's wheelchairs are 0.2% of its field
                return RaceDistance(km, "times")
    return RaceDistance()


def _detached_front(ordered: np.ndarray, limit_s: float) -> float:
    """The last time under `limit_s` that is far ahead of the next one, or 0."""
    front = ordered[: ordered.searchsorted(limit_s) + 1]
    return float(front[:-1][front[1:] > _DETACHED * front[:-1]].max(initial=0))


def _gap_between_groups(logs: np.ndarray) -> int | None:
    """Where sorted log times part into two groups with a real dip between them; None for one group."""
    count = len(logs)
    fewest = max(8, count // 25)
    if count < 3 * fewest:
        return None
    sizes = np.arange(fewest, count - fewest + 1, 1 + count // _MOST_CUTS)
    sums = np.cumsum(logs)[sizes - 1] - sizes * logs.mean()
    cut = int(sizes[np.argmax(sums**2 / (sizes * (count - sizes)))])  # the best split into two means
    if logs[cut:].mean() - logs[:cut].mean() < np.log(_EVENT_RATIO) - 0.1:
        return None

    step = max(1, count // 2000)
    some, is_slow = logs[::step], (np.arange(count) >= cut)[::step]
    member = np.array([~is_slow, is_slow], float)
    for _ in range(30):  # EM for two normals of one variance
        share, centre = member.mean(axis=1), member @ some / member.sum(axis=1)
        squares = (some - centre[:, None]) ** 2
        variance = (member * squares).sum() / len(some) + 1e-4
        joint = np.log(share)[:, None] - squares / (2 * variance) - np.log(variance) / 2
        density = np.logaddexp(*joint)
        member = np.exp(joint - density)
    # One skewed group is the rival: a normal after the best of a few power transforms.
    centred = some - some.mean()
    skewed = max(
        -(np.log(np.var(np.expm1(power * centred) / power) + 1e-4) + 1) / 2 for power in (-2, -1, -0.01, 1, 2)
    )
    apart = centre[1] - centre[0]
    # Normals three sd apart leave a dip, and one group seldom loses by six nats.
    clear = apart > max(np.log(_EVENT_RATIO), 3 * np.sqrt(variance)) and share.min() > 0.04
    return cut if clear and (density.mean() - skewed) * len(some) > 6 else None
