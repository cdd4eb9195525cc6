"""DPCluster on any table of numbers, for the estimator."""

from collections.abc import Iterator

import numpy as np
import scipy

from gpusampler.core.protocols import Arrays, Draws, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.families.dpcluster.draws import GaussianMixture, density_error
from gpusampler.families.dpcluster.groups import draws_wanted
from gpusampler.families.dpcluster.model import DPClusterModel, Reported, check_settings

PROBES = 8
PANEL = 1024
DRAW_BUDGET = 1500  # under half a minute on a small table; chains that still differ then are stuck apart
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
    unseen = (rows + rows[scipy.spatial.KDTree(rows).query(rows, 2)[1][:, 1]]) / 2

    def densities(mixtures: GaussianMixture, edges: np.ndarray) -> Arrays:
        log_densities = mixtures.log_density_by_chain(unseen, edges)
        return {"probe_log_density": log_densities[:, :PROBES], "log_density": log_densities.mean(axis=1)}

    reported = Reported(
        variables={
            "probe_log_density": Variable(Role.JUDGED, ("probe",), "at a few points between rows"),
            "log_density": Variable(Role.AGREED, description="its mean over many such points"),
        },
        coords={"axis": np.arange(values.shape[1]), "probe": np.arange(min(PROBES, len(rows)))},
        of=densities,
    )
    return DPClusterModel(
        values=values,
        settings=settings,
        reported=reported,
        warmup=100,
        start_clusters=10,
        draw_budget=DRAW_BUDGET,
    )


def answer_errors(model: DPClusterModel, draws: Draws) -> Iterator[tuple[str, float]]:
    yield (
        "the groups' draws",
        draws_wanted(len(model.values)) / draws.read("cluster_mean", most=100)[..., 0, 0].size,
    )
    yield "the density", density_error(draws)
