"""The Dirichlet's statistics and log density for chosen pairs of a runner and a cluster."""

import numpy as np

from gpusampler.backends.cpu.simd import kernel

Logs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def sum_logs(logs: Logs, points: np.ndarray, labels: np.ndarray, clusters: int) -> np.ndarray:
    log_merged, runner_start, segments, log_shares = logs
    sums = np.zeros((clusters, 1 + log_merged.shape[1]))
    for index, point in enumerate(points):
        label = labels[index]
        sums[label, 0] += 1
        for segment in range(log_merged.shape[1]):
            sums[label, 1 + segment] += log_merged[point, segment]
        for entry in range(runner_start[point], runner_start[point + 1]):
            sums[label, 1 + segments[entry]] += log_shares[entry]
    return sums


@kernel
def pair_log_densities(
    logs: Logs, parameters: np.ndarray, points: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    log_merged, runner_start, segments, log_shares = logs
    densities = np.empty(len(points))
    for index, point in enumerate(points):
        label = labels[index]
        density = parameters[label, -1]
        for segment in range(log_merged.shape[1]):
            density += (parameters[label, segment] - 1) * log_merged[point, segment]
        for entry in range(runner_start[point], runner_start[point + 1]):
            density += (parameters[label, segments[entry]] - 1) * log_shares[entry]
        densities[index] = density
    return densities
