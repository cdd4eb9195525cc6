"""Meaningful places from a fit of the `places` model."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.data.geodesy import to_plane
from gpusampler.data.stays import StayPoints
from gpusampler.families.dpcluster.draws import mixtures
from gpusampler.families.places.inputs import Thresholds
from gpusampler.families.places.pruning import DRAWS, find_places
from gpusampler.trace.reading import Fit, inputs_of, mark_convergence, open_fit, require_model, settings_of


def places(fit: Fit) -> pd.DataFrame:
    """One row a place, the most used first, from the draw whose clusters agree best with the other draws'.

    `major_m` and `minor_m` are the half-axes of the 95% ellipse, and `bearing_deg` is the major one's angle
    clockwise from north. `minutes` is the time spent over all `visits`, and `longest_min` the longest.
    """
    fit = open_fit(fit)
    return mark_convergence(_found(fit)[2], fit)


def place_map(fit: Fit) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stay points, with `place` 0 for none, and the places. Both also have `east_m` and `north_m`."""
    fit = open_fit(fit)
    points, place, table = _found(fit)
    dots = pd.DataFrame(points.positions, columns=["lat", "lon"])
    dots = dots.assign(minutes=(points.end_s - points.start_s) / 60, place=place, start_s=points.start_s)
    for frame in (dots, table):
        frame[["east_m", "north_m"]] = to_plane(frame[["lat", "lon"]].to_numpy(), inputs_of(fit)["origin"])
    return dots, table


def to_geojson(table: pd.DataFrame) -> str:
    """A point feature for each place, with the other columns as its properties."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row["lon"], row["lat"]]},
            "properties": row,
        }
        for row in table.to_dict("records")
    ]
    collection = {"type": "FeatureCollection", "converged": table.attrs["converged"], "features": features}
    return json.dumps(collection, indent=1) + "\n"


def _found(fit: xr.DataTree) -> tuple[StayPoints, np.ndarray, pd.DataFrame]:
    require_model(fit, ("places",), "places")
    return find_places(inputs_of(fit), mixtures(fit, DRAWS), Thresholds.of(settings_of(fit)))
