"""The SHA-256 of each input, by which a fit names its data and knows them again."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gpusampler.data.sources import Source, expand_sources


def checksums(sources: Source | Sequence[Source]) -> list[dict[str, str | None]]:
    """`name` and `sha256` for each file or frame. A pipe has no checksum, as it can be read only once."""
    return [
        {"name": item.name, "sha256": _of_file(item)}
        if isinstance(item, Path)
        else {"name": "DataFrame", "sha256": _of_frame(item)}
        for item in expand_sources(sources)
    ]


def _of_file(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _of_frame(frame: pd.DataFrame) -> str:
    """Of the columns' names and values, in order. The index plays no part."""
    digest = hashlib.sha256()
    for name, column in frame.items():
        cells = column.astype(str) if column.dtype == object else column  # which may hold lists
        digest.update(f"{name}\0".encode(errors="replace"))
        digest.update(pd.util.hash_pandas_object(cells, index=False).to_numpy("<u8").tobytes())
    return digest.hexdigest()
