"""From clusters of stay points to places."""

import numpy as np
import pandas as pd
import scipy

from gpusampler.core.protocols import Arrays
from gpusampler.data.geodesy import from_space, to_plane, to_space
from gpusampler.data.stays import StayPoints
from gpusampler.families.dpcluster.draws import GaussianMixture, representative
from gpusampler.families.places.inputs import Thresholds

DRAWS = 40  # from which the representative one is chosen
ELLIPSE_SDS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a Gaussian
_DIGITS = {"lat": 6, "lon": 6, "major_m": 1, "minor_m": 1, "bearing_deg": 0, "minutes": 1, "longest_min": 1}


def find_places(
    inputs: Arrays, draws: list[GaussianMixture], limits: Thresholds
) -> tuple[StayPoints, np.ndarray, pd.DataFrame]:
    """The fitted stay points and their `prune`, under the draw that agrees best with the others."""
    fitted = ~inputs["held_out"]
    points = StayPoints(*(inputs[name][fitted] for name in ("positions", "start_s", "end_s", "stay")))
    plane = to_plane(points.positions, inputs["origin"])
    return points, *prune(points, representative(draws, plane).probabilities(plane).argmax(axis=1), limits)


def prune(points: StayPoints, clusters: np.ndarray, limits: Thresholds) -> tuple[np.ndarray, pd.DataFrame]:
    """Each point's place, from 1 or else 0, and the table of places, given any clustering of the points."""
    space, seconds = to_space(points.positions), points.end_s - points.start_s
    labels = _joined(space, seconds, np.unique(clusters, return_inverse=True)[1], limits.radius_m)
    centres = from_space(_means(space, seconds, labels))
    east, north = to_plane(points.positions, centres[labels]).T
    products = _means(np.column_stack([east**2, east * north, east * north, north**2]), seconds, labels)
    variances, axes = np.linalg.eigh(products.reshape(-1, 2, 2) + limits.accuracy_m**2 * np.eye(2))

    visits = pd.DataFrame(
        {"label": labels, "stay": points.stay, "start": points.start_s, "end": points.end_s}
    )
    before = visits.groupby("label").shift()
    goes_on = (before["stay"] == points.stay) | (points.start_s - before["end"] < 60 * limits.still_min)
    minutes = pd.Series(seconds / 60).groupby([labels, (~goes_on).groupby(labels).cumsum()]).sum()
    by_place = minutes.groupby(level=0)
    table = pd.DataFrame(
        {
            "lat": centres[:, 0],
            "lon": centres[:, 1],
            "major_m": ELLIPSE_SDS * np.sqrt(variances[:, 1]),
            "minor_m": ELLIPSE_SDS * np.sqrt(variances[:, 0]),
            "bearing_deg": np.degrees(np.arctan2(*axes[:, :, 1].T)).round() % 180,
            "minutes": by_place.sum(),
            "visits": by_place.size(),
            "longest_min": by_place.max(),
        }
    ).round(_DIGITS)
    is_place = (table["longest_min"] >= limits.stay_min) & (variances[:, 1] <= limits.spread_m**2)
    table = table[is_place].sort_values("minutes", ascending=False, kind="stable")
    table.insert(0, "place", 1 + np.arange(len(table)))
    return table["place"].reindex(labels, fill_value=0).to_numpy(), table.reset_index(drop=True)


def _means(values: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    totals = np.column_stack([np.bincount(labels, weights * column) for column in values.T])
    return totals / np.bincount(labels, weights)[:, None]


def _joined(space: np.ndarray, seconds: np.ndarray, clusters: np.ndarray, radius_m: float) -> np.ndarray:
    """GPS error is not Gaussian, so a place may take several clusters. The most used takes in near ones."""
    centres = _means(space, seconds, clusters)
    near, leader = (
        scipy.spatial.KDTree(centres).query_ball_point(centres, radius_m),
        np.full(len(centres), -1),
    )
    for cluster in np.argsort(-np.bincount(clusters, seconds), kind="stable"):
        if leader[cluster] < 0:
            leader[[other for other in near[cluster] if leader[other] < 0]] = cluster
    return np.unique(leader, return_inverse=True)[1][clusters]
