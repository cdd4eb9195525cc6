"""From a GPS trace to the points at which one person stood still."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.family import Prepared
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.data.geodesy import to_space
from gpusampler.data.gps import read_fixes
from gpusampler.data.holdout import held_out
from gpusampler.data.sources import Source
from gpusampler.data.stays import StayPoints, stay_points
from gpusampler.families.dpcluster.model import check_settings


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
            f"for {limits.still_min:g} minutes (radius_m and still_min of {option('options')} set these)"
        )
    hours = (points.end_s - points.start_s).sum() / 3600
    note = f"stays: {points.stay[-1] + 1:,}, of {hours:,.1f} hours in all. The trace holds their positions."
    return points, fixes.account | {"notes": [*fixes.account["notes"], note]}
