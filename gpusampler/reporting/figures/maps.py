"""Maps of places, drawn from the fit alone."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from gpusampler.core.errors import InputError
from gpusampler.data.geodesy import to_plane
from gpusampler.reporting.figures.style import (
    FAINT,
    INK,
    MUTED,
    PALETTE,
    SMALL,
    key,
    legend,
    new_figure,
    panel_title,
)
from gpusampler.reporting.findings.base import Source
from gpusampler.reporting.findings.places import PlaceFindings

_NUMBERED = 20
_LABEL_ROOM = 0.07  # of the map's width
_CLOSEUPS = 4
_LEAST_SPAN_M = 120
_MOST_VECTOR_POINTS = 1500


def place_map(fit: Source) -> Figure:
    """Every stay point, and the places with their 95% ellipses. North is up."""
    found = PlaceFindings.of(fit)
    figure, (axes,) = new_figure("All places", found.converged, 4.8)
    plane, places = found.points[["east_m", "north_m"]].to_numpy(), found.places
    span = max(
        1.25 * np.ptp(plane, axis=0).max(), _LEAST_SPAN_M, 3 * places["major_m"].to_numpy().max(initial=0)
    )
    _draw(axes, found.points, places, (plane.min(axis=0) + plane.max(axis=0)) / 2, span)
    centres = places[["east_m", "north_m"]].to_numpy()
    areas = 40 + 500 * places["minutes"] / places["minutes"].max()
    axes.scatter(places["east_m"], places["north_m"], areas, PALETTE[1], alpha=0.3, linewidths=0)
    leaders: dict[int, list[int]] = {}  # places too near to label apart share the most used one's label
    for index, centre in enumerate(centres[:_NUMBERED]):
        near = (other for other in leaders if np.hypot(*(centre - centres[other])) < _LABEL_ROOM * span)
        leaders.setdefault(next(near, index), []).append(index + 1)
    for index, numbers in leaders.items():
        text = ", ".join(map(str, numbers[:3])) + "…" * (len(numbers) > 3)
        offset = (0, 0.5 * np.sqrt(areas.iloc[index]) + 2)
        axes.annotate(
            text, centres[index], offset, textcoords="offset points", ha="center", weight="bold", color=INK
        )
    disc = key(PALETTE[1], marker="o", markersize=9, alpha=0.3, markeredgewidth=0)
    legend(figure, _point_keys() | {"Place, sized by time": disc})
    return figure


def place_closeups(fit: Source) -> Figure:
    """The most used places, each with its points and its 95% ellipse."""
    found = PlaceFindings.of(fit)
    places = found.places[:_CLOSEUPS]
    if places.empty:
        raise InputError("the fit found no places")
    side = 1 if len(places) == 1 else 2
    rows = -(-len(places) // side)
    figure, panels = new_figure(
        "The most used places, close up", found.converged, 0.6 + 4.2 * rows / side, rows, side
    )
    for place, axes in zip(places.itertuples(), panels, strict=False):
        origin = np.array([place.lat, place.lon])
        points, nearby = (_around(origin, table) for table in (found.points, found.places))
        _draw(axes, points, nearby, np.zeros(2), max(3.2 * place.major_m, _LEAST_SPAN_M))
        panel_title(axes, f"Place {place.place}")
    for axes in panels[len(places) :]:
        axes.remove()
    legend(
        figure, _point_keys() | {"95% ellipse": key(PALETTE[1], marker="o", markersize=9, fillstyle="none")}
    )
    return figure


def _around(origin: np.ndarray, table: pd.DataFrame) -> pd.DataFrame:
    """With metres from `origin`, so that north is up there too."""
    east, north = to_plane(table[["lat", "lon"]].to_numpy(), origin).T
    return table.assign(east_m=east, north_m=north)


def _draw(axes: Axes, points: pd.DataFrame, places: pd.DataFrame, centre: np.ndarray, span: float) -> None:
    def in_view(table: pd.DataFrame) -> pd.DataFrame:
        return table[(abs(table[["east_m", "north_m"]] - centre) < span).all(axis=1)]

    points = in_view(points)
    for rows, colour, marker in ((points["place"] == 0, MUTED, "x"), (points["place"] > 0, PALETTE[0], "o")):
        # Points that would be drawn on top of each other are drawn once.
        dots = ((points.loc[rows, ["east_m", "north_m"]] / span * 400).round() * span / 400).drop_duplicates()
        look: dict[str, Any] = {"markersize": 3.5, "alpha": 0.55, "markeredgewidth": 0.8 * (marker == "x")}
        axes.plot(
            *dots.to_numpy().T, marker, color=colour, rasterized=len(dots) > _MOST_VECTOR_POINTS, **look
        )
    for place in in_view(places).itertuples():
        shape = (place.east_m, place.north_m), 2 * place.major_m, 2 * place.minor_m
        axes.add_patch(
            Ellipse(*shape, angle=90 - place.bearing_deg, fill=False, color=PALETTE[1], lw=1.4, zorder=3)
        )
    (left, bottom), (right, top) = centre - span / 2, centre + span / 2
    axes.set(
        xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], aspect="equal", facecolor="#f7f8f9"
    )
    axes.spines[:].set(visible=True, color=FAINT)
    _scale_bar(axes, span)


def _scale_bar(axes: Axes, span: float) -> None:
    lengths = np.array([1, 2, 5]) * 10 ** np.floor(np.log10(0.3 * span))
    metres = lengths[lengths <= 0.3 * span][-1]
    bar: dict[str, Any] = {"color": INK, "transform": axes.transAxes}
    axes.plot([0.04, 0.04 + metres / span], [0.04, 0.04], linewidth=2.5, solid_capstyle="butt", **bar)
    axes.text(0.04, 0.07, f"{metres:g} m" if metres < 1000 else f"{metres / 1000:g} km", size=SMALL, **bar)
    axes.text(0.96, 0.04, "N ↑", ha="right", size=SMALL, **bar)


def _point_keys() -> dict[str, Line2D]:
    return {
        "Stay at a place": key(PALETTE[0], marker="o", markersize=4),
        "Other stay": key(MUTED, marker="x", markersize=4),
    }
