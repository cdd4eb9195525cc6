"""The groups that have weights of their own: each course, sex and age band."""

import numpy as np
import pandas as pd

from gpusampler.core.protocols import Arrays

BAND_EDGES = np.array([30, 40, 50, 60, 70])
UNKNOWN = "unknown"


def form_groups(runners: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each runner's group, and each group's course, sex and inclusive ages, in that order."""
    keys = _labels(runners).assign(age_low=np.nan, age_high=np.nan)
    for rows in keys.groupby("course").indices.values():
        low, high = runners[["age_low", "age_high"]].to_numpy(float)[rows].T
        # An edge that cuts the organiser's own bands, such as 18-39, is dropped.
        is_cut = ((low[:, None] < BAND_EDGES) & (high[:, None] >= BAND_EDGES)).mean(axis=0) > 0.01
        edges = np.concatenate([[0], BAND_EDGES[~is_cut], [np.inf]])
        band = np.searchsorted(edges[1:-1], np.where(np.isinf(high), low, (low + high) / 2), side="right")
        ages = np.column_stack([edges[band], edges[band + 1] - 1])
        keys.iloc[rows, 2:] = np.where(np.isnan(low)[:, None], np.nan, ages)
    grouped = keys.groupby(list(keys), dropna=False)
    return grouped.ngroup().to_numpy(np.int32), grouped.size().index.to_frame(index=False)


def groups_of(inputs: Arrays) -> pd.DataFrame:
    """A fit's groups: course, sex, age_low, age_high, age_band, and the number of runners fitted."""
    low, high = inputs["group_age_low"], inputs["group_age_high"]
    return pd.DataFrame(
        {
            "course": inputs["course_names"][inputs["group_course"]],
            "sex": inputs["group_sex"],
            "age_low": low,
            "age_high": high,
            "age_band": [_band_name(*ages) for ages in zip(low, high, strict=True)],
            "runners": np.bincount(inputs["group"][~inputs["held_out"]], minlength=len(low)),
        }
    )


def blend_groups(groups: pd.DataFrame, runners: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each runner's blend, and each blend's shares of the groups.

    A runner takes the groups that fit their course, then their sex, then their age, in proportion to size.
    Whatever is unknown, or fits no group, narrows nothing.
    """
    keys = _labels(runners).assign(
        age_low=runners["age_low"].to_numpy(), age_high=runners["age_high"].to_numpy()
    )
    grouped = keys.groupby(list(keys), dropna=False)
    course, sex, low, high = (groups[name].to_numpy() for name in keys)
    shares = []
    for own in grouped.size().index.to_frame().itertuples(index=False):
        share = groups["runners"].to_numpy() + 1e-9
        same_age = (low <= own.age_high) & (own.age_low <= high)
        for fits in (course == own.course, (sex == own.sex) & (sex != UNKNOWN), same_age):
            share = share * fits if share @ fits else share
        shares.append(share / share.sum())
    blends, index = np.unique(np.reshape(shares, (-1, len(groups))), axis=0, return_inverse=True)
    return index.ravel()[grouped.ngroup().to_numpy()], blends


def _labels(runners: pd.DataFrame) -> pd.DataFrame:
    return runners[["course", "sex"]].astype(object).fillna(UNKNOWN).reset_index(drop=True)


def _band_name(low: float, high: float) -> str:
    if np.isnan(low):
        return UNKNOWN
    if np.isinf(high):
        return f"{low:.0f}+" if low else "all"
    return f"{low:.0f}-{high:.0f}" if low else f"under {high + 1:.0f}"
