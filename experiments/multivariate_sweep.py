"""DPCluster beside scikit-learn's BayesianGaussianMixture, on one thread: speed and held-out density.

    python experiments/multivariate_sweep.py

The points come from 20 Student-t clusters, so neither model is exactly right. scikit-learn gets as many
components as DPCluster's draws have occupied clusters. A sweep is all of one blocked Gibbs step: weights,
assignments, clusters and hyperparameters. Times are CPU seconds. The kernel alone, with its statistics, is
also set against a loop over registers that does only its arithmetic, and timed on two threads.
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from measuring import arithmetic, best_seconds
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture
from threadpoolctl import threadpool_limits

from gpusampler import DPCluster
from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.labelled import Key, Mixtures
from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.families.dpcluster.numbers import build
from gpusampler.trace.reading import inputs_of, settings_of

CLUSTERS, DEGREES, TIMED = 20, 12, 20


def simulate(count, dimensions, rng):
    means = rng.normal(0, 30 / dimensions, (CLUSTERS, dimensions))
    factors = rng.normal(size=(CLUSTERS, dimensions, 2 * dimensions)) / np.sqrt(2 * dimensions)
    labels = rng.choice(CLUSTERS, count, p=rng.dirichlet(np.full(CLUSTERS, 3)))
    noise = np.linalg.cholesky(factors @ factors.mT)[labels] @ rng.normal(size=(count, dimensions, 1))
    return means[labels] + noise[..., 0] * np.sqrt(DEGREES / rng.chisquare(DEGREES, (count, 1)))


def step_seconds(fitted, clusters, moves):
    sampler = replace(
        build(inputs_of(fitted.trace_), settings_of(fitted.trace_)).sampler(CpuBackend()),
        start_clusters=clusters,
        **({} if moves else {"moves": ()}),
    )
    state, seconds = sampler.start(Iteration(0, range(1), 0, 0)), []
    for iteration in range(1, 2 * TIMED + 1):
        began = time.process_time()
        state = sampler.step(state, Iteration(0, range(1), iteration, 0))
        seconds.append(time.process_time() - began)
    return np.mean(seconds[TIMED:]) / sampler.sweeps


def kernel_figures(fitted, clusters):
    sampler = replace(
        build(inputs_of(fitted.trace_), settings_of(fitted.trace_)).sampler(CpuBackend()),
        start_clusters=clusters,
    )
    state = sampler.start(Iteration(0, range(1), 0, 0))
    edges = np.int32([0, state["clusters"][0]])
    given = Mixtures(state["parameters"][0], state["log_weights"][0].T, edges), Key(0, 0, 0), None
    pairs, dimensions = len(fitted.labels_) * int(edges[1]), fitted.n_features_in_
    operations = dimensions * (dimensions + 3) // 2
    limit = best_seconds(lambda: arithmetic(pairs, operations, np.float32(1e-6)), 10)
    alone = best_seconds(lambda: sampler.likelihood.sweep(*given), 30, time.perf_counter)
    with kernel_threads(2):
        together = best_seconds(lambda: sampler.likelihood.sweep(*given), 30, time.perf_counter)
    return {
        "kernel, ms": 1000 * alone,
        "times the limit": alone / limit,
        "gain of two threads": alone / together,
    }


def compare(points, dimensions, iterations):
    train, test = np.split(simulate(points + points // 4, dimensions, np.random.default_rng(0)), [points])
    began = time.process_time()
    ours = DPCluster(device="cpu").fit(train)
    our_fit = time.process_time() - began
    clusters = round(float(ours.trace_["posterior"]["clusters"].mean()))

    theirs = BayesianGaussianMixture(n_components=clusters, max_iter=1, warm_start=True, random_state=0)
    theirs.fit(train)  # k-means starts it, and is not timed
    began = time.process_time()
    theirs.set_params(max_iter=iterations).fit(train)
    their_step = (time.process_time() - began) / (theirs.n_iter_ + 1)  # it ends with one more E-step
    sweep = step_seconds(ours, clusters, moves=False)
    return {
        "clusters": clusters,
        **kernel_figures(ours, clusters),
        "sweep, ms": 1000 * sweep,
        "sweep with births, splits and merges, ms": 1000 * step_seconds(ours, clusters, moves=True),
        "scikit-learn iteration, ms": 1000 * their_step,
        "times as fast": their_step / sweep,
        "whole fit, s": our_fit,
        "scikit-learn whole fit, s": their_step * (theirs.n_iter_ + 1),
        "scikit-learn iterations": theirs.n_iter_,
        "held-out log density": ours.score(test),
        "scikit-learn held-out log density": theirs.score(test),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=200_000)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 11])
    parser.add_argument("--iterations", type=int, default=100, help="scikit-learn's limit")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        table = {
            f"{each} dimensions": compare(args.points, each, args.iterations) for each in args.dimensions
        }
    print(pd.DataFrame(table).to_string(float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
