"""The CPU's sweep of finishing times beside the arithmetic limit, on one thread and on two.

    python experiments/shifted_sweep.py DATA

DATA holds races/nyc-2006.csv.gz and the other years. The clusters are those of a warmed-up `addp` chain. The
limit is a loop over registers that does only the distance and the exponential of each runner-cluster pair.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from measuring import arithmetic, best_seconds
from study import NYC

from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.core.settings import Settings
from gpusampler.families.finish.family import FinishFit
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.moves.state import State


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    files, settings = (
        [parser.parse_args().data / f"races/{race}.csv.gz" for race in NYC],
        Settings(model="addp"),
    )
    fit = FinishFit(prepare(files, settings, {}).inputs, settings)
    model, sampler = fit.model, fit.sampler(CpuBackend())
    arrays = sampler.start(Iteration(0, range(1), 0, fit.warmup))
    for number in range(1, 2 * fit.warmup):
        iteration = Iteration(0, range(1), number, fit.warmup)
        arrays = sampler.step(arrays, iteration)
    target, state = sampler.exact, State.of(arrays)
    given = target.hold(state).warp, target.chains.mixture(state.parameters()), iteration
    pairs = model.field.runners * (clusters := int(arrays["clusters"][0]))
    limit = best_seconds(lambda: arithmetic(pairs, 1, np.float32(1e-6)), 50, time.perf_counter)
    alone = best_seconds(lambda: target.chains.passes.sweep(*given), 200, time.perf_counter)
    with kernel_threads(2):
        together = best_seconds(lambda: target.chains.passes.sweep(*given), 200, time.perf_counter)
    print(f"{model.field.runners:,} runners × {clusters} occupied clusters")
    print(f"sweep: {1e3 * alone:.2f} ms, {pairs / alone:.2g} pairs a second, {alone / limit:.2f} × the limit")
    print(f"two threads: {alone / together:.2f} times as fast as one")


if __name__ == "__main__":
    main()
