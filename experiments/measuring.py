"""What the benchmarks share: timing a call or a command, the arithmetic limit, and a fit's worst figures."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

import gpusampler
from gpusampler.backends.cpu.simd import LANES, exp2, lane_numbers, total

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCH = """import resource, subprocess, sys
done = subprocess.run([sys.executable, "-m", "gpusampler", *sys.argv[1:]], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(done.returncode, used.ru_maxrss, used.ru_utime + used.ru_stime)"""


def measure(*arguments: str | os.PathLike[str] | int, checkout: Path | None = None) -> dict[str, float]:
    """A command in a process of its own, so that start-up, reading and writing count. Needs Linux.

    It runs in `checkout`, if one is given, and so with that folder's package.
    """
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCH, *map(str, arguments)], capture_output=True, text=True, cwd=checkout
    )
    status, peak_kib, cpu_s = map(float, done.stdout.split())
    if status not in (0, 3):
        sys.exit(done.stderr)
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "CPU seconds": round(cpu_s, 1),
        "peak MiB": round(peak_kib / 1024),
    }


def best_seconds(
    call: Callable[[], object], repeats: int, clock: Callable[[], float] = time.process_time
) -> float:
    call()
    seconds = []
    for _ in range(repeats):
        began = clock()
        call()
        seconds.append(clock() - began)
    return min(seconds)


@numba.njit
def arithmetic(pairs: int, multiply_adds: int, factor: float) -> float:
    """The limit of an assignment kernel: each pair's multiply-adds and exponential, on registers alone.

    Eight independent chains of operations keep the processor's pipes full.
    """
    start = running = lane_numbers() * factor
    for _ in range(pairs // (8 * LANES)):
        start = start - factor
        a, b, c, d, e, f, g, h = (
            start,
            start + 1,
            start + 2,
            start + 3,
            start + 4,
            start + 5,
            start + 6,
            start + 7,
        )
        for _ in range(multiply_adds):
            a, b, c, d = a * factor + start, b * factor + start, c * factor + start, d * factor + start
            e, f, g, h = e * factor + start, f * factor + start, g * factor + start, h * factor + start
        running += ((exp2(a) + exp2(b)) + (exp2(c) + exp2(d))) + ((exp2(e) + exp2(f)) + (exp2(g) + exp2(h)))
    return total(running)


def worst_figures(fit: Any) -> dict[str, Any]:
    table = gpusampler.summary(fit)
    judged = table[table["role"] == "judged"]
    return {
        "converged": bool(table.attrs["converged"]),
        "draws": table.attrs["draws"],
        "R-hat": round(judged["r_hat"].max(), 3),
        "ESS": round(judged["ess_bulk"].min()),
    }
