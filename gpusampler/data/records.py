"""The lists of records in a JSON file, as rows of text. Nested names are joined, as in person.age."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpusampler.core.errors import InputError
from gpusampler.data.checkpoints import checkpoint_km
from gpusampler.data.grids import HeaderScore, Rows

# What an enclosing object may say of all its runners. Its "time" or "date" may be that of the download.
_SHARED = re.compile(
    r"(race|event|course)([._]?(name|date|year|distance))?|distance|year|sex|gender|category"
)
_HEADER_KEYS = ("columns", "headers", "header", "fields")
_SAMPLE = 20


@dataclass(frozen=True)
class _List:
    name: str
    title: str
    records: list[Any]
    shared: dict[str, str]
    points: int


def json_tables(text: str, score: HeaderScore) -> dict[str, Rows]:
    """By the name of their list. Lists with one name or one header are one table, with titles between."""
    try:
        lists = list(_lists(_parse(text), "", "", {}, score))
    except RecursionError:
        raise InputError("this JSON is nested too deeply to be a table") from None
    if not lists:
        raise InputError("this JSON holds no list of runners")
    tables: dict[str, Rows] = {}
    name_of: dict[frozenset[str], str] = {}
    for found in lists:
        rows = found.records
        if isinstance(rows[0], dict):
            records = [found.shared | _flat(record) for record in rows if isinstance(record, dict)]
            header = list(dict.fromkeys(key for record in records for key in record))
            rows = [header, *([record.get(key, "") for key in header] for record in records)]
        else:
            rows = [list(map(_cell, row)) for row in rows if isinstance(row, list)]
        name = name_of.setdefault(frozenset(rows[0]), found.name or "1")
        tables.setdefault(name, []).extend([[found.title], *rows] if found.title and found.points else rows)
    return tables


def _parse(text: str) -> Any:
    """One document, or one on each line. Numbers stay as they were written."""
    decoder, documents, end = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), [], 0
    try:
        while start := re.compile(r"\S").search(text, end):
            document, end = decoder.raw_decode(text, start.start())
            documents.append(document)
    except json.JSONDecodeError as error:
        raise InputError(f"this JSON is damaged or cut off at line {error.lineno}: {error.msg}") from None
    return documents[0] if len(documents) == 1 else documents


def _lists(node: Any, name: str, title: str, shared: dict[str, str], score: HeaderScore) -> Iterator[_List]:
    """Runners hold lists of splits, and races hold lists of runners: the better header tells which."""
    records = _as_records(node, score) if isinstance(node, dict) else node
    if isinstance(records, list) and records and isinstance(records[0], list):
        if any(isinstance(cell, dict) for cell in records[0]):  # pages of records
            yield from _lists([item for page in records for item in page], name, title, shared, score)
        else:
            yield _List(name, title, records, shared, score(list(map(_cell, records[0]))))
    elif isinstance(records, list) and records and isinstance(records[0], dict):
        some = [record for record in records[:_SAMPLE] if isinstance(record, dict)]
        points = score(list({key for record in some for key in _flat(record)}))
        inner = [found.points for record in some for found in _within(record, title, shared, score)]
        if max(inner, default=0) <= points:
            yield _List(name, title, records, shared, points)
        else:
            for record in records:
                yield from _within(record, title, shared, score)
    else:
        yield from _within(node, title, shared, score)


def _within(node: Any, title: str, shared: dict[str, str], score: HeaderScore) -> Iterator[_List]:
    if isinstance(node, dict):
        own = _flat(node)
        shared = shared | {key: value for key, value in own.items() if _SHARED.fullmatch(key.lower())}
        title = f"{title} {own.get('name') or own.get('title') or ''}"
        for key, value in node.items():
            yield from _lists(value, key, f"{title} {key}".strip(), shared, score)


def _as_records(node: dict[str, Any], score: HeaderScore) -> list[Any] | None:
    """The other shapes in which pandas and R write a table."""
    values = list(node.values())
    names = next((node[key] for key in _HEADER_KEYS if isinstance(node.get(key), list)), None)
    grids = [value for value in values if isinstance(value, list) and value and isinstance(value[0], list)]
    if names and len(grids) == 1 and grids[0] is not names:
        return [
            [(name.get("title") or name.get("name")) if isinstance(name, dict) else name for name in names],
            *grids[0],
        ]
    if len(values) > 1 and all(isinstance(value, list | dict) for value in values):
        columns = [list(value.values()) if isinstance(value, dict) else value for value in values]
        plain = not any(isinstance(cell, list | dict) for column in columns for cell in column[:1])
        if plain and score(list(node)) and len(set(map(len, columns))) == 1:
            return [list(node), *map(list, zip(*columns, strict=True))]
        if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
            return values if score(list(_flat(values[0]))) else None
    return None


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """A list is kept only where its items are named for checkpoints."""
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            cells[prefix + key] = _cell(value)
        elif "split" in key.lower():
            for split in filter(lambda item: isinstance(item, dict), value):
                mat = next((label for label in map(_cell, split.values()) if _is_mat(label)), None)
                cells |= _flat(split, f"{mat}.") if mat else {}
    return cells


def _is_mat(label: str) -> bool:
    return ":" not in label and not label.isdecimal() and checkpoint_km(label) is not None


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # half of an escaped emoji is no text
    return "" if value is None else json.dumps(value)
