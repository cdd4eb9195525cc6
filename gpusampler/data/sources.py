"""From what the user typed to a list of distinct files and frames."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gpusampler.errors import InputError

Source = str | os.PathLike[str] | pd.DataFrame


def expand_sources(sources: Source | Sequence[Source]) -> list[Path | pd.DataFrame]:
    """Expand `~` and patterns, which Windows shells leave alone. A file's real name wins over a pattern."""
    found: list[Path | pd.DataFrame] = []
    for source in [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else sources:
        if isinstance(source, pd.DataFrame):
            found.append(source)
            continue
        name = os.path.expanduser(source)
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        if not matches:
            raise InputError(f"{name}: no such file")
        found += map(Path, matches)
    if not found:
        raise InputError("no file was given")
    return found
