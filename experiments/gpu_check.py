"""Checks and times the CUDA back end on a real GPU, in under 400 seconds and with no network.

    python experiments/gpu_check.py [-o OUT.json] [--finish FILE...] [--races FILE...] [--splits FILE...]

Run it from a checkout with the `test` extra installed. It runs the `gpu` tests, alone and under compute-
sanitizer; runs NumPyro if it is installed; times every kernel of the three likelihoods at 64 chains; and runs
whole fits on both back ends. The JSON file is rewritten after each part, and Markdown tables are printed at
the end. The status is 1 if a test, the sanitizer or a part failed; a missed aim is only reported.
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
from gpu_workloads import ROOT, Iterations, add_data_options, around, data_for, print_table
from threadpoolctl import threadpool_limits

import gpusampler
from gpusampler.backends.cpu.threads import available_threads
from gpusampler.backends.cuda import device, shifted
from gpusampler.backends.cuda.shifted_points import SCALARS
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.mcmc.convergence import MAX_R_HAT
from gpusampler.trace.records import RELIABLE

Figures = dict[str, Any]

TOTAL_SECONDS = 380  # no part is given time beyond this, which leaves the last one room to end
LONG_RUN_DRAWS, LONG_RUN_BATCHES = 400, 4
REPEATS = 3  # of the timed sweep
FEWEST_DRAWS = 4  # that have an ESS
USES_BACKEND = re.compile(r"def \w+\([^)]*\b(cuda_)?backend\b")
PEER = Path(__file__).with_name("numpyro_addp.py")
SANITIZED = "twin or kernel or every_call"
# Model, size of the data, and the most seconds on the GPU and on two CPU threads. The aims' come first.
FITS = [
    ("addp", "", 10, 10),
    ("fair", "", 10, 15),
    ("fair", "all races", 20, 0),
    ("cluster-shifts", "", 30, 0),
    ("pacing", "", 20, 0),
    ("forecast", "", 20, 0),
    ("h-addp", "", 10, 0),
    ("gaussian-hdp", "", 20, 0),
    *((model, "one race", 10, 10) for model in ("addp", "fair", "pacing", "forecast")),
]

Summaries = dict[str, pd.DataFrame]  # of each fit's judged quantities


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
    workers = available_threads() // 2 if options.share_gpu and importlib.util.find_spec("xdist") else 0
    commands = {"gpu tests": pytest + ["-n", str(workers)] * (workers > 1)}
    results: Figures = {}
    for tool in ("memcheck", "racecheck"):
        if sanitizer := shutil.which("compute-sanitizer"):
            # One test asks for too much memory on purpose, which is an API error.
            checked = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            commands[tool] = [*checked, *pytest, "-k", SANITIZED]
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


def time_fit(
    name: str, gpu: str, summaries: Summaries, options: argparse.Namespace, seconds: float, **given: Any
) -> Figures:
    """From reading the data to the last check. A short fit comes first, to compile what this one needs."""
    data = data_for(given["model"], options, given.pop("size"))
    start = partial(gpusampler.fit, data)
    if options.dry_run:
        given |= {"chains": 2, "warmup": 0, "draws": FEWEST_DRAWS}
    else:
        start(model=given["model"], device=given["device"], chains=2, warmup=10, draws=2)
    watched = given["device"] == "cuda" and shutil.which("nvidia-smi")
    with watching(gpu) if watched else nullcontext([]) as busy:
        fit = start(max_time=seconds, **given)
    figures = {key: np.asarray(fit.attrs[key]).item() for key in ("chains", "draws", "seconds", "status")}
    figures["converged"] = bool(fit.attrs["converged"])
    if figures["draws"] >= FEWEST_DRAWS:
        table = gpusampler.summary(fit)
        summaries[name] = judged = table[table["role"] == "judged"]
        figures["r_hat"] = judged["r_hat"].max()
        figures["ess_per_second"] = judged["ess_bulk"].min() / figures["seconds"]
        figures["means"] = table["mean"].filter(["sigma_min", "log_likelihood"]).to_dict()
    return figures | ({"busy_share": float(np.mean(busy))} if busy else {})


def compare_posteriors(summaries: Summaries, seconds: float) -> Figures:
    """How far the two devices' means lie apart, over all judged quantities of each converged pair of fits."""
    found = {}
    for name, own in summaries.items():
        other = summaries.get(name.replace("on cuda", "on cpu"))
        if (
            name.endswith("on cuda")
            and other is not None
            and max(x["r_hat"].max() for x in (own, other)) < 1.1
        ):
            gaps = (own["mean"] - other["mean"]).abs()
            scores = gaps / np.sqrt(sum(x["sd"] ** 2 / x["ess_bulk"] for x in (own, other)))
            found[name.removesuffix(" on cuda")] = {
                "quantities": int(scores.count()),
                "root mean square, in standard errors": float(np.sqrt((scores**2).mean())),
                "largest, in standard errors": float(scores.max()),
                "largest, in posterior sd": float((gaps / other["sd"]).max()),
            }
    return found


def time_start(options: argparse.Namespace, seconds: float) -> Figures:
    """What a fresh process spends on importing CuPy, opening the GPU and running the test kernel."""
    code = "import time, gpusampler.backends.select as s, gpusampler.backends.cuda.device; t = time.time(); "
    code += "s.select_backend('auto'); print(time.time() - t)"
    ran = run([sys.executable, "-c", code], seconds)
    return {"seconds": float(ran["output"][-1])} if ran["status"] == "passed" else ran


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
    yield "tests", 110, partial(run_tests, options)
    yield "start", 20, partial(time_start, options)
    yield "numpyro", 60, partial(time_numpyro, options)
    timeline, summaries = cache(partial(Timeline, cupy)), Summaries()
    for model in ("addp", "fair", "pacing", "forecast"):
        yield f"{model} iterations", 4, partial(time_iterations, model, timeline, options)

    def fit(name: str, seconds: float, **given: Any) -> tuple[str, float, Callable[..., Figures]]:
        return (
            name,
            seconds,
            partial(time_fit, name, cupy.cuda.Device().pci_bus_id, summaries, options, **given),
        )

    many = {"chains": LONG_RUN_BATCHES * options.chains, "chains_per_launch": options.chains}
    many |= {"draws": LONG_RUN_DRAWS, "device": "cuda"}
    yield fit("addp on cuda, many chains", 20, model="addp", size="", **many)
    for model, size, on_gpu, on_cpu in FITS:
        name = f"{model}, {size}," if size else model
        yield fit(f"{name} on cuda", on_gpu, model=model, size=size, device="cuda")
        if on_cpu:
            yield fit(f"{name} on cpu", on_cpu, model=model, size=size, device="cpu", threads=2)
    yield "agreement", 0, partial(compare_posteriors, summaries)


def targets(measured: Figures) -> Figures:
    """The aims for an H100. A figure is None where its part gave none, or its chains had not mixed."""
    found = defaultdict(dict, measured)

    def figure(part: str, name: str) -> float:
        return found[part].get(name, np.nan)

    def done_in(name: str) -> float:
        part = f"{name} on cuda"
        return figure(part, "seconds") if found[part].get("status") in RELIABLE else np.nan

    def mixed_rate(part: str) -> float:
        return figure(part, "ess_per_second") if figure(part, "r_hat") <= MAX_R_HAT else np.nan

    rate = mixed_rate("addp on cuda, many chains")
    peer = figure("numpyro", "ess_per_second") if found["numpyro"].get("platform") == "gpu" else np.nan
    aims = [
        ("shifted Gaussian pairs a second", figure("addp iterations", "pairs_per_second"), "at least", 1e12),
        ("Dirichlet pairs a second", figure("pacing iterations", "pairs_per_second"), "at least", 5e11),
        ("seconds for addp", done_in("addp"), "at most", 3),
        ("seconds for fair on all races", done_in("fair, all races,"), "at most", 5),
        ("seconds for cluster-shifts", done_in("cluster-shifts"), "at most", 10),
        ("seconds for pacing", done_in("pacing"), "at most", 5),
        ("seconds for forecast", done_in("forecast"), "at most", 5),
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


def processor() -> str:
    with suppress(OSError, IndexError):
        return re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return platform.processor()


def statuses(figures: Figures) -> Iterator[str]:
    for name, value in figures.items():
        if name == "status":
            yield value
        elif isinstance(value, dict):
            yield from statuses(value)


def print_figures(report: Figures) -> None:
    measured = report["parts"]

    def shown(figures: Figures, *names: str) -> Figures:
        values = {name: figures.get(name, "") for name in names or figures}
        return {name: f"{x:.4g}" if isinstance(x, float) else x for name, x in values.items()}

    def rows(label: str, parts: Figures, pattern: str, *names: str) -> None:
        print()
        print_table({label: name} | shown(x, *names) for name, x in parts.items() if re.search(pattern, name))

    print(f"\n{report['gpu']}; {report['host']}")
    rows("fit", measured, " on c", "chains", "draws", "status", "seconds", "ess_per_second", "busy_share")
    rows("part", measured, "iterations", "iteration_ms", "busy_share", "pairs_per_second")
    rows("part", measured, "start|numpyro", "seconds", "ess_per_second")
    rows(
        "GPU against CPU", {k: x for k, x in measured.get("agreement", {}).items() if isinstance(x, dict)}, ""
    )
    rows("aim", report["targets"], "", "measured", "at least", "at most", "met")


def main(arguments: list[str] | None = None) -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu_check.json"))
    add_data_options(parser)
    parser.set_defaults(chains=64)
    parser.add_argument("--only", default="", help="a regular expression for the names of the parts to run")
    parser.add_argument("--share-gpu", action="store_true", help="run the tests in several processes")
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
        "host": f"{processor()}, {available_threads()} cores, {platform.platform()}",
        "data": {name: getattr(options, name) or "simulated" for name in ("finish", "races", "splits")},
        "parts": measured,
    }
    for name, seconds, measure in parts(cupy, options):
        if not re.search(options.only, name):
            continue
        began = time.monotonic()
        try:
            left = deadline - began
            measured[name] = (
                measure(min(seconds, left)) if left > 5 or not seconds else {"status": "out of time"}
            )
        except Exception:
            measured[name] = {"status": "failed", "output": traceback.format_exc().splitlines()}
        report["targets"] = targets(measured)
        options.output.write_text(json.dumps(report, indent=1), encoding="utf-8")
        print(
            f"{name}: {', '.join(statuses(measured[name])) or 'done'} ({time.monotonic() - began:.0f} s)",
            flush=True,
        )
    print_figures(report)
    tested = "tests" not in measured or measured["tests"].get("gpu tests", {}).get("status") == "passed"
    return int("failed" in statuses(measured) or not tested)


if __name__ == "__main__":
    sys.exit(main())
