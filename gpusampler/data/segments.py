"""Splits that a runner could have run, and the distance of the race that they belong to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.checkpoints import MARATHON_KM, checkpoint_name
from gpusampler.data.headers import choice
from gpusampler.data.results import Results, read_results
from gpusampler.data.sources import Source

NOT_INCREASING, TOO_FAST = "splits not increasing", "splits faster than any human"

_NAMED = 5  # runners named in a note
_MANY = 10  # fewer impossible runners than this say nothing about a column


@dataclass(frozen=True)
class Finishers:
    """Every input row. Those without usable splits are skipped in `results`, whose notes say why."""

    results: Results
    km: np.ndarray  # of the mats, and last of the finish
    times: np.ndarray  # (rows, len(km)) cumulative seconds, NaN at a missed mat

    @property
    def usable(self) -> np.ndarray:
        return (self.results.runners["skipped"] == "").to_numpy()


def read_finishers(
    sources: Source | Sequence[Source],
    columns: Mapping[str, str] | None,
    *,
    distance_km: float | None = None,
    km: np.ndarray | None = None,
    need: Sequence[str] = ("finish", "sex", "age"),
    keep_rows: bool = False,
) -> Finishers:
    """Finishers with their splits: at the files' own mats, or at `km`, the mats and finish of a fit."""
    if "outcome" in (columns or ()):
        raise InputError(f"{option('outcome')} is for the finishing-time models, not for those of splits")
    results = read_results(sources, columns=columns, distance=distance_km, need=need, keep_rows=keep_rows)
    results.require_usable()
    usable = (results.runners["skipped"] == "").to_numpy()
    is_new = km is None
    if km is None:
        results.require_fit()
        mats = results.checkpoints_km[results.splits[usable].notna().any().to_numpy()]
        if not len(mats):
            raise InputError(
                f"no split times were found: name their columns, as in {choice(**{'10k': 'COLUMN'})}"
            )
        if distance_km is None:
            distance_km = _shared_distance(results, mats[-1])
        if distance_km <= mats[-1]:
            raise InputError(
                f"a race of {distance_km:g} km cannot have a split at {checkpoint_name(mats[-1])}"
            )
        km = np.append(mats, distance_km)
    splits, results = splits_at(results, km[:-1])
    times = np.column_stack([splits, results.runners["finish_s"]])
    results = skip_impossible(skip(results, np.isnan(splits).all(axis=1), "no splits"), times, km)
    results.require_usable()
    if is_new:  # a mat that only the runners left out had crossed
        crossed = ~np.isnan(times[results.runners["skipped"] == ""]).all(axis=0)
        km, times = km[crossed], times[:, crossed]
    return Finishers(results, km, times)


def splits_at(results: Results, mats_km: np.ndarray) -> tuple[np.ndarray, Results]:
    """The splits at these mats, and the results with a note on any others."""
    names = mat_names(mats_km)
    others = [name for name in results.splits if name not in names]
    if others and len(others) == results.splits.shape[1]:
        raise InputError(f"the splits are at {', '.join(others)}, and the fit's mats are {', '.join(names)}")
    if others:
        note = f"not used, as the fit has no such mat: {', '.join(others)}"
        results = replace(results, notes=[*results.notes, note])
    return results.splits.reindex(columns=names).to_numpy(float, copy=True), results


def mat_names(km: np.ndarray) -> list[str]:
    return [checkpoint_name(each) for each in km]


def point_names(km: np.ndarray) -> list[str]:
    """Names of a fit's mats, and last "finish"."""
    return [*mat_names(km[:-1]), "finish"]


def last_points(times: np.ndarray) -> np.ndarray:
    """The column of each row's last known time, or -1."""
    return np.where(np.isnan(times), -1, np.arange(times.shape[1])).max(axis=1, initial=-1)


def distinct_rows(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a Boolean matrix, and which of them each row is."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    _, examples, index = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True)
    return flags[examples], index.ravel()


def skip(results: Results, rows: np.ndarray, reason: str) -> Results:
    """The results with these rows skipped, unless they already are."""
    skipped = results.runners["skipped"]
    skipped = skipped.cat.add_categories(reason).mask(rows & (skipped == ""), reason)
    return replace(results, runners=results.runners.assign(skipped=skipped))


def skip_impossible(results: Results, times: np.ndarray, km: np.ndarray) -> Results:
    """Skip and name the runners whose `times` are impossible. Refuses a race in which most are."""
    seconds, stretches = (_since_last_known(each) for each in (times, np.where(np.isnan(times), np.nan, km)))
    timed = (results.runners["skipped"] == "").to_numpy() & ~np.isnan(times).all(axis=1)
    backwards = (seconds <= 0).any(axis=1)
    impossible = timed & (seconds < fastest_seconds(stretches)).any(axis=1)
    if not impossible.any():
        return results

    races = results.runners["race"]
    for race, rows in pd.Series(timed).groupby(races.array, observed=True).indices.items():
        bad, judged = rows[impossible[rows]], np.count_nonzero(timed[rows])
        if len(bad) >= _MANY and len(bad) > judged / 2:
            cause = _likely_cause(times[bad], km)
            raise InputError(f"{race}: {len(bad):,} of {judged:,} runners have impossible splits. {cause}")

    bad = np.flatnonzero(impossible)
    blamed = _odd_mats(times[bad[:_NAMED]], km)[0]
    within = races.groupby(races.array, observed=True).cumcount().to_numpy() + 1
    named = [
        f"row {within[row]} of {races.iloc[row]} ({_name(km, mat)})"
        for row, mat in zip(bad, blamed, strict=False)
    ]
    note = f"impossible splits, left out: {', '.join(named)}"
    if len(bad) > _NAMED:
        note += f" and {len(bad) - _NAMED:,} more"
    if len(bad) >= max(_MANY, timed.sum() / 100):
        note += f". {_likely_cause(times[bad], km)}"
    results = replace(results, notes=[*results.notes, note])
    return skip(skip(results, np.asarray(backwards), NOT_INCREASING), impossible, TOO_FAST)


def _since_last_known(cumulative: np.ndarray) -> np.ndarray:
    steps, last = np.empty_like(cumulative), np.zeros(len(cumulative))
    for step, column in zip(steps.T, cumulative.T, strict=True):
        step[:] = column - last
        np.copyto(last, column, where=~np.isnan(column))
    return steps


def fastest_seconds(km: np.ndarray) -> np.ndarray:
    """Riegel's power law, about 7% inside the world records from 1 km to the marathon."""
    return 125 * km**1.06


def _name(km: np.ndarray, index: int) -> str:
    return "finish" if km[index] == MARATHON_KM else checkpoint_name(km[index])


def _odd_mats(times: np.ndarray, km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each runner's mat at which the average pace is least like their usual, and the ratio of the two."""
    paces = np.maximum(times, 1) / km
    ratios = paces / np.nanmedian(paces, axis=1, keepdims=True)
    mats = np.nanargmax(np.abs(np.log(ratios)), axis=1)
    return mats, ratios[np.arange(len(mats)), mats]


def _likely_cause(times: np.ndarray, km: np.ndarray) -> str:
    mats, ratios = _odd_mats(times, km)
    mat = int(np.bincount(mats).argmax())
    name, ratio = _name(km, mat), float(np.median(ratios[mats == mat]))
    typical = pd.DataFrame(times).median().to_numpy()
    splits, reached = typical[~np.isnan(typical)][:-1], km[~np.isnan(typical)][:-1]
    remedy = f"Correct it, or leave it out with {choice(**{name: ''})}"
    if 45 < ratio < 80:
        return f"Column {name} is 60 times too large, as when a spreadsheet takes mm:ss for hours. {remedy}"
    if len(splits) > 1 and splits[-1] / splits[0] < (reached[-1] / reached[0]) ** 0.5:
        kind = "times of day" if splits[0] > 5 * 3600 else "each segment's own time or pace"
        return f"Columns {', '.join(mat_names(reached))} seem to hold {kind}, not times since the start."
    if len(splits) and (splits < fastest_seconds(reached)).all():
        return f"Column {checkpoint_name(reached[0])} and the others are too short: check their unit."
    return (
        f"Column {name} is {ratio:.2g} times what the others suggest: check its unit and distance. {remedy}"
    )


def _shared_distance(results: Results, last_mat_km: float) -> float:
    """That of the races with splits, which must all have the same."""
    timed = (results.runners["skipped"] == "") & results.splits.notna().any(axis=1)
    found = {race: results.distances[race] for race in results.runners["race"][timed].unique()}
    guesses = {race: distance.km for race, distance in found.items() if distance.source}
    if not guesses or max(guesses.values()) <= last_mat_km:  # impossible splits get a message of their own
        return max(MARATHON_KM, last_mat_km + 1)
    shortest, longest = min(guesses, key=guesses.__getitem__), max(guesses, key=guesses.__getitem__)
    if guesses[longest] > 1.1 * guesses[shortest]:
        raise InputError(
            f"{shortest} seems to be {guesses[shortest]:g} km long and {longest} {guesses[longest]:g} km: "
            f"fit each distance alone, or give {option('distance')}"
        )
    return float(pd.Series(guesses).mode().iloc[0])
