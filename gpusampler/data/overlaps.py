"""Runners who are given twice, through files that overlap."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.runners import Field

# Rows also agree by chance: 5% of a big ten-mile race do. Moving one file's times by a few seconds, or by a
# minute where they are rounded, keeps the chance ties and loses the true ones.
_SHIFTS_S = (-60, -3, 3, 60)
_FEWEST = 4
_SHARE_IN_ONE_RACE = 0.03  # of the smaller file, and above what friends who finish together explain
_SHARE_ACROSS_NAMES = 0.3


def refuse_overlaps(fields: Sequence[Field]) -> None:
    """Compares the files of one race, and those of one year whose race has only their own name."""
    races = [race for field in fields for race in field.runners["race"].cat.categories]
    if len(fields) < 2 or (len(set(races)) == len(races) and not any(x.named_by_file for x in fields)):
        return
    rows = pd.concat([_finishers(field, index) for index, field in enumerate(fields)], ignore_index=True)
    unnamed = rows["file"].isin([index for index, field in enumerate(fields) if field.named_by_file])
    comparisons = [(group, _SHARE_IN_ONE_RACE) for _, group in rows.groupby("race", sort=False)]
    if unnamed.any():
        undated = rows["year"] == 0
        years = rows["year"][unnamed].unique()
        groups = [rows] if (unnamed & undated).any() else [rows[undated | (rows["year"] == y)] for y in years]
        comparisons += [(group, _SHARE_ACROSS_NAMES) for group in groups]
    for group, share in comparisons:
        for later, earlier, count in _overlaps(group, share):
            if share == _SHARE_IN_ONE_RACE or _may_be_one_race(fields[later], fields[earlier]):
                raise InputError(
                    f"{fields[later].name} holds the same results as {fields[earlier].name} for about "
                    f"{count:,} runners, who would count twice: give each runner once"
                )


def _may_be_one_race(one: Field, other: Field) -> bool:
    years = [set(field.year[np.isfinite(field.year)]) for field in (one, other)]
    return (one.named_by_file or other.named_by_file) and (not all(years) or bool(years[0] & years[1]))


def _finishers(field: Field, index: int) -> pd.DataFrame:
    runners = field.runners
    kind = 200 * (runners["sex"].cat.codes.to_numpy(np.int64) + 1) + runners["age_low"].fillna(0)
    rows = pd.DataFrame(
        {
            "file": index,
            "race": pd.util.hash_array(runners["race"].array),
            "year": np.nan_to_num(field.year),
            "key": kind * 1e8 + runners["finish_s"].round(),
        }
    )
    return rows.dropna()


def _overlaps(rows: pd.DataFrame, least_share: float) -> list[tuple[int, int, int]]:
    """(later file, earlier file, runners in both) where far more rows agree than chance explains."""
    files, keys = rows["file"].to_numpy(), rows["key"].to_numpy()
    if not len(files) or files[0] == files[-1]:
        return []
    first = rows.drop_duplicates("key")
    owners, known = np.append(first["file"], len(files) + files[-1]), pd.Index(first["key"])

    def agreeing(shift_s: int) -> pd.Series:
        owner = owners[known.get_indexer(keys + shift_s)]
        return pd.DataFrame({"later": files, "earlier": owner})[owner < files].value_counts()

    same = agreeing(0)
    chance = np.max([agreeing(shift).reindex(same.index, fill_value=0) for shift in _SHIFTS_S], axis=0)
    sizes = np.bincount(files)
    return [
        (later, earlier, int(count - expected))
        for ((later, earlier), count), expected in zip(same.items(), chance, strict=True)
        if count - expected
        >= max(_FEWEST, 6 * np.sqrt(expected), least_share * min(sizes[later], sizes[earlier]))
    ]
