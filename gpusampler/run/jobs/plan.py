"""From a job file to a list of fits, each with a name that does not depend on the others."""

import glob
import itertools
import re
import tomllib
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

from gpusampler.core.checks import whole_number
from gpusampler.core.errors import InputError
from gpusampler.core.limits import check_limit
from gpusampler.core.spelling import command_line
from gpusampler.data.axes import with_axes
from gpusampler.run.request import Request, thread_count, time_limit

MAX_JOBS = 100_000  # a grid that multiplies out to more is a slip

_TABLES = ("priors", "options", "columns")
_REQUEST_KEYS = tuple(field.name for field in fields(Request))
_RUN_KEYS = ("draws", "max_time", "threads")  # these can change without making another fit
_KEYS = ("files", *_REQUEST_KEYS, "columns", *_RUN_KEYS)
_LONGEST_NAME = 120  # bytes: well within a file name's 255, with the affixes of its draft and lock

Keys = dict[str, Any]  # flat, with such names as "priors.alpha_rate"


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    keys: Keys
    trace: Path
    files: list[str]
    request: Request
    columns: dict[str, str]
    draws: int | None
    max_time: float | None
    threads: int | None


@command_line(flags=False)  # the keys of a job file are those of Python
def read_jobs(source: str | PathLike[str] | Mapping[str, Any]) -> list[Job]:
    """The jobs of a TOML file, whose paths are relative to it, or of a mapping with the same content."""
    if isinstance(source, Mapping):
        return _plan(source, Path.cwd())
    path = Path(source).expanduser().absolute()
    try:
        return _plan(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{source} is not TOML in UTF-8: {error}") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _plan(content: Mapping[str, Any], base: Path) -> list[Job]:
    shared = dict(content)
    folder = base / Path(_text("output", shared.pop("output", "fits"))).expanduser()
    entries = shared.pop("job", [{}])
    if not (entries and isinstance(entries, list) and all(isinstance(x, Mapping) for x in entries)):
        raise InputError("each job is a table under a [[job]] heading, with double brackets")
    jobs: dict[str, Job] = {}
    for name, keys in itertools.chain.from_iterable(_expand(shared, dict(entry)) for entry in entries):
        if name.casefold() in jobs:
            raise InputError(f"two jobs would be written to {name}.h5: remove one, or give each a `name`")
        try:
            jobs[name.casefold()] = _job(name, keys, base, folder)
        except InputError as error:
            raise InputError(f"job {name}: {error}") from error
        check_limit(len(jobs), MAX_JOBS, "jobs")
    return list(jobs.values())


def _expand(shared: Mapping[str, Any], entry: dict[str, Any]) -> Iterator[tuple[str, Keys]]:
    """One [[job]] times the grids. What it sets itself replaces a shared value or axis."""
    given = entry.pop("name", None)
    (shared_keys, shared_axes), (own_keys, own_axes) = _keys_and_axes(shared), _keys_and_axes(entry)
    axes = {key: values for key, values in shared_axes.items() if key not in own_keys} | own_axes
    naming = {key: x for key, x in own_keys.items() if key not in _RUN_KEYS and key not in axes}
    stem = _labels(naming) if given is None else [_text("name", given)]
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        yield _file_name([*stem, *_labels(point)]), shared_keys | own_keys | point


def _keys_and_axes(table: Mapping[str, Any]) -> tuple[Keys, Keys]:
    keys = dict(table)
    grid = keys.pop("grid", {})
    if not isinstance(grid, Mapping):
        raise InputError("grid is a table of lists, under a [grid] heading")
    axes = _flatten(grid)
    for key, values in axes.items():
        if not (isinstance(values, list | tuple | range) and values):
            raise InputError(f"{key} in a grid takes a list of values, not {values!r}")
    return _flatten(keys), axes


def _flatten(table: Mapping[str, Any]) -> Keys:
    flat: Keys = {}
    for key, value in table.items():
        if key in _TABLES:
            if not isinstance(value, Mapping):
                raise InputError(f"{key} is a table, such as {key}.NAME = VALUE, not {value!r}")
            flat |= {f"{key}.{name}": x for name, x in value.items()}
        elif key in _KEYS:
            flat[key] = value
        elif key in ("output", "name"):
            raise InputError("`output` belongs at the top of the file, and `name` in a [[job]]")
        else:
            raise InputError(f"unknown key {key!r}: choose from output, grid, job, {', '.join(_KEYS)}")
    return flat


def _labels(keys: Keys) -> list[str]:
    """Such as ["nyc-2010", "addp", "seed-1"]."""
    rest = dict(keys)
    files = [re.sub(r"(\.[A-Za-z]+)+$", "", name) for name in _files(rest.pop("files", []))]
    model = [str(rest.pop("model"))] if "model" in rest else []
    return [*files, *model, *(f"{key.split('.', 1)[-1]}-{rest[key]}" for key in sorted(rest))]


def _file_name(labels: list[str]) -> str:
    name = "_".join(re.sub(r"[^\w.+-]+", "-", label).strip("-.") for label in labels) or "fit"
    if len(encoded := name.encode()) <= _LONGEST_NAME:
        return name
    return f"{encoded[: _LONGEST_NAME - 9].decode(errors='ignore')}_{zlib.crc32(encoded):08x}"


def _job(name: str, keys: Keys, base: Path, folder: Path) -> Job:
    tables: Keys = {
        table: {key.split(".", 1)[1]: x for key, x in keys.items() if key.startswith(f"{table}.")}
        for table in _TABLES
    }
    columns = {field: str(column) for field, column in with_axes(tables.pop("columns")).items()}
    request = Request(**{key: keys[key] for key in _REQUEST_KEYS if key in keys}, **tables)
    request.settings("cpu")  # refuses bad values before any job starts
    if not (files := _files(keys.get("files", []))):
        raise InputError("it has no `files`")
    return Job(
        name=name,
        keys=keys,
        trace=folder / f"{name}.h5",
        files=[_anchored(Path(file).expanduser(), base) for file in files],
        request=request,
        columns=columns,
        draws=whole_number("draws", keys.get("draws"), 1),
        max_time=time_limit(keys.get("max_time")),
        threads=thread_count(keys.get("threads")),
    )


def _anchored(file: Path, base: Path) -> str:
    """Brackets in the job file's own folder are not part of a pattern."""
    return str(base / file if (base / file).exists() else glob.escape(str(base)) / file)


def _files(value: Any) -> list[str]:
    return [_text("files", name) for name in (value if isinstance(value, list | tuple) else [value])]


def _text(key: str, value: Any) -> str:
    if not (isinstance(value, str | PathLike) and str(value)):
        raise InputError(f"{key} takes text in quotes, not {value!r}")
    return str(value)
