"""The part of CuPy that the back end calls, on host memory.

It is stricter than a device: fresh memory holds NaN, a write just outside an allocation is an error, so is
its use on a second stream, and arguments must have exactly the types that the host compiler sees.
"""

import ctypes
import itertools
import math
import re
import threading
import time
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

from emulator.build import build, name_lines

GUARD = 1024
POISON = 0xFF
PROPERTIES = {
    "name": b"emulated GPU",
    "totalGlobalMem": 2**30,  # too little for a second process
    "sharedMemPerBlockOptin": 64 * 1024,  # the least of any GPU that CUDA 12 and 13 share
}
DEFAULT_SHARED = 48 * 1024

_running = threading.Lock()  # a library holds one launch's state
_launches = {}
_current = threading.local()


class KernelFault(RuntimeError):
    """What would be undefined behaviour, or a refused launch, on a device."""


class OutOfMemoryError(MemoryError):
    pass


class CUDAError(RuntimeError):
    pass


class CompileException(Exception):
    pass


class MemoryPointer:
    def __init__(self, guarded, stream, offset=0):
        self.guarded, self.stream, self.offset = guarded, stream, offset
        self.ptr = guarded.ctypes.data + GUARD + offset
        self.extent = (self.ptr - offset, len(guarded) - 2 * GUARD)

    def __add__(self, offset):
        return MemoryPointer(self.guarded, self.stream, self.offset + offset)

    def span(self, size):
        if self.stream is not _current.streams[-1]:
            raise KernelFault("memory is used on a stream other than its own")
        assert self.offset + size <= self.extent[1], "a copy past the allocation"
        return self.ptr

    def memset_async(self, value, size, stream=None):
        ctypes.memset(self.span(size), value, size)

    def copy_from_host_async(self, mem, size, stream=None):
        ctypes.memmove(self.span(size), mem, size)

    def copy_to_host_async(self, mem, size, stream=None):
        ctypes.memmove(mem, self.span(size), size)

    def guards_intact(self):
        return self.guarded[:GUARD].tobytes() == self.guarded[-GUARD:].tobytes() == bytes([POISON]) * GUARD


def alloc(size):
    if size > PROPERTIES["totalGlobalMem"]:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
    raw = np.full(size + 2 * GUARD + 256, POISON, np.uint8)
    start = -raw.ctypes.data % 256
    return MemoryPointer(raw[start : start + size + 2 * GUARD], _current.streams[-1])


class Device(nullcontext):
    id, pci_bus_id = 0, "0000:01:00.0"


def device_properties(number):
    return PROPERTIES


def elapsed_milliseconds(start, end):
    return 1000 * (end.seconds - start.seconds)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.block = block

    def record(self):
        self.seconds = time.perf_counter()

    def synchronize(self):
        pass


class Stream:
    captured = None

    def __init__(self, non_blocking=False):
        pass

    def begin_capture(self):
        self.captured = []

    def end_capture(self):
        launches, self.captured = self.captured, None
        return SimpleNamespace(launch=lambda stream: [launch() for launch in launches])

    def __enter__(self):
        vars(_current).setdefault("streams", []).append(self)

    def __exit__(self, *error):
        _current.streams.pop()

    def record(self, event=None):
        return event or Event()


class RawKernel:
    _check_races = False

    def __init__(self, code, name, options=()):
        code.encode("ascii")  # CuPy writes it in the locale's encoding
        self._library = library = build(code, self._check_races)
        self.name = name
        describe, self._launch = library[f"describe_{name}"], library[f"launch_{name}"]
        describe.restype = self._launch.restype = ctypes.c_char_p
        self._launch.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool, ctypes.c_void_p]
        with _running:
            self._types = re.findall("..", describe().decode())
            self.shared_size_bytes = library.static_shared_bytes()
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED - self.shared_size_bytes
        self._count = _launches.setdefault(name, itertools.count())

    def __call__(self, grid, block, args, *, shared_mem=0):
        launch = partial(self._run, grid, block, args, shared_mem)
        streams = getattr(_current, "streams", None)
        if streams and streams[-1].captured is not None:
            streams[-1].captured.append(launch)
        else:
            launch()

    def _run(self, grid, block, args, shared_mem):
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        if math.prod(block) > 1024 or max(grid[1:]) > 65535 or min(grid + block) < 1:
            raise KernelFault(f"{self.name}: invalid grid {grid} or block {block}")
        if shared_mem > self.max_dynamic_shared_size_bytes:
            raise KernelFault(f"{self.name}: {shared_mem} bytes of shared memory were not granted")
        values = [_by_value(argument) for argument in args]
        if (given := [kind for kind, _ in values]) != self._types:
            raise TypeError(f"{self.name} takes {self._types}, not {given}")
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for _, value in values))
        with _running:
            if self._check_races:
                spans = {argument.extent for argument in args if isinstance(argument, MemoryPointer)}
                self._library.watch_allocations(np.array(list(spans), np.uint64).ctypes, len(spans))
            reverse = next(self._count) % 2
            error = self._launch((ctypes.c_uint * 6)(*grid, *block), shared_mem, reverse, addresses)
        if error:
            raise KernelFault(f"{self.name}: {name_lines(error.decode(), self._library)}")
        for position, argument in enumerate(args):
            if isinstance(argument, MemoryPointer) and not argument.guards_intact():
                raise KernelFault(f"{self.name}: a write outside the allocation of argument {position}")


class CheckedKernel(RawKernel):
    _check_races = True


def _by_value(argument):
    if argument is None or isinstance(argument, MemoryPointer):
        return "p8", np.array(0 if argument is None else argument.span(0), np.uint64)
    value = np.array(argument)
    return f"{value.dtype.kind}{value.itemsize}", value


cuda = SimpleNamespace(
    Device=Device,
    Event=Event,
    Stream=Stream,
    get_elapsed_time=elapsed_milliseconds,
    compiler=SimpleNamespace(CompileException=CompileException),
    driver=SimpleNamespace(CUDADriverError=CUDAError),
    alloc=alloc,
    alloc_pinned_memory=bytearray,
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(getDeviceProperties=device_properties, CUDARuntimeError=CUDAError),
)
