"""Checks and times the CUDA back end on a real GPU, in under 8 minutes and with no network.

    python experiments/gpu_check.py [-o gpu_check.json] [--finish FILE...] [--splits FILE...]

Run it from a checkout with the `test` extra installed. It runs the `gpu` tests, alone and under compute-
sanitizer; runs NumPyro if it is installed; times every kernel of the three likelihoods at 64 chains; and runs
whole fits on both back ends. The JSON file is rewritten after each part. The status is 1 if a test, the
sanitizer or a part failed; a missed speed target is only reported.
"""

import argparse
import importlib.util
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import psutil
from gpu_workloads import ROOT, Iterations, add_data_options, around, data_for
from threadpoolctl import threadpool_limits

import gpusampler
from gpusampler.backends.cpu.threads import available_threads
from gpusampler.backends.cuda import device, shifted
from gpusampler.backends.cuda.shifted_points import SCALARS
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.mcmc.convergence import MAX_R_HAT

Figures = dict[str, Any]

TOTAL_SECONDS = 440  # no part is given time beyond this, which leaves the last one room to end
LONG_RUN_DRAWS, LONG_RUN_BATCHES = 400, 8
REPEATS = 3  # of the timed sweep
FEWEST_DRAWS = 4  # that have an ESS
USES_BACKEND = re.compile(r"def \w+\([^)]*\b(cuda_)?backend\b")
PEER = Path(__file__).with_name("numpyro_addp.py")


class Timeline:
    """A back end whose every launch, of a kernel or a graph, lies between two CUDA events."""

    def __init__(self, cupy: Any) -> None:
        self._cuda, self._recording = cupy.cuda, False
        self.launches: list[tuple[str, Any, Any]] = []
        timeline = self

        class TimedKernel(cupy.RawKernel):
            def __call__(self, *arguments: Any, **options: Any) -> None:
                timeline._time(self.name, partial(super().__call__, *arguments, **options))

        class TimedBackend(device.CudaBackend):
            def graph(self, launches: Callable[[], None]) -> Callable[[], None]:
                timeline._recording = True
                replay, timeline._recording = super().graph(launches), False

                def timed() -> None:
                    with self.queue:
                        timeline._time("wide trajectory", replay)

                return timed

        self.backend = TimedBackend(SimpleNamespace(cuda=cupy.cuda, RawKernel=TimedKernel))

    def _time(self, name: str, launch: Callable[[], None]) -> None:
        if self._recording:
            return launch()
        start, end = self._cuda.Event(), self._cuda.Event()
        start.record()
        launch()
        end.record()
        self.launches.append((name, start, end))

    def take(self) -> pd.DataFrame:
        """The launches since the last call, with their lengths."""
        launches, self.launches = self.launches, []
        for _, _, end in launches:
            end.synchronize()
        rows = [(name, self._cuda.get_elapsed_time(start, end) / 1e3) for name, start, end in launches]
        return pd.DataFrame(rows, columns=["kernel", "seconds"])


@contextmanager
def watching(gpu: str) -> Iterator[list[float]]:
    """On leaving, gives the driver's samples of the share of time in which any process's kernel ran."""
    shares: list[float] = []
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "-lms", "100"]
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(["nvidia-smi", "-i", gpu, *query], stdout=log) as monitor:
            try:
                yield shares
            finally:
                monitor.terminate()
        log.seek(0)
        shares += [int(word) / 100 for word in log.read().split() if word.isdigit()]  # MIG gives [N/A]


def run(command: list[Any], seconds: float) -> Figures:
    with tempfile.TemporaryFile("w+", errors="replace") as log:  # a pipe would wait for orphans
        with psutil.Popen(command, cwd=ROOT, stdout=log, stderr=log) as child:
            try:
                status = "failed" if child.wait(max(seconds, 0)) else "passed"
            except psutil.TimeoutExpired:
                status = "out of time"
                for process in [*child.children(recursive=True), child]:  # an orphan would keep the GPU
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
        log.seek(0)
        return {"status": status, "output": log.read()[-4000:].splitlines()}


def run_tests(options: argparse.Namespace, seconds: float) -> Figures:
    """One run at a time. The plain one takes what it needs, and the sanitizer's share the rest."""
    deadline = time.monotonic() + seconds
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider"]
    # Files without a back end's fixture are not even collected, so their libraries need not be installed.
    files = [x for x in sorted(ROOT.glob("tests/**/test_*.py")) if USES_BACKEND.search(x.read_text("utf-8"))]
    pytest += ["-m", "gpu", "--require-gpu", *files, *["--collect-only"] * options.dry_run]
    commands = {"gpu tests": pytest}
    results: Figures = {}
    for tool in ("memcheck", "racecheck"):
        if sanitizer := shutil.which("compute-sanitizer"):
            # One test asks for too much memory on purpose, which is an API error.
            checked = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            commands[tool] = [*checked, *pytest, "-k", "twin or kernel"]
        else:
            results[tool] = {"status": "skipped", "reason": "compute-sanitizer is not on the path"}
    for number, (name, command) in enumerate(commands.items()):
        sharers = len(commands) - number if number else 1
        results[name] = run(command, (deadline - time.monotonic()) / sharers)
    return results


def time_iterations(
    model: str, opened: Callable[[], Timeline], options: argparse.Namespace, seconds: float
) -> Figures:
    """Each kernel's time in one batch, and the rate of a sweep of `options.chains` chains."""
    timeline, sweeps = opened(), []

    def remember(original: Callable[..., Any], *arguments: Any) -> Any:
        sweeps.append((original, *arguments))
        return original(*arguments)

    seconds *= not options.dry_run
    deadline = time.monotonic() + seconds
    with threadpool_limits(1):
        batch = Iterations(
            model, data_for(model, options), options.chains, timeline.backend, timeline.backend, seconds / 2
        )
        sweeper = shifted.CudaShifted if model in FINISH_MODELS else type(batch.sampler.likelihood)
        with around(sweeper, "sweep", remember):
            batch.advance()  # also compiles whatever is left
        timeline.take()
        began, iterations = time.perf_counter(), 0
        while iterations == 0 or (iterations < 50 and time.monotonic() < deadline):
            batch.advance()
            iterations += 1
        wall, launches = time.perf_counter() - began, timeline.take()
        clusters = repeat_sweep(*sweeps[-1])
    return {
        "runners": batch.runners,
        "chains": len(batch.chains),
        "warm-up iterations": batch.warmed,
        "iteration_ms": 1e3 * wall / iterations,
        "busy_share": launches["seconds"].sum() / wall,
        "kernels": {
            name: {"launches an iteration": len(own) / iterations, "mean_ms": 1e3 * own.mean()}
            for name, own in launches.groupby("kernel")["seconds"]
        },
        "chains in a sweep": options.chains,
        "clusters in a sweep": clusters / options.chains,
        "pairs_per_second": REPEATS * batch.runners * clusters / timeline.take()["seconds"].sum(),
    }


def repeat_sweep(sweep: Callable[..., Any], owner: Any, *arguments: Any) -> int:
    """Run a recorded sweep again, and give the clusters of all its chains."""
    if isinstance(owner, shifted.CudaShifted):
        rows, _, _, slots = arguments[1]
        clusters = int(np.isfinite(owner._backend.download(rows)[0][:, SCALARS : SCALARS + slots]).sum())
    else:
        clusters = len(arguments[0].parameters)
    for _ in range(REPEATS):
        sweep(owner, *arguments)
    return clusters


def time_fit(model: str, gpu: str, options: argparse.Namespace, seconds: float, **given: Any) -> Figures:
    """From reading the data to the last check. A short fit comes first, to compile what this one needs."""
    if options.dry_run:
        given |= {"chains": 2, "warmup": 0, "draws": FEWEST_DRAWS}
    start = partial(gpusampler.fit, data_for(model, options), model=model, max_time=seconds)
    if model in FINISH_MODELS and not options.dry_run:  # the others' code is that of their iterations
        start(device=given["device"], chains=2, warmup=10, draws=10)
    watched = given["device"] == "cuda" and shutil.which("nvidia-smi")
    with watching(gpu) if watched else nullcontext([]) as busy:
        fit = start(**given)
    figures = {name: np.asarray(fit.attrs[name]).item() for name in ("chains", "draws", "seconds", "status")}
    figures["converged"] = bool(fit.attrs["converged"])
    if figures["draws"] >= FEWEST_DRAWS:
        table = gpusampler.summary(fit)
        judged = table[table["role"] == "judged"]
        figures["r_hat"] = judged["r_hat"].max()
        figures["ess_per_second"] = judged["ess_bulk"].min() / figures["seconds"]
        figures["means"] = table["mean"].filter(["sigma_min", "log_likelihood"]).to_dict()
    return figures | ({"busy_share": float(np.mean(busy))} if busy else {})


def time_numpyro(options: argparse.Namespace, seconds: float) -> Figures:
    if not importlib.util.find_spec("numpyro"):
        return {"status": "skipped", "reason": "NumPyro is not installed"}
    with tempfile.TemporaryDirectory() as folder:
        data, out = data_for("addp", options), Path(folder, "peer.json")
        files = (
            [Path(folder, "results.csv")]
            if isinstance(data, pd.DataFrame)
            else [Path(x).resolve() for x in data]
        )
        if isinstance(data, pd.DataFrame):
            data.to_csv(files[0], index=False)
        ran = run([sys.executable, PEER, *files, "--seconds", str(0.6 * seconds), "--json", out], seconds)
        return json.loads(out.read_text()) if ran["status"] == "passed" else ran


def parts(cupy: Any, options: argparse.Namespace) -> Iterator[tuple[str, float, Callable[..., Figures]]]:
    """Each part's name, its most seconds, and the function that takes them.

    A GPU may admit one process at a time, so this one opens it only when its children have ended.
    """
    yield "tests", 120, partial(run_tests, options)
    yield "numpyro", 90, partial(time_numpyro, options)
    timeline = cache(partial(Timeline, cupy))
    for model, seconds in [("addp", 8), ("fair", 8), ("pacing", 20), ("forecast", 20)]:
        yield f"{model} iterations", seconds, partial(time_iterations, model, timeline, options)
    many = {"chains_per_launch": options.chains, "draws": LONG_RUN_DRAWS}
    many["chains"] = LONG_RUN_BATCHES * options.chains
    for name, seconds, given in [
        ("addp on cuda", 15, {"device": "cuda"}),
        ("addp on cuda, many chains", 30, {"device": "cuda"} | many),
        ("addp on cpu", 30, {"device": "cpu", "threads": 2}),
        ("fair on cuda", 25, {"device": "cuda"}),
        ("pacing on cuda", 40, {"device": "cuda"}),
        ("forecast on cuda", 15, {"device": "cuda"}),
    ]:
        yield (
            name,
            seconds,
            partial(time_fit, name.split()[0], cupy.cuda.Device().pci_bus_id, options, **given),
        )


def targets(measured: Figures) -> Figures:
    """The aims for an H100. A figure is None where its part gave none, or its chains had not mixed."""
    found = defaultdict(dict, measured)

    def figure(part: str, name: str) -> float:
        return found[part].get(name, np.nan)

    def converged_in(part: str) -> float:
        return figure(part, "seconds") if found[part].get("converged") else np.nan

    def mixed_rate(part: str) -> float:
        return figure(part, "ess_per_second") if figure(part, "r_hat") <= MAX_R_HAT else np.nan

    rate = mixed_rate("addp on cuda, many chains")
    peer = figure("numpyro", "ess_per_second") if found["numpyro"].get("platform") == "gpu" else np.nan
    aims = [
        ("shifted Gaussian pairs a second", figure("addp iterations", "pairs_per_second"), "at least", 1e12),
        ("Dirichlet pairs a second", figure("pacing iterations", "pairs_per_second"), "at least", 5e11),
        ("seconds for addp to converge", converged_in("addp on cuda"), "at most", 3),
        ("seconds for pacing to converge", converged_in("pacing on cuda"), "at most", 20),
        ("ESS/s over that of two cores", rate / mixed_rate("addp on cpu"), "at least", 50),
        ("ESS/s over that of NumPyro", rate / peer, "at least", 100),
        ("busy share", figure("addp on cuda, many chains", "busy_share"), "at least", 0.7),
    ]
    return {
        name: {
            "measured": None if np.isnan(value) else float(value),
            side: aim,
            "met": bool(value >= aim if side == "at least" else value <= aim),
        }
        for name, value, side, aim in aims
    }


def statuses(figures: Figures) -> Iterator[str]:
    for name, value in figures.items():
        if name == "status":
            yield value
        elif isinstance(value, dict):
            yield from statuses(value)


def main(arguments: list[str] | None = None) -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu_check.json"))
    add_data_options(parser)
    parser.set_defaults(chains=64)
    parser.add_argument("--dry-run", action="store_true", help="take only a few steps of each part")
    options = parser.parse_args(arguments)
    try:
        cupy = device.import_cupy()
        gpu = device.describe(cupy.cuda.runtime.getDeviceProperties(0))  # which makes no context
    except Exception as error:
        parser.error(f"no usable GPU ({type(error).__name__}: {error})")

    measured: Figures = {}
    report = {
        "gpu": gpu,
        "host": f"{platform.platform()}, {available_threads()} cores, Python {platform.python_version()}",
        "data": {"finish": options.finish or "simulated", "splits": options.splits or "simulated"},
        "parts": measured,
    }
    for name, seconds, measure in parts(cupy, options):
        began = time.monotonic()
        try:
            left = deadline - began
            measured[name] = measure(min(seconds, left)) if left > 5 else {"status": "out of time"}
        except Exception:
            measured[name] = {"status": "failed", "output": traceback.format_exc().splitlines()}
        report["targets"] = targets(measured)
        options.output.write_text(json.dumps(report, indent=1), encoding="utf-8")
        print(
            f"{name}: {', '.join(statuses(measured[name])) or 'done'} ({time.monotonic() - began:.0f} s)",
            flush=True,
        )
    for name, target in report["targets"].items():
        print(f"{name}: {target}")
    tested = measured["tests"].get("gpu tests", {}).get("status") == "passed"
    return int("failed" in statuses(measured) or not tested)


if __name__ == "__main__":
    sys.exit(main())
