"""Tables of qualifying times or age factors: the published ones in the package, and users' own."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.cells import fold, to_numbers
from gpusampler.data.headers import name_key
from gpusampler.data.results import Source, read_results
from gpusampler.data.sources import expand_sources
from gpusampler.data.tables import read_table
from gpusampler.data.times import read_durations

_PACKAGE = Path(__file__).parents[1]
_MARATHON_S = 4 * 3600
_NAMES = {
    "sex": ("sex", "gender", "group"),
    "low": ("age_low", "covariate_low", "from", "min_age", "age_from"),
    "high": ("age_high", "covariate_high", "to", "max_age", "age_to"),
    "band": ("band", "age", "ages", "age_band", "age_group", "category", "covariate"),
    "time_s": ("time_s", "time", "standard", "qualifying_time", "qualifying_standard", "finish_s", "cutoff"),
    "best_s": ("standard_s", "age_standard"),
    "open_s": ("open_standard_s", "open_standard"),
    "factor": ("factor", "age_factor"),
    "edition": ("edition",),
}
_SEX_COLUMNS = ("men", "women", "male", "female", "m", "f", "w", "x", "non-binary")


def _folder() -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    installed = _PACKAGE / "_standards"
    return installed if installed.is_dir() else _PACKAGE.parent / "data" / "standards"


def published_names() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*.csv"))


def read_standard(
    source: Source, *, edition: int | None = None, typical_s: float = _MARATHON_S
) -> pd.DataFrame:
    """One row a sex and band, with `sex` as written, `age_low`, `age_high` and `time_s`.

    For age factors `time_s` is the age standard, 100% on that scale, and `attrs["kind"]` is "age standards",
    or "factors" where the table gives no times. `typical_s` settles whether 3:10 is h:mm or mm:ss.
    """
    published = _published(source)
    table = read_table(published or expand_sources(source)[0], _header_score)
    try:
        standard = _tidy(table.frame, edition, typical_s)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    standard.attrs |= {"name": published.stem if published else table.name, "published": bool(published)}
    return standard


def _published(source: Source) -> Path | None:
    """Boston's standard for any year from 2003 is the latest that had begun by then."""
    if isinstance(source, pd.DataFrame) or os.path.isfile(os.path.expanduser(source)):
        return None
    race, _, year = fold(str(source)).replace(" ", "-").partition("-")
    names = [name for name in published_names() if name.partition("-")[0] == race]
    if race == "boston" and year.isdecimal():
        names = [name for name in names if int(name.partition("-")[2]) <= int(year)]
    elif year:
        names = [name for name in names if name == f"{race}-{year}"]
    if not names:
        known = ", ".join(published_names())
        raise InputError(f"{source} is neither a file nor a published standard: choose from {known}")
    return _folder() / f"{names[-1]}.csv"


def _header_score(cells: list[str]) -> int:
    known = {name_key(name) for names in (*_NAMES.values(), _SEX_COLUMNS) for name in names}
    return sum(name_key(cell) in known for cell in cells)


def _tidy(frame: pd.DataFrame, edition: int | None, typical_s: float) -> pd.DataFrame:
    by_key = {name_key(str(name)): name for name in frame.columns}
    found = {
        field: frame[present[0]]
        for field, names in _NAMES.items()
        if (present := [by_key[name_key(name)] for name in names if name_key(name) in by_key])
    }
    cells = pd.DataFrame(found)
    sexes = [by_key[name_key(name)] for name in _SEX_COLUMNS if name_key(name) in by_key]
    if sexes and "sex" not in cells:
        cells = pd.concat([cells.assign(sex=sex, time_s=frame[sex]) for sex in sexes], ignore_index=True)
    if not {"time_s", "best_s", "factor"} & set(cells) or cells.empty:
        raise InputError(
            "a standard needs rows under the columns sex, band and time; or band, men and women; "
            "or sex, age and factor"
        )
    if "edition" in cells or edition is not None:
        cells = _one_edition(cells, edition)
    kind, seconds = _seconds(cells, typical_s)
    low, high = _bands(cells)
    standard = pd.DataFrame({"sex": cells.get("sex"), "age_low": low, "age_high": high, "time_s": seconds})
    if (unread := standard[["age_low", "time_s"]].isna().any(axis=1)).any():
        row = ", ".join(map(str, cells[unread].iloc[0].fillna("")))
        raise InputError(f"cannot read the band or the time in the row {row}")
    standard.attrs["kind"] = kind
    return standard.reset_index(drop=True)


def _one_edition(cells: pd.DataFrame, edition: int | None) -> pd.DataFrame:
    if "edition" not in cells:
        raise InputError(f"{option('edition')} needs a column named edition")
    editions = to_numbers(cells["edition"])
    chosen = editions == (np.nanmax(editions) if edition is None else edition)
    if not chosen.any():
        known = ", ".join(f"{each:g}" for each in np.unique(editions))
        raise InputError(f"there is no edition {edition}: choose from {known}")
    return cells[chosen]


def _seconds(cells: pd.DataFrame, typical_s: float) -> tuple[str, np.ndarray]:
    def times(field: str) -> np.ndarray:
        worded = cells[field].replace(r"(?i)hrs?\b", "h", regex=True)
        return read_durations(worded).near(typical_s)

    if "factor" not in cells:
        return "times", times("time_s" if "time_s" in cells else "best_s")
    factor = to_numbers(cells["factor"])
    if "open_s" in cells:
        return "age standards", times("open_s") / np.where(factor > 0, factor, np.nan)
    if "best_s" in cells:
        return "age standards", times("best_s")
    return "factors", typical_s / np.where(factor > 0, factor, np.nan)


def _bands(cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """An empty upper end is open. With no column of upper ends, each band reaches the next."""
    if "low" in cells:
        low = to_numbers(cells["low"])
        if "high" in cells:
            return low, np.nan_to_num(to_numbers(cells["high"]), nan=np.inf)
        return low, np.array([low[low > start].min(initial=np.inf) - 1 for start in low])
    if "band" not in cells:
        return np.full(len(cells), -np.inf), np.full(len(cells), np.inf)
    numbers = to_numbers(cells["band"])
    if np.isfinite(numbers).all():
        return numbers, numbers
    ages = read_results(pd.DataFrame({"age": cells["band"]}), need=()).runners
    return ages["age_low"].to_numpy(), ages["age_high"].to_numpy()
