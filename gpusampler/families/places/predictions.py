"""The places model's held-out log density."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from gpusampler.data.geodesy import to_plane
from gpusampler.data.sources import Source
from gpusampler.families.dpcluster.draws import mixtures, predictive_log_density
from gpusampler.families.places.inputs import read_stay_points
from gpusampler.trace.reading import inputs_of, settings_of

if TYPE_CHECKING:
    import xarray as xr

DRAWS = 200


def log_densities(
    fit: "xr.DataTree", sources: Source | Sequence[Source] | None, columns: Mapping[str, str] | None
) -> pd.DataFrame:
    """`log_density`, `skipped` and `stay` for each stay point of `sources`, or of the held-out stays."""
    inputs = inputs_of(fit)
    positions, stay, notes = inputs["positions"][inputs["held_out"]], inputs["stay"][inputs["held_out"]], []
    if sources is not None:
        points, account = read_stay_points(sources, settings_of(fit), columns)
        positions, stay, notes = points.positions, points.stay, account["notes"][:-1]
    plane = to_plane(positions, inputs["origin"])
    table = pd.DataFrame(
        {"log_density": predictive_log_density(mixtures(fit, DRAWS), plane), "skipped": "", "stay": stay}
    )
    table.attrs = {"of": "the positions of stay points, per square metre", "notes": notes}
    return table
