"""DPCluster on the positions at which one person stood still."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpusampler.backends.cpu.small_matrices import inverse_root
from gpusampler.core.protocols import Arrays, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.data.geodesy import to_plane
from gpusampler.families.dpcluster.algebra import log_diagonal, times
from gpusampler.families.dpcluster.draws import GaussianMixture
from gpusampler.families.dpcluster.model import DPClusterModel, Reported
from gpusampler.families.places.inputs import Thresholds

PROBES = 12
UNSEEN = 512


@dataclass(frozen=True, kw_only=True)
class PlacesModel(DPClusterModel):
    inputs: Arrays


def build(inputs: Arrays, settings: Settings) -> PlacesModel:
    limits, fitted, rng = Thresholds.of(settings), ~inputs["held_out"], np.random.default_rng(0)
    plane = to_plane(inputs["positions"][fitted], inputs["origin"])
    spots, minutes = _busiest_spots(
        plane, (inputs["end_s"] - inputs["start_s"])[fitted] / 60, limits.radius_m
    )
    probes = spots[: np.clip(np.count_nonzero(minutes >= limits.stay_min), 1, PROBES)]
    # Phones repeat a position for hours. Without their error put back, a cluster would shrink to a point.
    values = plane + rng.normal(0, limits.accuracy_m, plane.shape)
    unseen = np.resize(rng.permutation(plane), (UNSEEN, 2)) + rng.normal(0, limits.accuracy_m, (UNSEEN, 2))
    reported = Reported(
        variables={
            "share": Variable(Role.JUDGED, ("spot",), "of the points, near each of the busiest spots"),
            "centre_m": Variable(Role.JUDGED, ("spot", "axis"), "their mean, from the spot"),
            "log_density": Variable(Role.AGREED, description="of the points under new errors"),
        },
        coords={"axis": np.array(["east", "north"]), "spot": 1 + np.arange(len(probes))},
        of=lambda mixtures, edges: (
            _around(probes, limits.radius_m, mixtures, edges)
            | {"log_density": mixtures.log_density_by_chain(unseen, edges).mean(axis=1)}
        ),
    )
    return PlacesModel(
        inputs=inputs,
        values=values,
        resolution=limits.accuracy_m,
        cluster_size=settings.options.get("cluster_size_m"),
        settings=settings,
        reported=reported,
        warmup=100,
        start_clusters=2 * len(spots),
    )


def _busiest_spots(plane: np.ndarray, minutes: np.ndarray, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean point and the minutes of each occupied cell of a grid, fullest first."""
    cells = pd.DataFrame(plane).assign(minutes=minutes).groupby(list(np.round(plane / (2 * radius_m)).T))
    totals = cells["minutes"].sum().to_numpy()
    order = np.argsort(-totals, kind="stable")
    return cells[[0, 1]].mean().to_numpy()[order], totals[order]


def _around(spots: np.ndarray, radius_m: float, mixtures: GaussianMixture, edges: np.ndarray) -> Arrays:
    """Each chain's mass and mean under a Gaussian window at each spot, which no relabelling changes."""
    roots, firsts = inverse_root(mixtures.covariances + radius_m**2 * np.eye(2)), edges[:-1]
    whitened = times(roots, mixtures.means - spots[:, None])
    scores = (np.log(mixtures.weights[0] + 1e-300) + log_diagonal(roots) - (whitened**2).sum(axis=2) / 2).T
    log_masses = np.logaddexp.reduceat(scores, firsts)
    chances = np.exp(scores - log_masses.repeat(np.diff(edges), axis=0))
    pulls = np.add.reduceat(chances[:, :, None] * times(roots.mT, whitened).swapaxes(0, 1), firsts)
    return {"share": radius_m**2 * np.exp(log_masses), "centre_m": radius_m**2 * pulls}
