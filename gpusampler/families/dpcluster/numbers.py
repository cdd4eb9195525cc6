"""DPCluster on any table of numbers, for the estimator."""

import numpy as np
from scipy.spatial import KDTree

from gpusampler.core.protocols import Arrays, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.families.dpcluster.draws import GaussianMixture
from gpusampler.families.dpcluster.model import DPClusterModel, Reported, check_settings

PROBES = 8
PANEL = 1024
FINEST = 1e-5  # of a column's spread: about what float32 can tell apart with digits to spare


def dequantised(values: np.ndarray, resolution: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Standardised `values`, each spread over the interval that it stands for, so that no two are equal.

    Without a `resolution`, a column's is the smallest step between its values. Where that step is coarse,
    as in a 0/1 column, the values are taken to be distinct states, and get a narrow normal blur instead.
    """
    if resolution is None:
        resolution = np.array([np.diff(np.unique(column)).min(initial=np.inf) for column in values.T])
        coarse = resolution > 0.5
        resolution, blur = np.where(coarse, 0, resolution), np.where(coarse, 0.05, FINEST)
    else:
        blur = np.full(len(resolution), FINEST)
    return values + resolution * rng.uniform(-0.5, 0.5, values.shape) + blur * rng.normal(size=values.shape)


def build(inputs: Arrays, settings: Settings) -> DPClusterModel:
    check_settings(settings, {})
    values, rng = inputs["values"], np.random.default_rng(0)
    # Midpoints of near rows lie where the data do, but no cluster can gain by closing in on one.
    rows = values[rng.permutation(len(values))[:PANEL]]
    unseen = (rows + rows[KDTree(rows).query(rows, 2)[1][:, 1]]) / 2

    def densities(mixture: GaussianMixture) -> Arrays:
        log_densities = mixture.assign(unseen)[1]
        return {"probe_log_density": log_densities[:PROBES], "log_density": log_densities.mean()}

    reported = Reported(
        variables={
            "probe_log_density": Variable(Role.JUDGED, ("probe",), "at a few points between rows"),
            "log_density": Variable(Role.AGREED, description="its mean over many such points"),
        },
        coords={"axis": np.arange(values.shape[1]), "probe": np.arange(min(PROBES, len(rows)))},
        of=densities,
    )
    return DPClusterModel(values=values, settings=settings, reported=reported, warmup=200, start_clusters=10)
