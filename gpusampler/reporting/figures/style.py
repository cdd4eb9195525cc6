"""The figures' common look. It is set on each figure, and never in Matplotlib's global settings."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from gpusampler.data.output import format_time

WIDTH = 4.4  # inches: half a desktop page, and still legible across a phone
INK, MUTED, RULE, FAINT, ALARM = "#1c2733", "#5b6773", "#b4bcc4", "#e6e9ec", "#a3261a"
MARKERS = "osD^vP"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SMALL = 9.5  # points

_TIME_STEPS_S = np.array(
    [1, 2, 5, 10, 15, 30, *(60 * np.array([1, 2, 5, 10, 15, 30, 60, 120, 240, 720, 1440]))]
)
_LEGEND_LETTERS, _KEY_LETTERS = 62, 6
_TITLE_LINE = 0.22  # inches


def new_figure(
    title: str, converged: bool, height: float = 3.5, rows: int = 1, columns: int = 1, **layout: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height), layout="constrained", facecolor="white")
    figure.suptitle(
        textwrap.fill(title, 48), x=0.008, ha="left", size=11.5, weight="bold", color=INK, linespacing=1.4
    )
    if not converged:
        figure.supxlabel("Not converged: this may be wrong", x=0.99, ha="right", size=SMALL, color=ALARM)
    panels = list(figure.subplots(rows, columns, squeeze=False, **layout).flat)
    for axes in panels:
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.spines["bottom"].set_color(RULE)
        axes.tick_params(color=RULE, labelcolor=MUTED, labelsize=SMALL, left=False)
        axes.grid(axis="y", color=FAINT, linewidth=0.8)
        axes.set_axisbelow(True)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set(color=MUTED, size=10)
    return figure, panels


def label(text: object, most: int = 28) -> str:
    """Text from a file as Matplotlib must be given it: short, printable, and never read as mathematics."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(plain) > most:
        plain = f"{plain[: most - 9]}…{plain[-8:]}"  # names often differ only at the end, by a year
    return plain.replace("$", r"\$")


def panel_title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", size=10, color=INK, pad=4)


def key(colour: object, **look: Any) -> Line2D:
    """A legend's sample of a line, or with `marker` of a point."""
    return Line2D([], [], color=colour, **{"linewidth": 0 if "marker" in look else 2.2, **look})  # type: ignore[arg-type]


def legend(figure: Figure, keys: Mapping[str, Artist]) -> None:
    """Under the title, in as many columns as fit. The layout gives the title room for it."""
    widths = [len(name) + _KEY_LETTERS for name in keys]
    columns = len(keys) if sum(widths) <= _LEGEND_LETTERS else max(1, _LEGEND_LETTERS // max(widths))
    lines = -(-len(keys) // columns)
    title = figure.texts[0]
    below = _TITLE_LINE * (1 + title.get_text().count("\n")) + 0.07
    title.set_text(title.get_text() + "\n" * lines)
    box = figure.legend(
        list(keys.values()),
        [" "] * len(keys),
        loc="upper left",
        bbox_to_anchor=(0.008, 1),
        bbox_transform=figure.transFigure + ScaledTranslation(0, -below, figure.dpi_scale_trans),
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        labelcolor=INK,
        borderaxespad=0,
        borderpad=0,
        handlelength=1.5,
        handletextpad=0.5,
        columnspacing=1.2,
        labelspacing=0.3,
    )
    for text, name in zip(box.get_texts(), keys, strict=True):
        text.set_text(name)  # a legend would drop a name that starts with "_"


def banded_line(axes: Axes, x: Sequence | pd.Series, figures: pd.DataFrame, colour: object) -> None:
    """`figures` has three columns: the line, and the ends of its band."""
    middle, low, high = figures.to_numpy(float).T
    axes.fill_between(x, low, high, color=colour, alpha=0.17, linewidth=0)
    axes.plot(x, middle, color=colour, linewidth=2.2, marker="o" if len(middle) < 3 else "")


def time_axis(axis: Axis, most: int = 5) -> None:
    """Seconds as h:mm:ss, at round times."""
    axis.set_major_locator(_RoundTimes(most))
    axis.set_major_formatter(FuncFormatter(lambda seconds, _: format_time(seconds)))


def percent_axis(axis: Axis, whole: float = 100, most: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{100 * x / whole:.4g}%".replace("-", "−")))


def named_rows(axes: Axes, names: Sequence[str], at: Sequence[float] | np.ndarray | None = None) -> None:
    """One row a name, from the top down."""
    places = np.arange(len(names)) if at is None else np.asarray(at)
    axes.set_yticks(places, names, color=INK)
    axes.set_ylim(places[-1] + 0.7, places[0] - 0.7)


class _RoundTimes(Locator):
    def __init__(self, most: int) -> None:
        self._most = most

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        step = _TIME_STEPS_S.take(np.searchsorted(_TIME_STEPS_S, (vmax - vmin) / self._most), mode="clip")
        return (step * np.arange(np.ceil(vmin / step), np.floor(vmax / step) + 1)).tolist()
