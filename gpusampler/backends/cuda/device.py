"""The CUDA back end: the one place that calls CuPy.

    backend = backend.with_own_stream()                                   # once for each batch of chains
    times, weights = backend.upload(times, weights)                       # one copy
    counts, sums = backend.zeros((chains, np.int32), ((chains, 8), np.float64))
    kernel = backend.kernel("file", "function", DIMENSIONS=3)             # compiled once
    kernel((blocks, chains), 256, times, weights, len(times), counts, sums, shared_bytes=4096)
    counts, sums = backend.download(counts, sums)                         # one copy; waits

A back end's work runs in the order of the calls, from any thread, and its arrays are for it alone.
Only `download` waits, and it releases the GIL, so one batch's host work overlaps another's kernels.
"""

import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from gpusampler.backends.cache_folders import cache_folders, is_writable
from gpusampler.backends.cuda.source import COMPILER_OPTIONS, Parameter, load_source, signatures
from gpusampler.core.errors import SamplingError
from gpusampler.core.spelling import option

Shape = int | tuple[int, ...]
Layout = tuple[Shape, type | np.dtype]
Method = TypeVar("Method", bound=Callable[..., Any])

_ALIGNMENT = 128  # a cache line, which also suits every vector type
_BYTES_A_PROCESS = 4 << 30  # generous room for a context and its batches


@dataclass(eq=False, slots=True)
class DeviceArray:
    """A C-ordered array on the device. Only kernels compute with it; it is freed with its last reference."""

    memory: Any  # the allocation, which arrays made in one call share
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    nbytes: int
    pointer: Any  # memory + offset

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("a device array does not mix with NumPy: download it first")


@dataclass
class Counters:
    """Totals since the back end was made."""

    launches: int = 0  # of kernels or graphs
    waits: int = 0
    uploads: int = 0
    downloads: int = 0
    bytes_up: int = 0
    bytes_down: int = 0


class Kernel:
    """A compiled kernel. Numbers are converted to the declared types, and arrays must already have them."""

    def __init__(self, backend: "CudaBackend", name: str, function: Any, parameters: Sequence[Parameter]):
        self.name = name
        self._backend = backend
        self._function = function
        self._parameters = parameters
        self._converters = [_converter(name, parameter) for parameter in parameters]
        self._shared_granted = function.max_dynamic_shared_size_bytes
        self.max_shared_bytes: int = backend.max_shared_bytes - function.shared_size_bytes

    def __call__(self, grid: Shape, block: Shape, *arguments: Any, shared_bytes: int = 0) -> None:
        """Queue a launch. None is a null pointer, and a grid of no blocks does nothing."""
        if len(arguments) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments, not {len(arguments)}")
        if shared_bytes > self.max_shared_bytes:
            raise SamplingError(
                f"{self.name} needs {shared_bytes:,} bytes of shared memory and this GPU has "
                f"{self.max_shared_bytes:,}: use {option('device', 'cpu')}"
            )
        converted = tuple(map(operator.call, self._converters, arguments))
        grid = _as_tuple(grid)
        if 0 in grid:  # CuPy would launch one block
            return
        with self._backend.queue:
            if shared_bytes > self._shared_granted:
                self._function.max_dynamic_shared_size_bytes = self._shared_granted = self.max_shared_bytes
            self._function(grid, _as_tuple(block), converted, shared_mem=int(shared_bytes))
        self._backend.counters.launches += 1


def _converter(kernel: str, parameter: Parameter) -> Callable[[Any], Any]:
    dtype, number = parameter.dtype, parameter.dtype.type

    def pointer(value: Any) -> Any:
        if type(value) is DeviceArray and value.dtype == dtype:
            return value.pointer
        if value is not None:
            given = f"{type(value).__name__} of {getattr(value, 'dtype', 'no dtype')}"
            raise TypeError(f"{kernel}: {parameter.name} needs a DeviceArray of {dtype}, not {given}")

    if parameter.is_pointer:
        return pointer
    if dtype.kind in "iu":  # a kernel's sizes seldom change, and looking one up is faster than converting it
        return lru_cache(16, typed=True)(lambda value: number(operator.index(value)))
    return number


class Explained:
    """A context that turns CuPy's failures into one line of advice."""

    def __init__(self, cuda: Any, description: str) -> None:
        self._cuda, self._description = cuda, description

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        cuda, otherwise = self._cuda, f"use {option('device', 'cpu')}"
        failures = cuda.memory.OutOfMemoryError, cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError
        if isinstance(error, failures):
            cause = str(error).rstrip(".")
            # The pool, the runtime and the driver all use these words.
            advice = "use fewer chains, stop other jobs on it, or " * ("out of memory" in cause.lower())
            raise SamplingError(
                f"the GPU, {self._description}, failed ({cause}): {advice}{otherwise}"
            ) from error
        if isinstance(error, cuda.compiler.CompileException):
            log = str(error).strip().splitlines()
            cause = next((line for line in log if "error" in line), log[0] if log else "no reason given")
            raise SamplingError(
                f"a kernel does not compile for {self._description} ({cause}): "
                f"check the CUDA extra against the driver, or {otherwise}"
            ) from error


class Queue:
    """A context in which a device and a stream of its own are current, for one thread at a time. It nests."""

    def __init__(self, cuda: Any, number: int, explained: Explained) -> None:
        self._device, self._explained = cuda.Device(number), explained
        self._lock, self._depth = threading.RLock(), 0
        with explained, self._device:
            self.stream = cuda.Stream(non_blocking=True)

    def __enter__(self) -> None:
        self._lock.acquire()
        if not self._depth:
            try:
                self._device.__enter__()
                self.stream.__enter__()
            except BaseException as error:
                self._lock.release()
                self._explained.__exit__(None, error, None)
                raise
        self._depth += 1

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                self.stream.__exit__(None, None, None)
                self._device.__exit__(None, None, None)
        finally:
            self._lock.release()
        if error is not None:
            self._explained.__exit__(kind, error, traceback)


class CudaBackend:
    """A CUDA device, by default the current one. `cupy` replaces the library, for tests without a GPU."""

    name = "cuda"

    def __init__(self, cupy: Any = None, number: int | None = None) -> None:
        self._stand_in = cupy
        self._cupy = cupy = cupy or import_cupy()
        self._device = cupy.cuda.Device(number)
        self.counters = Counters()
        properties = cupy.cuda.runtime.getDeviceProperties(self._device.id)
        self.description = describe(properties)
        self.most_processes: int = max(1, properties["totalGlobalMem"] // _BYTES_A_PROCESS)
        self.max_shared_bytes: int = properties["sharedMemPerBlockOptin"]
        self._explained = Explained(cupy.cuda, self.description)
        self._open_stream()

    def __reduce__(self) -> tuple[object, ...]:
        """Another process opens the same device afresh."""
        return type(self), (self._stand_in, self._device.id)

    def with_own_stream(self) -> "CudaBackend":
        """The same device and counters, with a queue whose kernels can run beside those of the others."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._open_stream()
        return other

    def _open_stream(self) -> None:
        self.queue = Queue(self._cupy.cuda, self._device.id, self._explained)
        self._stream = self.queue.stream
        self._kernels: dict[tuple[object, ...], Kernel] = {}
        self._staged: list[Any] = []  # pinned buffers that queued uploads still read

    def kernel(self, file: str, function: str, **defines: int) -> Kernel:
        """`function` of kernels/`file`.cu. CuPy keeps compiled modules, in memory and on disk."""
        key = (file, function, *defines.items())
        if key not in self._kernels:
            source = load_source(file, defines)
            with self.queue:
                compiled = self._cupy.RawKernel(source, function, options=COMPILER_OPTIONS)
                self._kernels.setdefault(key, Kernel(self, function, compiled, signatures(source)[function]))
        return self._kernels[key]

    def empty(self, *layouts: Layout) -> tuple[DeviceArray, ...]:
        """Uninitialised arrays, one for each (shape, dtype), in one allocation."""
        placed, size = _placed(layouts)
        with self.queue:
            memory = self._cupy.cuda.alloc(size or 1)
        return tuple([DeviceArray(memory, *place, memory + place[0]) for place in placed])

    def zeros(self, *layouts: Layout) -> tuple[DeviceArray, ...]:
        """As `empty`, filled with zeros."""
        arrays = self.empty(*layouts)
        with self.queue:
            arrays[0].memory.memset_async(0, _end(arrays), self._stream)
        return arrays

    def upload(self, *arrays: np.ndarray) -> tuple[DeviceArray, ...]:
        """Copy arrays to the device in one transfer. They may be changed as soon as this returns."""
        targets = self.empty(*((array.shape, array.dtype) for array in arrays))
        size = _end(targets)
        with self.queue:
            pinned = self._pinned(size)
            for array, target in zip(arrays, targets, strict=True):
                np.ndarray(target.shape, target.dtype, pinned, target.offset)[...] = array
            targets[0].memory.copy_from_host_async(pinned.ctypes.data, size, self._stream)
            self._staged.append(pinned)
            self.counters.uploads += 1
            self.counters.bytes_up += size
        return targets

    def download(self, *arrays: DeviceArray) -> tuple[np.ndarray, ...]:
        """Wait for the work queued so far, and copy arrays back: one transfer for each allocation."""
        groups: dict[int, list[DeviceArray]] = {}
        for array in arrays:
            groups.setdefault(id(array.memory), []).append(array)
        views: dict[DeviceArray, np.ndarray] = {}
        with self.queue:
            for group in groups.values():
                start = min(array.offset for array in group)
                size = _end(group) - start
                pinned = self._pinned(size)
                (group[0].memory + start).copy_to_host_async(pinned.ctypes.data, size, self._stream)
                views |= {a: np.ndarray(a.shape, a.dtype, pinned, a.offset - start) for a in group}
                self.counters.downloads += 1
                self.counters.bytes_down += size
            # Any other wait would spin on a core that another batch's host work needs.
            finished = self._stream.record(self._cupy.cuda.Event(block=True, disable_timing=True))
            staged, self._staged = self._staged, []
            self.counters.waits += 1
        with self._explained:
            finished.synchronize()
        del staged  # only now may the pool hand these buffers out again
        return tuple(views[array] for array in arrays)

    def graph(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Record what `launches` launches, and give a function that queues it all again at the cost of one.

        It may not allocate, copy or compile, and its arrays must outlive the graph.
        """
        with self.queue:
            self._stream.begin_capture()
            try:
                launches()
            finally:
                graph = self._stream.end_capture()

        def replay() -> None:
            with self.queue:
                graph.launch(self._stream)
            self.counters.launches += 1

        return replay

    def probe(self) -> None:
        """Compile and run a kernel, and raise unless it gives Philox's published test vector."""
        counters, words = self.upload(np.zeros((1, 4), np.uint32), np.zeros((1, 4), np.uint32))
        self.kernel("probe", "random_words")(1, 32, 0, counters, 1, words, None)
        if self.download(words)[0].tolist() != [[0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]]:
            raise SamplingError("the GPU gave a wrong answer")

    def _pinned(self, size: int) -> np.ndarray:
        return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(max(size, 1)), np.uint8, size)


def queued(method: Method) -> Method:
    """For a launcher's method: enters the queue of its `_backend` once for all the calls that it makes."""

    @wraps(method)
    def entering(launcher: Any, *arguments: Any, **options: Any) -> Any:
        with launcher._backend.queue:
            return method(launcher, *arguments, **options)

    return cast(Method, entering)


def describe(properties: dict[str, Any]) -> str:
    return f"{properties['name'].decode()} ({properties['totalGlobalMem'] / 2**30:.0f} GB)"


def import_cupy() -> Any:
    """CuPy cannot be imported, or compile, without a folder for its kernels. Its own is in the home."""
    if "cupy" not in sys.modules and find_spec("cupy") and "CUPY_CACHE_DIR" not in os.environ:
        usual = Path(os.path.expanduser("~/.cupy/kernel_cache"))
        if (folder := next(filter(is_writable, cache_folders(usual)), usual)) != usual:
            os.environ["CUPY_CACHE_DIR"] = str(folder)
    return import_module("cupy")


@lru_cache(1024)
def _placed(layouts: tuple[Layout, ...]) -> tuple[list[tuple[int, tuple[int, ...], np.dtype, int]], int]:
    """Each array's offset, shape, dtype and bytes, and the bytes of all."""
    placed, size = [], 0
    for shape, dtype in layouts:
        shape, dtype = _as_tuple(shape), np.dtype(dtype)
        nbytes = math.prod(shape) * dtype.itemsize
        placed.append((size, shape, dtype, nbytes))
        size += -(-nbytes // _ALIGNMENT) * _ALIGNMENT
    return placed, size


@lru_cache(1024)
def _as_tuple(shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)


def _end(arrays: Sequence[DeviceArray]) -> int:
    return max([array.offset + array.nbytes for array in arrays])
