"""What gpu_check.py and kernel_report.py measure: the data, and a batch of chains in a settled state."""

import argparse
import sys
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from gpusampler.core.protocols import Arrays, Backend, Iteration, Sampler
from gpusampler.core.settings import Settings
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.registry import family_of
from gpusampler.run.launch import build_model

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))  # for the emulator and the compiler's driver

SETTLED_CHAINS = 2


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--finish", nargs="+", help="finishing times (default: 250,000 simulated runners)")
    parser.add_argument(
        "--splits", nargs="+", help="results with splits (default: 160,000 simulated runners)"
    )
    parser.add_argument("--races", nargs="+", help="many races (default: 750,000 simulated runners in 24)")
    parser.add_argument("--gps", nargs="+", default=[str(ROOT / "data/sample-gps.csv")], help="for places")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the simulated runners")
    parser.add_argument("--chains", type=int, help="in one iteration (default: a batch of the GPU's fit)")


def data_for(model: str, options: argparse.Namespace, size: str = "") -> list[str] | pd.DataFrame:
    """`size` may be "one race", which is the last file, or "all races"."""
    if model == "places":
        return options.gps
    splits = model not in FINISH_MODELS
    files, runners = (options.splits, 160_000) if splits else (options.finish, 250_000)
    if size == "one race":
        return files[-1:] if files else _simulated(round(runners / 6 * options.scale), 1, splits)
    if size == "all races":
        return options.races or _simulated(round(3 * runners * options.scale), 24, splits)
    return files or _simulated(round(runners * options.scale), 6, splits)


@cache
def _simulated(runners: int, races: int, splits: bool) -> pd.DataFrame:
    return simulate_results(runners, races=races, splits=splits)


class Iterations:
    """A batch of chains past its warm-up. Two are warmed up, for at most `seconds`, and then copied."""

    def __init__(
        self, name: str, data: Any, chains: int | None, warming: Backend, backend: Backend, seconds: float
    ) -> None:
        family = family_of(name)
        prepared = family.prepare(data, Settings(model=name), {})
        chains = chains or family.batching("cuda", None, prepared.reading["used"]).chains_per_launch
        settings = Settings(model=name, chains=chains, chains_per_launch=chains)
        model = build_model(prepared.inputs, settings)
        self.runners, self.chains, self.warmup = prepared.reading["used"], range(chains), model.warmup
        sampler, few = model.sampler(warming), range(SETTLED_CHAINS)
        state = sampler.start(Iteration(0, few, 0, self.warmup))
        self.warmed, deadline = 0, time.monotonic() + seconds
        while self.warmed < self.warmup and time.monotonic() < deadline:
            self.warmed += 1
            state = sampler.step(state, Iteration(0, few, self.warmed, self.warmup))
        source = np.arange(chains) % SETTLED_CHAINS
        self.state: Arrays = {
            name: x[source] if np.shape(x)[:1] == (SETTLED_CHAINS,) else x for name, x in state.items()
        }
        self.model, self.sampler = model, model.sampler(backend)
        self.iteration = self.warmup

    def advance(self) -> None:
        self.state = self.next_state(self.sampler)
        self.iteration += 1

    def next_state(self, sampler: Sampler) -> Arrays:
        state = sampler.step(self.state, Iteration(0, self.chains, self.iteration + 1, self.warmup))
        sampler.record(state)
        return state


def print_table(rows: Iterable[dict[str, object]]) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)


def around(owner: type, method: str, wrapper: Callable[..., Any]) -> Any:
    """A context in which the method calls `wrapper(original, self, ...)`."""
    original = getattr(owner, method)
    return mock.patch.object(owner, method, lambda *given, **named: wrapper(original, *given, **named))
