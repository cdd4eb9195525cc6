"""From what the user typed to a list of files and frames."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from gpusampler.core.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def expand_sources(sources: Source | Sequence[Source]) -> list[Path | pd.DataFrame]:
    """Expand `~` and patterns, which Windows shells leave alone. A file's real name wins over a pattern."""
    found: list[Path | pd.DataFrame] = []
    for source in [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else sources:
        if isinstance(source, pd.DataFrame):
            found.append(source)
            continue
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"expected a file's name or a DataFrame, not {type(source).__name__}")
        name = os.path.expanduser(source)
        matches = [name] if os.path.exists(name) else _matching_files(name)
        if not matches:
            raise InputError(f"{name}: no such file")
        found += map(Path, matches)
    if not found:
        raise InputError("no file was given")
    return found


def refuse_repeats(sources: Sequence[Path | pd.DataFrame]) -> None:
    """The same file under any spelling or link would count each runner twice."""
    seen: set[object] = set()
    for source in sources:
        identity: object = id(source)
        if isinstance(source, Path):
            status = source.stat()
            identity = (status.st_dev, status.st_ino) if status.st_ino else source.resolve()
        if identity in seen:
            raise InputError(f"{source if isinstance(source, Path) else 'a DataFrame'} is given twice")
        seen.add(identity)


def _matching_files(pattern: str) -> list[str]:
    return sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
