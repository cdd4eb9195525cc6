"""DPCluster on the positions at which one person stood still."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd
from scipy.special import softmax

from gpusampler.core.errors import InputError
from gpusampler.core.settings import Settings
from gpusampler.data.geodesy import to_plane, to_space
from gpusampler.data.gps import read_fixes
from gpusampler.data.holdout import held_out
from gpusampler.data.sources import Source
from gpusampler.data.stays import StayPoints, stay_points
from gpusampler.models.catalog import Prepared
from gpusampler.models.dpcluster.algebra import inverse_root, log_diagonal, times
from gpusampler.models.dpcluster.draws import Mixture
from gpusampler.models.dpcluster.model import DPClusterModel, Report, check_settings
from gpusampler.models.weights import log_total
from gpusampler.sampling.interface import Arrays, Role, Variable

PROBES = 12
UNSEEN = 512


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """Each is an option of `fit`."""

    radius_m: float = 50.0  # standing still is staying this near one spot; nearer clusters are one place
    still_min: float = 5.0  # for at least this long, which no traffic light lasts
    gap_min: float = 720.0  # the longest silence that counts as standing still
    accuracy_m: float = 10.0  # the standard deviation of a fix
    stay_min: float = 10.0  # a place has a visit of at least this length
    spread_m: float = 100.0  # and a standard deviation of at most this

    @classmethod
    def of(cls, settings: Settings) -> "Thresholds":
        return cls(**{name: settings.options.get(name, default) for name, default in asdict(cls()).items()})


def prepare(sources: Source | Sequence[Source], settings: Settings, columns: Mapping[str, str]) -> Prepared:
    options = {field.name: float for field in fields(Thresholds)} | {"cluster_size_m": float, "user": str}
    check_settings(settings, options)
    points, account = read_stay_points(sources, settings, columns)
    stays = pd.DataFrame(index=range(points.stay[-1] + 1))
    kept_back = held_out(stays, settings.holdout, settings.fold)[points.stay]
    if kept_back.all():
        raise InputError("the hold-out leaves no stay to fit")
    space = to_space(points.positions)
    origin = points.positions[np.linalg.norm(space - np.median(space, axis=0), axis=1).argmin()]
    return Prepared(vars(points) | {"origin": origin, "held_out": kept_back}, account)


def read_stay_points(
    sources: Source | Sequence[Source], settings: Settings, columns: Mapping[str, str] | None
) -> tuple[StayPoints, dict]:
    """The points, and the reader's account."""
    limits, user = Thresholds.of(settings), settings.options.get("user")
    fixes = read_fixes(sources, columns, None if user is None else str(user))
    points = stay_points(
        fixes.time_s,
        fixes.positions,
        radius_m=limits.radius_m,
        still_min=limits.still_min,
        gap_min=limits.gap_min,
    )
    if not len(points.stay):
        raise InputError(
            f"there are no places: the {len(fixes.time_s):,} fixes never stay within {limits.radius_m:g} m "
            f"for {limits.still_min:g} minutes (--option radius_m= and still_min= set these)"
        )
    hours = (points.end_s - points.start_s).sum() / 3600
    note = f"stays: {points.stay[-1] + 1:,}, of {hours:,.1f} hours in all. The trace holds their positions."
    return points, fixes.account | {"notes": [*fixes.account["notes"], note]}


def build(inputs: Arrays, settings: Settings) -> DPClusterModel:
    limits, fitted, rng = Thresholds.of(settings), ~inputs["held_out"], np.random.default_rng(0)
    plane = to_plane(inputs["positions"][fitted], inputs["origin"])
    spots, minutes = _busiest_spots(
        plane, (inputs["end_s"] - inputs["start_s"])[fitted] / 60, limits.radius_m
    )
    probes = spots[: np.clip(np.count_nonzero(minutes >= limits.stay_min), 1, PROBES)]
    # Phones repeat a position for hours. Without their error put back, a cluster would shrink to a point.
    values = plane + rng.normal(0, limits.accuracy_m, plane.shape)
    unseen = np.resize(rng.permutation(plane), (UNSEEN, 2)) + rng.normal(0, limits.accuracy_m, (UNSEEN, 2))
    report = Report(
        variables={
            "share": Variable(Role.JUDGED, ("spot",), "of the points, near each of the busiest spots"),
            "centre_m": Variable(Role.JUDGED, ("spot", "axis"), "their mean, from the spot"),
            "log_density": Variable(Role.AGREED, description="of the points under new errors"),
        },
        coords={"axis": np.array(["east", "north"]), "spot": 1 + np.arange(len(probes))},
        of=lambda mixture: _around(probes, limits.radius_m, mixture) | {"log_density": mixture.score(unseen)},
    )
    return DPClusterModel(
        values=values,
        resolution=limits.accuracy_m,
        cluster_size=settings.options.get("cluster_size_m"),
        settings=settings,
        report=report,
        warmup=100,
        start_clusters=2 * len(spots),
        sweeps=2,
    )


def _busiest_spots(plane: np.ndarray, minutes: np.ndarray, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean point and the minutes of each occupied cell of a grid, fullest first."""
    cells = pd.DataFrame(plane).assign(minutes=minutes).groupby(list(np.round(plane / (2 * radius_m)).T))
    totals = cells["minutes"].sum().to_numpy()
    order = np.argsort(-totals, kind="stable")
    return cells[[0, 1]].mean().to_numpy()[order], totals[order]


def _around(spots: np.ndarray, radius_m: float, mixture: Mixture) -> Arrays:
    """The mixture's mass and mean under a Gaussian window at each spot, which no relabelling changes."""
    roots = inverse_root(mixture.covariances + radius_m**2 * np.eye(2))
    whitened = times(roots, mixture.means - spots[:, None])
    scores = np.log(mixture.weights[0] + 1e-300) + log_diagonal(roots) - (whitened**2).sum(axis=2) / 2
    pulls = softmax(scores, axis=1)[:, :, None] * times(roots.mT, whitened)
    return {
        "share": radius_m**2 * np.exp(log_total(scores)[:, 0]),
        "centre_m": radius_m**2 * pulls.sum(axis=1),
    }
