"""Where compiled kernels may be kept, when the install or the home is read-only."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cache_folders(*usual: Path) -> Iterator[Path]:
    """The `usual` folders, and then one of this user's among the temporary files. None need be writable."""
    yield from usual
    with suppress(OSError):
        user = os.getuid() if hasattr(os, "getuid") else 0  # Windows has temporary files for each user
        folder = Path(tempfile.gettempdir(), f"gpusampler-{user}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        # What the folder holds is run, so nobody else may have made it, or be able to write to it.
        if os.name == "nt" or (status.st_uid == user and stat.filemode(status.st_mode) == "drwx------"):
            yield folder


def is_writable(folder: Path) -> bool:
    """Makes the folder if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
