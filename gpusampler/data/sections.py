"""Titles, repeated headers and blank rows between a grid's data rows."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.data.categories import sex_in_title
from gpusampler.data.cells import fold, holds_any, joined_bytes
from gpusampler.data.distances import distance_in
from gpusampler.data.grids import CLOCK, Grid, HeaderScore

_PADDING = " \t\xa0\ufeff\x1a"
_TITLE_LINES = 4  # above the header, that may say who is below it
_GOES_ON = re.compile(r".*\b(page|seite|pagina|continued|cont)\b.*|[\W\d]*")  # also a band, under a sex
_VALUE = re.compile(r"[\d:.,/-]*\d")
_WORDS = re.compile(r"[^\W\d]{3}|[^\W\d] ?\d|\d ?[kK]")
_NO_TITLE = re.compile(r"\b(dnf|dns|ds?q)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Sections:
    """Row `i` stands under the lines `titles[codes[i]]`, the nearest last."""

    codes: np.ndarray
    titles: list[list[str]]

    def sexes(self) -> np.ndarray:
        """Positions in SEXES by row, and -1 where no title tells."""
        found, seen = [-1], set[str]()
        for lines in self.titles:
            named = [sex for sex in map(sex_in_title, lines) if sex >= 0]
            goes_on = all(line in seen or _GOES_ON.fullmatch(fold(line)) for line in lines)
            found.append(named[-1] if named else found[-1] if goes_on else -1)
            seen.update(lines)
        return np.array(found[1:], np.int8)[self.codes]

    def distances_km(self) -> np.ndarray:
        """By section. A distance holds until a title names another."""
        found = [np.nan]
        for lines in self.titles:
            found.append([found[-1], *filter(np.isfinite, map(distance_in, lines))][-1])
        return np.array(found[1:])


def split_sections(grid: Grid, score: HeaderScore) -> tuple[list[str], pa.Table, Sections]:
    """The names, the data rows and their titles. Tables with other columns are matched by their names."""
    names, cells = _whole_header(grid, score)
    sparse = _sparse_rows(cells, most=2 if len(names) > 3 else 1 if len(names) > 2 else 0)
    blank = [row for row, texts in sparse.items() if not texts]
    headers = _later_headers(cells, names, sparse, score)

    lines = [" ".join(filter(None, map(str.strip, row))) for row in grid.above]
    groups, starts = [list(filter(None, lines))[-_TITLE_LINES:]], [0]
    titles = _titles(cells, sparse, headers, groups[0])
    keep = np.ones(len(cells), bool)
    keep[[*blank, *headers, *titles]] = False
    kept_before = np.cumsum(keep, dtype=np.int32)
    for row, title in titles.items():
        if kept_before[row] == kept_before[-1]:  # a note at the foot
            break
        if kept_before[row] > starts[-1]:
            groups.append([])
            starts.append(int(kept_before[row]))
        groups[-1].append(title)
    codes = np.repeat(np.arange(len(starts), dtype=np.int32), np.diff(starts, append=keep.sum()))
    if any(list(map(fold, other)) != list(map(fold, _trimmed(names))) for other in headers.values()):
        names, cells = _matched_by_name(cells, {0: names} | headers)
    return names, cells if keep.all() else cells.filter(keep), Sections(codes, groups)


def unique_names(names: list[str]) -> list[str]:
    unique: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        free = name or f"column_{position}"
        while free in unique:
            free += f"_{position}"
        unique[free] = None
    return list(unique)


def _whole_header(grid: Grid, score: HeaderScore) -> tuple[list[str], pa.Table]:
    """A header may take two rows, as "Chip" and "Gun" do above "Time" and "Time"."""
    names, cells = [name.strip() for name in grid.header or ()], grid.cells
    if not names or not len(cells):
        return names, cells
    above, below = grid.above[-1] if grid.above else [], _rows_at(cells, [0])[0]
    for upper, lower, rest in ((names, below, cells.slice(1)), (above, names, cells)):
        stacked = [f"{top} {low}".strip() for top, low in zip_longest(upper, lower, fillvalue="")]
        is_names = sum(map(bool, upper)) > 1 and not any(map(_VALUE.fullmatch, [*upper, *lower]))
        if is_names and score(stacked) > score(names) > 0:
            return stacked, rest
    return names, cells


def _texts(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(cells, _PADDING).fill_null("")


def _is_filled(cells: pa.ChunkedArray) -> np.ndarray:
    if holds_any(cells, _PADDING.encode()) or not pc.min(pc.binary_length(cells)).as_py():
        return pc.not_equal(_texts(cells), "").to_numpy()
    return cells.is_valid().to_numpy()


def _rows_at(cells: pa.Table, rows: list[int]) -> list[list[str]]:
    columns = (
        [_texts(column).to_pylist() for column in cells.slice(0, max(rows) + 1).take(rows).columns]
        if rows
        else []
    )
    return [list(row) for row in zip(*columns, strict=True)]


def _trimmed(names: list[str]) -> list[str]:
    return names[: max((index + 1 for index, name in enumerate(names) if name), default=0)]


def _sparse_rows(cells: pa.Table, most: int) -> dict[int, list[str]]:
    """The texts of the rows that have at most so many. A column is read only in the rows still in doubt."""
    counts, rows = np.zeros(len(cells), np.int8), None
    for column in cells.columns:
        if rows is None:
            counts += _is_filled(column)
            rows = np.flatnonzero(counts <= most) if counts.max(initial=0) > most else None
        elif rows.size:
            counts[rows] += _is_filled(column.take(rows))
            rows = rows[counts[rows] <= most]
    rows = np.flatnonzero(counts <= most)
    found = _rows_at(cells, rows.tolist())
    return {row: list(filter(None, texts)) for row, texts in zip(rows.tolist(), found, strict=True)}


def _later_headers(
    cells: pa.Table, names: list[str], sparse: dict[int, list[str]], score: HeaderScore
) -> dict[int, list[str]]:
    """Looked for where the first name recurs, and after a title or a gap."""
    if not any(names):
        return {}
    first = next(index for index, name in enumerate(names) if name)
    column = cells.column(first)
    may_recur = names[first].encode() in joined_bytes(column)
    recurs = pc.equal(_texts(column), names[first]).to_numpy() if may_recur else ()
    after = {row + 1 for row in sparse if row + 1 < len(cells)} - sparse.keys()
    rows, points = sorted({*np.flatnonzero(recurs).tolist(), *after}), score(names)
    found = dict(zip(rows, map(_trimmed, _rows_at(cells, rows)), strict=True))
    return {
        row: texts
        for row, texts in found.items()
        if texts == _trimmed(names) or 2 * score(texts) > points > 0
    }


def _titles(
    cells: pa.Table, sparse: dict[int, list[str]], headers: dict[int, list[str]], above: list[str]
) -> dict[int, str]:
    """Short rows just above a header, and lone cells that are no runner's."""
    texts = {row: " ".join(found) for row, found in sparse.items() if not _NO_TITLE.search(" ".join(found))}
    titles, above_header = {}, set(headers)
    for row in reversed(texts):
        if row + 1 in above_header and not (len(sparse[row]) > 1 and CLOCK.search(texts[row])):
            above_header.add(row)
            titles[row] = texts[row]
    lone = {row: text for row, text in texts.items() if len(sparse[row]) == 1 and _WORDS.search(text)}
    titles |= _lone_titles(cells, lone, sparse.keys(), [*above, *titles.values()]) if lone else {}
    return {row: titles[row] for row in sorted(titles) if titles[row]}


def _lone_titles(
    cells: pa.Table, lone: dict[int, str], sparse: Collection[int], above: list[str]
) -> dict[int, str]:
    """Those that name a sex or a distance, and any other among such titles or in a column of places."""
    full = _rows_at(cells, [row for row in range(min(len(cells), 1000)) if row not in sparse])
    values = {cell for row in full for cell in row}
    lone = {row: text for row, text in lone.items() if text not in values}
    named = {row for row, text in lone.items() if sex_in_title(text) >= 0 or distance_in(text) > 0}
    is_sectioned = bool(named) or any(sex_in_title(text) >= 0 for text in above)
    by_place = 2 * sum(bool(_VALUE.fullmatch(row[0].rstrip(".")) or not row[0]) for row in full) > len(full)
    first = dict(zip(lone, _rows_at(cells.select([0]), list(lone)), strict=True))
    return {
        row: text
        for row, text in lone.items()
        if row in named or (first[row][0] and (by_place or is_sectioned))
    }


def _matched_by_name(cells: pa.Table, headers: dict[int, list[str]]) -> tuple[list[str], pa.Table]:
    """`headers` are by the row at which each takes over."""
    spelling: dict[str, str] = {}
    parts = []
    for start, end in pairwise([*headers, len(cells)]):
        names = (headers[start] + [""] * cells.num_columns)[: cells.num_columns]
        keys = unique_names(list(map(fold, names)))
        spelling = dict(zip(keys, names, strict=True)) | spelling
        parts.append(cells.slice(start, end - start).rename_columns(keys))
    joined = pa.concat_tables(parts, promote_options="default")
    return [spelling[key] for key in joined.column_names], joined
