"""Log segment paces, with a missed mat filled in once, before sampling, from a similar runner.

This is hot-deck imputation. The time between the mats that a runner did cross is always kept, and forecasts
condition on those times alone, so a fill only shapes how a cluster divides a stretch.
"""

import numpy as np
import pandas as pd
import scipy

FEWEST_DONORS = 50  # a course with fewer complete runners borrows from all courses
DONORS_EACH, DONOR_RANGE = 20, (1000, 30_000)  # searched for each runner; more cost time and match no better
NEAREST = 3
LEVEL_WEIGHT = 0.25  # how a runner's pace varies says more about a gap than how fast it is
# The sd of a filled log pace over one km: around a donor's, so that no two are equal, and with no donor.
BLUR, UNGUIDED = 0.01, 0.04


def log_paces(times: np.ndarray, km: np.ndarray, courses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Log seconds a km. `times` are cumulative, NaN at a missed mat, and known at the finish."""
    lengths, seen = np.diff(km, prepend=0), ~np.isnan(times)
    seconds, is_complete = np.diff(times, prepend=0), seen.all(axis=1)
    complete, gapped = np.flatnonzero(is_complete), np.flatnonzero(~is_complete)
    alike = pd.Series(gapped).groupby([courses[gapped], *np.packbits(seen[gapped], axis=1).T])
    for (course, *_), members in alike:
        rows = members.to_numpy()
        mats, local = np.flatnonzero(seen[rows[0]]), complete[courses[complete] == course]
        donors = local if len(local) >= FEWEST_DONORS else complete
        if len(donors) >= NEAREST:
            wanted = min(np.clip(DONORS_EACH * len(rows), *DONOR_RANGE), len(donors))
            donors = rng.choice(donors, wanted, replace=False)
            own, others = (_outline(times[each][:, mats], km[mats]) for each in (rows, donors))
            nearest = scipy.spatial.KDTree(others).query(own, NEAREST)[1]
            parts, sd = (
                seconds[donors[nearest[np.arange(len(rows)), rng.integers(NEAREST, size=len(rows))]]],
                BLUR,
            )
        else:
            parts, sd = lengths, UNGUIDED
        parts = parts * np.exp(sd / np.sqrt(lengths) * rng.standard_normal((len(rows), len(km))))
        scales = np.diff(times[rows][:, mats], prepend=0) / np.diff(parts.cumsum(axis=1)[:, mats], prepend=0)
        seconds[rows] = parts * scales[:, np.searchsorted(mats, np.arange(len(km)))]
    return np.log(seconds / lengths)


def _outline(times: np.ndarray, km: np.ndarray) -> np.ndarray:
    """Each stretch's log pace against the runner's own, and that pace."""
    level = np.log(times[:, -1:] / km[-1])
    return np.hstack(
        [np.log(np.diff(times, prepend=0) / np.diff(km, prepend=0)) - level, LEVEL_WEIGHT * level]
    )
