"""Compiled Numba kernels on disk, each in a file whose name is a digest of all that went into it.

Numba's own cache fails without a writable folder, overlooks changes to functions and constants from other
files, and numbers its files through an index, so that simultaneous first runs can swap their machine code.
"""

import hashlib
import inspect
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from gpusampler.backends.cache_folders import cache_folders, is_writable


class KernelCache(NullCache):
    """A dispatcher's cache. A file that cannot be read or written costs a compilation, and nothing else."""

    def __init__(self, function: Callable[..., Any]) -> None:
        module = sys.modules[function.__module__]
        self._source_folder = Path(inspect.getfile(function)).parent
        self._name = f"{module.__name__}.{function.__name__}.{sys.implementation.cache_tag}"
        self._version = _digest(numba.__version__, _source_digest(module))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # machine code needs the runtime, and none of the compiler's tables
        name = self._file_name(sig, target_context.codegen())
        for folder in self._folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(target_context, *pickle.loads((folder / name).read_bytes()))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        folder = next(filter(is_writable, self._folders()), None)
        if folder is None or cres.library.has_dynamic_globals:  # addresses, which hold only in this process
            return
        draft = folder / f"{uuid.uuid4().hex}.draft"
        with suppress(OSError):
            try:
                draft.write_bytes(dumps(cres._reduce()))
                draft.replace(folder / self._file_name(sig, cres.codegen))
            finally:
                draft.unlink(missing_ok=True)
            if folder.parent == self._source_folder:  # other folders may serve other installs too
                for file in folder.glob(f"{self._name}.*.kernel"):
                    if self._version not in file.name:
                        file.unlink()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """`magic_tuple` has the processor's name and features."""
        return f"{self._name}.{self._version}.{_digest(signature, codegen.magic_tuple())}.kernel"

    def _folders(self) -> Iterator[Path]:
        if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
            return cache_folders(Path(chosen, "gpusampler"))
        return cache_folders(self._source_folder / "__pycache__", Path(user_cache_dir("gpusampler", False)))


@cache
def _source_digest(module: ModuleType) -> str:
    """Of a module's text, its imported constants, and the same of each module whose code it may inline."""
    package, modules, parts = module.__name__.partition(".")[0], [module], []
    for each in modules:
        parts.append(Path(inspect.getfile(each)).read_bytes())
        for name, value in vars(each).items():
            if isinstance(value, int | float | tuple | np.number | np.ndarray):
                with suppress(ValueError):  # a ragged tuple
                    if (constant := np.asarray(value)).dtype != object:
                        parts.append(name.encode() + constant.tobytes())
            elif type(value).__module__.startswith("numba.") or inspect.ismodule(value):
                home = inspect.getmodule(getattr(value, "__wrapped__", value))
                if home and home.__name__.startswith(f"{package}.") and home not in modules:
                    modules.append(home)
    return _digest(*parts)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
