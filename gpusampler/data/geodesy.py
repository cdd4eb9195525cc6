"""Metres from degrees on the WGS 84 ellipsoid. Positions are rows of (latitude, longitude)."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pyproj import Geod, Transformer


@cache
def _ellipsoid() -> "Geod":
    from pyproj import Geod

    return Geod(ellps="WGS84")


@cache
def _cartesian() -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_pipeline("+proj=cart +ellps=WGS84")


def to_space(positions: np.ndarray) -> np.ndarray:
    """Earth-centred x, y and z, in which means and short distances are right anywhere."""
    lat, lon = positions.T
    return np.column_stack(_cartesian().transform(lon.tolist(), lat.tolist(), [0.0] * len(lat)))


def from_space(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T.tolist()
    lon, lat, _ = _cartesian().transform(x, y, z, direction="INVERSE")
    return np.column_stack([lat, lon])


def to_plane(positions: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Metres east and north of `origin`, in its azimuthal equidistant projection.

    `origin` is one position, or one for each of `positions`.
    """
    start = np.broadcast_to(origin, positions.shape)
    azimuth, _, metres = _ellipsoid().inv(*start.T[::-1].tolist(), *positions.T[::-1].tolist())
    azimuth = np.radians(azimuth)
    return np.column_stack([metres * np.sin(azimuth), metres * np.cos(azimuth)])


def from_plane(offsets: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The inverse of `to_plane`."""
    lat, lon = np.broadcast_to(origin, offsets.shape).T.tolist()
    east, north = offsets.T
    azimuth, metres = np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    lon, lat, _ = _ellipsoid().fwd(lon, lat, azimuth.tolist(), metres.tolist())
    return np.column_stack([lat, lon])
