"""What the benchmarks share: timing a call or a whole command, and a fit's worst figures."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import gpusampler

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCH = """import resource, subprocess, sys
done = subprocess.run([sys.executable, "-m", "gpusampler", *sys.argv[1:]], stdout=subprocess.DEVNULL)
print(done.returncode, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure(*arguments: str | os.PathLike[str] | int) -> dict[str, float]:
    """A command in a process of its own, so that start-up, reading and writing count. Needs Linux."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCH, *map(str, arguments)], capture_output=True, text=True
    )
    status, peak_kib = map(int, done.stdout.split())
    if status not in (0, 3):
        sys.exit(done.stderr)
    return {"seconds": round(time.perf_counter() - start, 1), "peak MiB": round(peak_kib / 1024)}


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


def worst_figures(fit: Any) -> dict[str, Any]:
    table = gpusampler.summary(fit)
    judged = table[table["role"] == "judged"]
    return {
        "converged": bool(table.attrs["converged"]),
        "draws": table.attrs["draws"],
        "R-hat": round(judged["r_hat"].max(), 3),
        "ESS": round(judged["ess_bulk"].min()),
    }
