"""The sex and band in which each runner competes for a prize."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpusampler.analysis.grading import GradedField
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.categories import YOUNGEST
from gpusampler.data.headers import fields_named
from gpusampler.data.results import read_results
from gpusampler.families.finish.predictions.bands import DECADES, Bands, choose_bands
from gpusampler.families.finish.predictions.posterior import Kinds, band_name

_USUAL = Bands(np.array(DECADES, float), np.append(np.array(DECADES[1:]) - 1, np.inf))
_LEAST_BANDED = 0.25  # of the field, for a column to be of age bands: often only veterans have one


def prize_bands(
    field: GradedField, given: str | Sequence[str | float] | None, columns: Mapping[str, str] | None
) -> tuple[pd.DataFrame, str]:
    """Each row's `sex`, `band` ("" for none) and `band_start`, and a note on where the bands come from."""
    posterior, kinds = field.posterior, field.entrants.kinds
    sex = np.array([*posterior.sex_names, ""], object)[kinds.sex] if posterior.axes[0] else ""
    if posterior.axes[1] != "age":
        if given is not None:
            raise InputError(f"this fit has no ages: leave out {option('bands')}")
        bands = pd.DataFrame({"band": "all", "band_start": np.zeros(len(kinds.sex))})
        return bands.assign(sex=sex), "This fit has no ages, so each of its groups is one band."
    if given is None and (own := _own_categories(field, columns or {})):
        bands, source = own[0], f"those of the column {own[1]!r}"
    else:
        bands = _of_ages(kinds, _USUAL if given is None else choose_bands(posterior, given), given is None)
        source = "as given" if given is not None else "decades, or a runner's own band"
    note = f"Band prizes go by finishing time. The bands are {source}"
    return bands.assign(sex=sex), note + (f": {option('bands')} sets others." if given is None else ".")


def _of_ages(kinds: Kinds, bands: Bands, keep_own: bool) -> pd.DataFrame:
    """A runner whose age is known only as a band that none of these holds stays in that band."""
    band = bands.holding(kinds)
    low, high = bands.low[band], bands.high[band]
    outside = ~((low <= kinds.low) & (kinds.high <= high))
    overlaps = (kinds.low[:, None] <= bands.high) & (bands.low <= kinds.high[:, None])
    own = (kinds.low < kinds.high) & (keep_own | (outside & overlaps.any(axis=1)))
    low, high = np.where(own, [kinds.low, kinds.high], np.where(outside, np.nan, [low, high]))
    return _named(low, high)


def _own_categories(field: GradedField, columns: Mapping[str, str]) -> tuple[pd.DataFrame, str] | None:
    """From the first column of age bands. A category that names no age, such as Elite, keeps its label."""
    rows, usable = field.entrants.rows, (field.entrants.skipped == "").to_numpy()
    assert rows is not None
    settings = {name: columns[name] for name in ["categories"] if name in columns}
    for name in rows:
        if columns.get("band", name) != name or not ("band" in columns or "band" in fields_named(str(name))):
            continue
        ages = read_results(rows[[name]], columns={"band": str(name), **settings}, need=()).runners
        low, high = ages["age_low"].to_numpy(), ages["age_high"].to_numpy()
        age = field.entrants.kinds.middle
        fits = (low < high) & (low - 1 <= age) & (age <= high + 1)  # a band may go by the year of birth
        if fits[usable].mean() >= _LEAST_BANDED:
            labels = rows[name].astype("string").fillna("").str.strip().to_numpy()
            bands = _named(*_completed(low, high, np.where(usable, age, np.nan), labels == ""))
            return bands.assign(band=bands["band"].where(bands["band"] != "", labels)), str(name)
    return None


def _completed(
    low: np.ndarray, high: np.ndarray, age: np.ndarray, blank: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The outer categories are open if their runners' ages show it, and a blank one follows from the age."""
    youngest, oldest = low == np.nanmin(low), high == np.nanmax(high)
    if (age[youngest] < low[youngest] - 1).any():
        low = np.where(youngest, 0, low)
    if (age[oldest] > high[oldest] + 1).any():
        high = np.where(oldest, np.inf, high)
    low, high = low.copy(), high.copy()
    # The narrowest band comes last, and so wins.
    for start, end in sorted(
        set(zip(low[low <= high], high[low <= high], strict=True)), key=lambda x: x[0] - x[1]
    ):
        inside = blank & (start <= age) & (age <= end)
        low[inside], high[inside] = start, end
    return low, high


def _named(low: np.ndarray, high: np.ndarray) -> pd.DataFrame:
    codes, distinct = pd.factorize(
        pd.MultiIndex.from_arrays([np.nan_to_num(low, nan=-1), np.nan_to_num(high, posinf=np.inf)])
    )
    names = np.array([_name(*ends) for ends in distinct], object)
    return pd.DataFrame({"band": names[codes], "band_start": np.nan_to_num(low, nan=-1)})


def _name(low: float, high: float) -> str:
    if low < 0:
        return ""
    return f"under {high + 1:g}" if low <= YOUNGEST and high < np.inf else band_name(low, high)
