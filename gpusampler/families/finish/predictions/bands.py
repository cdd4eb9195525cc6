"""Bands of age, or of a covariate, and the distribution of times in a band."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races, band_name

DECADES = (0, 20, 30, 40, 50, 60, 70, 80)
_COVARIATE_BANDS = 5
_NUMBER = r"-?\d+(?:\.\d+)?"
_BAND = re.compile(rf"({_NUMBER})(?: *(?:[-–]|to) *({_NUMBER})| *(\+))?")


class Bands(NamedTuple):
    """In order, with inclusive ends."""

    low: np.ndarray
    high: np.ndarray

    @property
    def names(self) -> np.ndarray:
        return np.array([band_name(*ends) for ends in zip(self.low, self.high, strict=True)])

    def holding(self, kinds: Kinds) -> np.ndarray:
        """The band of each kind's middle age; ages beyond the bands take the nearest."""
        return np.searchsorted(self.low[1:], kinds.middle, side="right")


class Group(NamedTuple):
    """One sex in one band, as a mixture of single ages."""

    sex: int
    low: float
    high: float
    kinds: Kinds
    shares: np.ndarray
    runners: float  # in all the races asked for


def parse_band(text: object) -> tuple[float, float]:
    """40, 40-44 or 80+."""
    if not (match := _BAND.fullmatch(str(text).strip())):
        raise InputError(f"{text!r} is not a number or a band: write 40, 40-44 or 80+")
    low, high = float(match[1]), np.inf if match[3] else float(match[2] or match[1])
    if high < low:
        raise InputError(f"the band {text} ends before it starts")
    return low, high


def choose_bands(
    posterior: Posterior, given: str | Sequence[str | float] | None, usual: Sequence[int] = DECADES
) -> Bands:
    """Bands as "18-39,40-49,50+", or their starts as "18,40,50", or "each" for single ages."""
    ages = posterior.ages
    if given is None:
        if posterior.axes[1] != "age":
            levels = np.arange(_COVARIATE_BANDS) / _COVARIATE_BANDS
            starts = np.unique(ages[posterior.model.ages.nearest(np.quantile(posterior.kinds.low, levels))])
            return _from_starts(posterior, ages if len(ages) <= _COVARIATE_BANDS else starts)
        starts = np.array(usual, float)
        starts = starts[(starts <= ages[-1]) & (np.append(starts[1:], np.inf) > ages[0])]
        return _from_starts(posterior, np.where(starts == 0, ages[0], starts))
    if isinstance(given, str) and given == "each":
        return Bands(ages, ages)
    texts = [str(text).strip() for text in (given.split(",") if isinstance(given, str) else given)]
    low, high = np.array(sorted(map(parse_band, texts or [""]))).T
    if (low[1:] <= high[:-1]).any():
        raise InputError(f"the bands {', '.join(texts)} overlap")
    only_starts = len(texts) > 1 and all(re.fullmatch(_NUMBER, text) for text in texts)
    return _from_starts(posterior, low) if only_starts else Bands(low, high)


def each_sex(posterior: Posterior, bands: Bands) -> Kinds:
    sexes = len(posterior.sex_names)
    return Kinds(np.repeat(np.arange(sexes), len(bands.low)), *(np.tile(ends, sexes) for ends in bands))


def groups(posterior: Posterior, races: Races, bands: Kinds) -> Iterator[Group]:
    """Ages count as often as they occur in the races. A band without a fitted age is left out."""
    every, counts, missing = posterior.every_kind, _age_counts(posterior, races), []
    known = posterior.knows(every)
    for sex, low, high in zip(*bands, strict=True):
        inside = known & (every.sex == sex) & (low <= every.low) & (every.low <= high)
        if not inside.any():
            missing.append(posterior.describe(Kinds.one(sex, low, high)))
            continue
        shares = counts[inside] + 1e-6
        yield Group(sex, low, high, every.take(inside), shares / shares.sum(), counts[inside].sum())
    if missing:
        more = f" and {len(missing) - 3} more groups" * (len(missing) > 3)
        posterior.notes.append(f"Left out, as the fit does not reach them: {', '.join(missing[:3])}{more}.")


def group_labels(posterior: Posterior, listed: Sequence[Group]) -> pd.DataFrame:
    if not listed:
        reach = band_name(posterior.ages[0], posterior.ages[-1])
        raise InputError(f"no band holds runners that the fit knows: it covers {reach}")
    sex = np.array([group.sex for group in listed])
    names = [band_name(group.low, group.high) for group in listed]
    return pd.DataFrame(posterior.labels(sex, band=names), index=range(len(listed)))


def _from_starts(posterior: Posterior, starts: np.ndarray) -> Bands:
    if posterior.axes[1] == "age":
        return Bands(starts, np.append(starts[1:] - 1, np.inf))
    before = posterior.ages[np.maximum(np.searchsorted(posterior.ages, starts[1:]) - 1, 0)]
    return Bands(starts, np.append(np.maximum(before, starts[:-1]), np.inf))


def _age_counts(posterior: Posterior, races: Races) -> np.ndarray:
    """Runners of each of `every_kind`. Those known only by a band are spread over its ages."""
    kinds, index = posterior.distinct(posterior.kinds.take(posterior.rows_of(races)))
    grid = posterior.model.ages
    spread = grid.averaging(grid.nearest(kinds.low), grid.nearest(kinds.high)) * np.bincount(index)[:, None]
    return (np.eye(len(posterior.sex_names))[:, kinds.sex] @ spread).ravel()
