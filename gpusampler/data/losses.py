"""Finishers whom the reader could not read. A fit without many of them, or one kind, would mislead."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pandas as pd

from gpusampler.core.spelling import option
from gpusampler.data.category_maps import map_advice
from gpusampler.data.cells import distinct_text, fold, matches, to_text
from gpusampler.data.headers import Columns, choice

NO_FINISH, IMPOSSIBLE, NO_SEX, NO_AGE = "no finish time", "impossible time", "no sex", "no age"
IMPLAUSIBLE, OVERLONG = "implausible age", "more cells than the header"

_MOST_LOST = 0.1
_FEWEST = 3  # fewer rows are slips, whatever their share
_SMALLEST_GROUP = 0.01  # of the finishers; a smaller category or age is not worth a refusal
_LARGE_RACE = 100  # finishers, from which a race in a file of several is judged by itself
_SHOWN = 5
_SOURCES = {
    NO_FINISH: ("finish",),
    IMPOSSIBLE: ("finish",),
    NO_SEX: ("sex", "band"),
    NO_AGE: ("age", "birth", "band"),
    IMPLAUSIBLE: ("age", "birth", "band"),
    OVERLONG: (),
}
_OF_ANY_AGE = r"^0$|elite|\bpro\\b|overall|clydesdale|athena|military|para|guide|blind|invit|unknown|u/k"


@dataclass(frozen=True)
class Loss:
    """What one table loses."""

    refusal: str | None  # why it should not be fitted
    ageless: list[str]  # its races that have no ages at all, and so are left out whole
    unread: str  # the commonest values that could not be read, and what to do


def first_reasons(faults: Mapping[str, np.ndarray]) -> pd.Categorical:
    """Each row's first fault, or ""."""
    codes = np.select(list(faults.values()), np.arange(1, len(faults) + 1, dtype=np.int8), 0)
    return pd.Categorical.from_codes(codes, ["", *faults])


def count_reasons(skipped: pd.Series) -> dict[str, int]:
    """Rows by reason, the commonest first. `value_counts` would take 16 bytes a row."""
    counts = {str(reason): int((skipped == reason).sum()) for reason in skipped.unique() if reason}
    return dict(sorted(counts.items(), key=lambda item: (-item[1], skipped.cat.categories.get_loc(item[0]))))


def judge_loss(columns: Columns, runners: pd.DataFrame) -> Loss:
    skipped, race = runners["skipped"], runners["race"].cat
    kept, lost = (skipped == "").to_numpy(), skipped.cat.categories.isin(list(_SOURCES))[skipped.array.codes]
    if not lost.any():
        return Loss(None, [], "")
    # A cell without a digit, or with 0:00:00, says that its runner did not finish.
    untimed = (skipped == NO_FINISH).to_numpy(copy=True)
    for column in _source(columns, NO_FINISH, untimed) if untimed.any() else ():
        untimed[untimed] = ~matches(to_text(column[untimed]), "[1-9]")
    if "finish" in columns.taken:
        lost &= ~untimed

    def count_by_race(rows: np.ndarray) -> np.ndarray:
        return np.bincount(race.codes[rows], minlength=len(race.categories))

    no_ages = (count_by_race((skipped == NO_AGE).to_numpy()) > 0) & (
        count_by_race(runners["age_low"].notna().to_numpy()) == 0
    )
    ageless, left_out = list(race.categories[no_ages]), no_ages[race.codes]
    unread = _unread(columns, skipped, lost, found_only=True)
    lost, untimed = lost & ~left_out, untimed & ~left_out
    large = np.flatnonzero(
        (count_by_race(kept | lost) >= _LARGE_RACE) & (count_by_race(lost | untimed) >= _FEWEST)
    )
    parts = {"": np.ones(len(kept), bool)}
    if len(race.categories) > 1:
        parts |= {f" in {race.categories[code]}": (race.codes == code).to_numpy() for code in large}
    for where, rows in parts.items():
        cause = _too_many(runners[rows], kept[rows], lost[rows], untimed[rows])
        if cause := cause or (None if where else _whole_category(columns, skipped, lost, kept)):
            advice = _unread(columns, skipped, (lost if (lost & rows).sum() >= _FEWEST else untimed) & rows)
            accept = choice(unreadable="skip")
            refusal = f"{cause}{where} would be left out: {advice}; or go on without them, with {accept}"
            return Loss(refusal, ageless, unread)
    return Loss(None, ageless, unread)


def _too_many(runners: pd.DataFrame, kept: np.ndarray, lost: np.ndarray, untimed: np.ndarray) -> str | None:
    finishers = int((kept | lost).sum())
    fewest = max(_FEWEST, _SMALLEST_GROUP * finishers)
    decade = np.floor(runners["age_low"].to_numpy() / 10) * 10
    groups = {
        name: ((runners["sex"] == sex).to_numpy(), lost | untimed)
        for sex, name in (("F", "women"), ("M", "men"))
    }
    groups |= {
        f"runners of {age:.0f}-{age + 9:.0f}": (decade == age, lost)
        for age in np.unique(decade[lost])
        if age > 0
    }
    for name, (members, gone) in groups.items():
        count, total = int((members & gone).sum()), int((members & (gone | kept)).sum())
        others = (gone & ~members).sum() / max(1, (~members & (gone | kept)).sum())
        if count >= (_FEWEST if name.endswith("men") else fewest) and count / total > max(0.5, 2 * others):
            return f"{count:,} of the {total:,} {name}"
    unsexed = int((lost & runners["skipped"].eq(NO_SEX).to_numpy()).sum())
    sexes = set(runners["sex"][kept].unique()) & {"M", "F"}
    if len(sexes) == 1 and unsexed >= fewest:
        return f"{unsexed:,} finishers, who may be all the {'women' if sexes == {'M'} else 'men'},"
    if lost.sum() >= _FEWEST and lost.sum() > _MOST_LOST * finishers:
        return f"{lost.sum():,} of {finishers:,} finishers"
    return None


def _whole_category(columns: Columns, skipped: pd.Series, lost: np.ndarray, kept: np.ndarray) -> str | None:
    """A label that could not be read is usually all the runners of one age."""
    rows = lost & (skipped == NO_AGE).to_numpy()
    if "(bands)" not in columns.taken.get("age", "") or not rows.any():
        return None
    for label, count in _commonest(_source(columns, NO_AGE, rows)[0][rows]).items():
        of_any_age = not label or re.search(_OF_ANY_AGE, fold(label))
        if not of_any_age and count >= max(_FEWEST, _SMALLEST_GROUP * (lost | kept).sum()):
            return f"the {count:,} finishers of category {label!r}"
    return None


def _source(columns: Columns, reason: str, rows: np.ndarray) -> list[pd.Series]:
    """The column that should have given these rows their value: one that was taken, and that has any."""
    found = [column for field in _SOURCES[reason] for column in columns.find(field)]
    taken = columns.taken.get(_SOURCES[reason][0], "") if found else ""
    return sorted(
        found, key=lambda each: (str(each.name) not in taken, not each.notna().to_numpy()[rows].any())
    )[:1]


def _commonest(cells: pd.Series) -> Mapping[str, int]:
    codes, texts = distinct_text(cells)
    counts = (
        pd.Series(np.bincount(codes, minlength=len(texts)))
        .groupby([normalize("NFC", text).strip() for text in texts])
        .sum()
    )
    return counts.sort_values(ascending=False, kind="stable").to_dict()


def _unread(columns: Columns, skipped: pd.Series, lost: np.ndarray, *, found_only: bool = False) -> str:
    """For the commonest reason: the values, and the option that settles them."""
    if not lost.any():
        return ""
    reason = str(skipped[lost].value_counts().idxmax())
    rows = lost & (skipped == reason).to_numpy()
    if reason == OVERLONG:
        return f"they have {reason}, so put quotes around the cells that hold the separator"
    field = _SOURCES[reason][0]
    choose = choice(**{field: "COLUMN"})
    if not (found := _source(columns, reason, rows)):
        return "" if found_only else f"{reason}, as no column gives it; name one with {choose}"
    counts = _commonest(found[0][rows])
    shown = [
        f"{repr(text[:30]) if text else 'a blank'} ({count:,})"
        for text, count in list(counts.items())[:_SHOWN]
    ]
    remedy = f"name another column with {choose}"
    if reason == IMPOSSIBLE:
        remedy = f"if the race has another length, give {option('distance')}"
    elif reason in (NO_SEX, NO_AGE):
        remedy = f"say what they mean with {map_advice(next(iter(counts))[:30])}, or {remedy}"
    more = ", ..." * (len(counts) > _SHOWN)
    return f"{reason}, where column {found[0].name!r} has {', '.join(shown)}{more}; {remedy}"
