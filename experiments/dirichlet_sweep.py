"""The CPU's Dirichlet sweep beside plain NumPy and the arithmetic limit, on one thread and on two.

    python experiments/dirichlet_sweep.py DATA

DATA holds races/boston-2009.csv.gz and the other years. The clusters are those of a short warm-up. A sweep
gives every runner's likelihood and label, and the clusters' statistics. NumPy gets the same centred float32
terms, and works on blocks that stay in the cache. The limit is a loop over registers that does, for each
runner-cluster pair, only the multiply-adds and the exponential. Each time is the best of several.
"""

import argparse
import time
from pathlib import Path

import numba
import numpy as np
from measuring import arithmetic, best_seconds
from study import BOSTON
from threadpoolctl import threadpool_limits

from gpusampler.backends.cpu import dirichlet
from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.dirichlet import TILE
from gpusampler.backends.labelled import Key, Mixtures
from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.core.settings import Settings
from gpusampler.families.pacing.inputs import prepare
from gpusampler.families.pacing.model import PacingModel

BLOCK = 512  # runners that NumPy takes at a time
SEGMENTS = 10


def numpy_sweep(features, mats, groups, terms, offsets, rng):
    labels, log_total = np.empty(len(features), np.intp), 0.0
    for first in range(0, len(features), BLOCK):
        rows = slice(first, first + BLOCK)
        scores = features[rows] @ terms.coefficients.T
        scores += offsets[mats[rows]] + terms.log_weights[groups[rows]]
        peaks = scores.max(axis=1, keepdims=True)
        running = np.exp2(np.maximum(scores - peaks, -100)).cumsum(axis=1)
        targets = running[:, -1:] * rng.random(peaks.shape, np.float32)
        labels[rows] = (running >= targets).argmax(axis=1)
        log_total += (peaks + np.log2(running[:, -1:])).sum(dtype=float)
    sums = [np.bincount(labels, column, len(terms.coefficients)) for column in features.T]
    return labels, np.bincount(groups * len(terms.coefficients) + labels), sums, log_total


@numba.njit
def scored_clusters(layout, padded):
    """The mean over tiles."""
    bounds, kept, _ = dirichlet._scratch(padded[0].shape[1])
    tiles = len(layout[0])
    return sum([dirichlet._prune(layout, padded, tile, bounds, kept) for tile in range(tiles)]) / tiles


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--warmup", type=int, default=60)
    args = parser.parse_args()
    settings = Settings(model="pacing")
    sampler = PacingModel(
        prepare([args.data / "races" / f"{race}.csv.gz" for race in BOSTON], settings, {}).inputs, settings
    ).sampler(CpuBackend())
    state = sampler.start(Iteration(0, range(1), 0, args.warmup))
    for number in range(1, args.warmup + 1):
        iteration = Iteration(0, range(1), number, args.warmup)
        state = sampler.step(state, iteration)
    data, clusters = sampler.likelihood._data, int(state["clusters"][0])
    terms = data.terms(Mixtures(state["parameters"][0], state["log_weights"][0].T, np.int32([0, clusters])))
    kernels, tiles = dirichlet.CpuDirichlet(data.runners), data.runners.tiles
    offsets, filled = kernels.offsets(terms.shapes).astype(np.float32), tiles.runners >= 0
    plain = (
        tiles.features.swapaxes(1, 2)[filled],
        *(x.repeat(TILE)[filled.ravel()] for x in (tiles.mats, tiles.groups)),
    )

    def ours():
        return kernels.sweep(terms, Key(0, 0, 0))

    def theirs():
        return numpy_sweep(*plain, terms, offsets, iteration.rng)

    np.testing.assert_allclose(ours().log_totals, theirs()[-1], rtol=1e-5)
    pairs = int(filled.sum()) * clusters
    scores = terms.coefficients.T, offsets, terms.log_weights
    padded = tuple(each[0] for each in dirichlet._padded(scores, terms.edges))
    scored = scored_clusters(tiles, padded) / clusters
    sweep, in_numpy = best_seconds(ours, 30), best_seconds(theirs, 3)
    limit = best_seconds(lambda: arithmetic(pairs, SEGMENTS, np.float32(1e-6)), 10)
    alone = best_seconds(ours, 30, time.perf_counter)
    with kernel_threads(2):
        together = best_seconds(ours, 30, time.perf_counter)
    print(f"{filled.sum():,} runners × {clusters} clusters, of which a tile scores {scored:.0%}")
    print(f"sweep: {1e3 * sweep:.1f} ms, {pairs / sweep:.2g} pairs a second")
    print(f"NumPy: {1e3 * in_numpy:.0f} ms, {in_numpy / sweep:.1f} times as long")
    print(f"limit for all pairs: {1e3 * limit:.1f} ms; the sweep takes {sweep / limit:.2f} times that,")
    print(f"  and {sweep / limit / scored:.2f} times the limit for the pairs that it scores")
    print(f"two threads: {alone / together:.2f} times as fast as one")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
