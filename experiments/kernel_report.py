"""What can be known of the CUDA back end without a GPU. Prints Markdown tables; none is a GPU timing.

    python experiments/kernel_report.py kernels
    python experiments/kernel_report.py host [--finish FILE...] [--splits FILE...] [--profile]

`kernels` compiles each kernel with NVRTC and reads its machine code with nvdisasm. `host` runs iterations of
one batch. Each kernel call goes through the CUDA launch code to a device that does nothing, and the CPU's
kernel supplies the result off the clock. The ceiling is the iteration's time on one CPU core over the host's
time: the most that any GPU could gain.

The inner loop is in instructions for each exponential. That is one runner-cluster pair in the sweep and the
likelihood; the Dirichlet kernel takes five exponentials for four pairs. An H100's scheduler can issue 8
instructions in the time of one exponential, so a shorter loop is limited by the exponentials. Occupancy is
the most that registers, static shared memory and the limit of 32 blocks allow.
"""

import argparse
import cProfile
import importlib.metadata
import pstats
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from gpu_workloads import Iterations, add_data_options, around
from threadpoolctl import threadpool_limits

from gpusampler.backends.cpu import dirichlet as cpu_dirichlet
from gpusampler.backends.cpu import shifted as cpu_shifted
from gpusampler.backends.cpu.multivariate import CpuMultivariate
from gpusampler.backends.cuda import dirichlet, multivariate, shifted
from gpusampler.backends.cuda.device import CudaBackend
from gpusampler.backends.cuda.labelled import CudaLabelled
from gpusampler.backends.cuda.source import load_source
from gpusampler.backends.cuda.workspace import WARP, round_up
from gpusampler.backends.select import CpuBackend

# One multiprocessor of an H100.
REGISTERS_A_QUARTER, REGISTER_UNIT, MOST_WARPS, MOST_BLOCKS = 16_384, 256, 64, 32
H100_SHARED_BYTES, RESERVED_BYTES = 227 * 1024, 1024  # the most for a block, and what each block adds

TWINS = [
    (shifted.CudaShifted, cpu_shifted.CpuShifted, ("sweep", "likelihood", "trajectory")),
    (dirichlet.CudaDirichlet, cpu_dirichlet.CpuDirichlet, ("sweep", "impute")),
    (multivariate.CudaMultivariate, CpuMultivariate, ("sweep",)),
]

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?(\S+)(.*);")
LABEL = re.compile(r"^(\.L_\w+):")
FUNCTION = re.compile(r"^\.text\.(\w+):", re.MULTILINE)


def print_table(rows: Iterable[dict[str, object]]) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)


def disassemble(cubin: bytes) -> dict[str, str]:
    tool = shutil.which("nvdisasm") or next(
        file.locate()
        for file in importlib.metadata.files("nvidia-cuda-nvdisasm") or ()
        if file.stem == "nvdisasm"
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernels.cubin")).write_bytes(cubin)
        text = subprocess.run([tool, "-c", path], capture_output=True, text=True, check=True).stdout
    parts = FUNCTION.split(text)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def innermost_loops(listing: str) -> tuple[list[str], list[list[str]]]:
    """The opcodes of a function, and those between each backward branch and its target that hold no other."""
    opcodes, labels, loops, last_branch = [], {}, [], -1
    for line in listing.splitlines():
        if label := LABEL.match(line):
            labels[label[1]] = len(opcodes)
        elif instruction := INSTRUCTION.match(line):
            opcodes.append(instruction[1])
            target = re.search(r"\.L_\w+", instruction[2])
            if instruction[1].startswith("BRA") and target and target[0] in labels:
                if labels[target[0]] > last_branch:
                    loops.append(opcodes[labels[target[0]] :])
                last_branch = len(opcodes) - 1
    return opcodes, loops


def occupancy(registers: int, shared_bytes: int, one_warp: bool) -> float:
    """The most that a launch can reach. Dynamic shared memory, for many clusters, may lower it."""
    warps = 4 * (REGISTERS_A_QUARTER // round_up(WARP * registers, REGISTER_UNIT))
    blocks = min(MOST_BLOCKS, (H100_SHARED_BYTES + RESERVED_BYTES) // (shared_bytes + RESERVED_BYTES))
    return min(warps, blocks if one_warp else MOST_WARPS) / MOST_WARPS


def kernel_rows(architecture: str, pattern: str = "") -> Iterator[dict[str, object]]:
    from emulator import nvrtc

    for file, defines in nvrtc.variants():
        if not re.search(pattern, file):
            continue
        cubin, kernels = nvrtc.compile_kernels(file, defines, architecture)
        listings = disassemble(cubin)
        for name, used in kernels.items():
            opcodes, loops = innermost_loops(listings[name])
            # A loop over clusters takes one exponential for each runner-cluster pair.
            scoring = max(loops, key=lambda loop: loop.count("MUFU.EX2"), default=[])
            pairs = scoring.count("MUFU.EX2")
            loads = sum(opcode.startswith(("LDS", "LDG")) for opcode in scoring)
            one_warp = re.search(rf"__launch_bounds__\(WARP\b.*\n{name}\(", load_source(file, defines))
            yield {
                "kernel": f"{file}: {name}",
                "variant": " ".join(f"{key}={value}" for key, value in defines.items()),
                "registers": used.registers,
                "spilled bytes": used.spilled_bytes,
                "static shared bytes": used.shared_bytes,
                "occupancy": f"{occupancy(used.registers, used.shared_bytes, bool(one_warp)):.0%}",
                "instructions": len(opcodes) - opcodes.count("NOP"),
                "inner loop": f"{len(scoring) / pairs:.1f}" if pairs else "",
                "of which loads": f"{loads / pairs:.2f}" if pairs else "",
            }


class IdleMemory:
    """Device memory that costs the host nothing."""

    def __init__(self, *arguments: object) -> None: ...
    def memset_async(self, *arguments: object) -> None: ...
    def copy_from_host_async(self, *arguments: object) -> None: ...
    def copy_to_host_async(self, *arguments: object) -> None: ...

    def __add__(self, offset: int) -> "IdleMemory":
        return self


class IdleKernel:
    shared_size_bytes = max_dynamic_shared_size_bytes = 0

    def __init__(self, *arguments: object, **options: object) -> None: ...
    def __call__(self, *arguments: object, **options: object) -> None: ...


def idle_backend() -> CudaBackend:
    from emulator import stand_in

    pooled = cache(bytearray)
    memory = {"alloc": IdleMemory, "alloc_pinned_memory": lambda size: pooled(1 << size.bit_length())}
    cuda = SimpleNamespace(**vars(stand_in.cuda) | memory)
    backend = CudaBackend(SimpleNamespace(cuda=cuda, RawKernel=IdleKernel))
    backend.max_shared_bytes = H100_SHARED_BYTES
    return backend


class HostClock:
    """Gives each CUDA launcher a CPU twin, and adds up the time in launchers and in twins."""

    def __init__(self, stack: ExitStack) -> None:
        self.launching = self.in_twins = 0.0
        self.profile: cProfile.Profile | None = None
        for launcher, twin, methods in TWINS:
            stack.enter_context(around(launcher, "__init__", partial(self._pair, twin)))
            for method in methods:
                stack.enter_context(around(launcher, method, self._call))
        for method in ("look_up", "deal"):
            stack.enter_context(around(CudaLabelled, method, self._call))

    @staticmethod
    def _pair(
        twin: Callable[..., Any], original: Callable[..., None], launcher: Any, *arguments: Any
    ) -> None:
        original(launcher, *arguments)
        launcher.twin = twin(arguments[-1])
        if hasattr(launcher, "labelled"):
            launcher.labelled.twin = launcher.twin.labelled

    def _call(self, original: Callable[..., Any], launcher: Any, *arguments: Any, **options: Any) -> Any:
        began = time.thread_time()
        with np.errstate(all="ignore"):
            original(launcher, *arguments, **options)
        launched = time.thread_time()
        if self.profile:
            self.profile.disable()
        result = getattr(launcher.twin, original.__name__)(*arguments, **options)
        if self.profile:
            self.profile.enable()
        self.launching += launched - began
        self.in_twins += time.thread_time() - launched
        return result


def host_row(model: str, options: argparse.Namespace) -> dict[str, object]:
    backend = idle_backend()
    with ExitStack() as stack, threadpool_limits(1):
        clock = HostClock(stack)
        batch = Iterations(model, options, CpuBackend(), backend, options.warm_seconds)
        batch.advance()  # fills the caches
        before, timings = asdict(backend.counters), []
        clock.profile = cProfile.Profile(time.thread_time) if options.profile else None
        with clock.profile or nullcontext():
            for _ in range(options.iterations):
                began, clock.launching, clock.in_twins = time.thread_time(), 0.0, 0.0
                batch.advance()
                timings.append((time.thread_time() - began - clock.in_twins, clock.launching, clock.in_twins))
    if clock.profile:
        pstats.Stats(clock.profile).strip_dirs().sort_stats("tottime").print_stats(16)
    host, launching, kernels = 1000 * np.median(timings, axis=0)
    each = {
        name: (count - before[name]) / options.iterations for name, count in asdict(backend.counters).items()
    }
    return {
        "model": model,
        "runners": f"{batch.runners:,}",
        "chains": len(batch.chains),
        "occupied clusters": round(batch.state["clusters"].mean()),
        "launches": round(each["launches"]),
        "uploads": f"{each['uploads']:.0f} ({each['bytes_up'] / 1e6:.2f} MB)",
        "downloads": f"{each['downloads']:.0f} ({each['bytes_down'] / 1e6:.2f} MB)",
        "host ms": f"{host:.1f}",
        "of which launch code": f"{launching:.1f}",
        "CPU ms": f"{host - launching + kernels:.0f}",
        "ceiling": f"{(host - launching + kernels) / host:.1f}",
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["kernels", "host"])
    parser.add_argument("--architecture", default="sm_90")
    add_data_options(parser)
    parser.add_argument("--models", nargs="+", default=["addp", "h-addp", "fair", "pacing", "forecast"])
    parser.add_argument("--warm-seconds", type=float, default=20, help="the most for each model's warm-up")
    parser.add_argument("--iterations", type=int, default=3)
    parser.add_argument("--profile", action="store_true", help="list the host's costliest functions")
    options = parser.parse_args(arguments)
    if options.part == "kernels":
        print_table(kernel_rows(options.architecture))
    else:
        print_table(host_row(model, options) for model in options.models)


if __name__ == "__main__":
    main()
