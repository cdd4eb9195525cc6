"""What can be known of the CUDA back end without a GPU. Prints Markdown tables; none is a GPU timing.

    python experiments/kernel_report.py kernels
    python experiments/kernel_report.py host [--finish FILE...] [--splits FILE...] [--gps FILE...]

`kernels` compiles each kernel with NVRTC and reads its machine code with nvdisasm. `host` runs iterations of
one batch twice: on the CPU, and through the CUDA launch code to a device that does nothing, where each wait
is answered with what the CPU found. The ceiling is the iteration's time on one CPU core over the host's time:
the most that any GPU could gain.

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
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from copy import deepcopy
from dataclasses import asdict
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from gpu_workloads import Iterations, add_data_options, around, data_for, print_table
from threadpoolctl import threadpool_limits

from gpusampler.backends.cpu.counts import draw_tables
from gpusampler.backends.cpu.dirichlet import CpuDirichlet
from gpusampler.backends.cpu.labelled import CpuLabelled
from gpusampler.backends.cpu.multivariate import CpuMultivariate
from gpusampler.backends.cpu.shifted_chains import CpuChains
from gpusampler.backends.cpu.shifted_summaries import CpuSummariser
from gpusampler.backends.cuda.device import CudaBackend
from gpusampler.backends.cuda.dirichlet import CudaDirichlet
from gpusampler.backends.cuda.labelled import CudaLabelled
from gpusampler.backends.cuda.multivariate import CudaMultivariate
from gpusampler.backends.cuda.shifted_chains import CudaChains
from gpusampler.backends.cuda.shifted_summaries import CudaSummariser
from gpusampler.backends.cuda.source import load_source
from gpusampler.backends.cuda.workspace import WARP, round_up
from gpusampler.backends.select import CpuBackend
from gpusampler.backends.shifted_chains import Conjugates

# One multiprocessor of an H100.
REGISTERS_A_QUARTER, REGISTER_UNIT, MOST_WARPS, MOST_BLOCKS = 16_384, 256, 64, 32
H100_SHARED_BYTES, RESERVED_BYTES = 227 * 1024, 1024  # the most for a block, and what each block adds

# The methods that wait for the device.
TWINS = [
    (CudaChains, CpuChains, ("conjugates", "fetch", "curvature")),
    (CudaSummariser, CpuSummariser, ("__call__",)),
    (CudaDirichlet, CpuDirichlet, ("sweep", "impute")),
    (CudaMultivariate, CpuMultivariate, ("sweep",)),
    (CudaLabelled, CpuLabelled, ("look_up", "deal")),
]

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?(\S+)(.*);")
LABEL = re.compile(r"^(\.L_\w+):")
FUNCTION = re.compile(r"^\.text\.(\w+):", re.MULTILINE)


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


class Answers:
    """Keeps what the CPU's twins return, and gives it to the CUDA launchers' callers in the same order."""

    def __init__(self, stack: ExitStack) -> None:
        self.kept: deque[Any] = deque()
        self.keeping_seconds = 0.0
        for launcher, twin, methods in TWINS:
            for method in methods:
                stack.enter_context(around(twin, method, self._keep))
                stack.enter_context(around(launcher, method, self._give))

    def _keep(self, original: Callable[..., Any], twin: Any, *arguments: Any, **options: Any) -> Any:
        answer = original(twin, *arguments, **options)
        began = time.thread_time()
        self.kept.append(kept := deepcopy(answer))
        if isinstance(kept, Conjugates) and kept.counts.shape[1] > 1:  # a GPU also draws an HDP's tables
            shapes = arguments[0].alpha[:, None] * np.exp(arguments[0].log_top)
            tables = draw_tables(kept.counts.astype(np.int64), shapes, np.random.default_rng(0))
            self.kept[-1] = kept._replace(tables=tables)
        self.keeping_seconds += time.thread_time() - began
        return answer

    def _give(self, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            original(*arguments, **options)
        return self.kept.popleft()


def host_row(model: str, options: argparse.Namespace) -> dict[str, object]:
    backend, cpu = idle_backend(), CpuBackend()
    profile = cProfile.Profile(time.thread_time) if options.profile else None
    with ExitStack() as stack, threadpool_limits(1):
        batch = Iterations(model, data_for(model, options), options.chains, cpu, cpu, options.warm_seconds)
        answers, launching, timings = Answers(stack), batch.model.sampler(backend), []
        for number in range(1 + options.iterations):
            if number == 1:  # the first fills the caches
                before, timings = asdict(backend.counters), []
            began, answers.keeping_seconds = time.thread_time(), 0.0
            state = batch.next_state(batch.sampler)
            answered = time.thread_time()
            with profile if profile and number else nullcontext():
                batch.next_state(launching)
            timings.append((answered - began - answers.keeping_seconds, time.thread_time() - answered))
            batch.state, batch.iteration = state, batch.iteration + 1
    if profile:
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(16)
    on_cpu, host = 1000 * np.mean(timings, axis=0)
    each = {
        name: (count - before[name]) / options.iterations for name, count in asdict(backend.counters).items()
    }
    return {
        "model": model,
        "runners": f"{batch.runners:,}",
        "chains": len(batch.chains),
        "occupied clusters": round(batch.state["clusters"].mean()),
        "launches": round(each["launches"]),
        "waits": f"{each['waits']:.3g}",
        "MB up": f"{each['bytes_up'] / 1e6:.2f}",
        "MB down": f"{each['bytes_down'] / 1e6:.2f}",
        "host ms": f"{host:.1f}",
        "CPU ms": f"{on_cpu:.0f}",
        "ceiling": f"{on_cpu / host:.1f}",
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
    parser.add_argument("--iterations", type=int, default=4)
    parser.add_argument("--profile", action="store_true", help="list the host's costliest functions")
    options = parser.parse_args(arguments)
    if options.part == "kernels":
        print_table(kernel_rows(options.architecture))
    else:
        print_table(host_row(model, options) for model in options.models)


if __name__ == "__main__":
    main()
