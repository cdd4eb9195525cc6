"""The public figures."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

import gpusampler
from gpusampler import InputError
from gpusampler.reporting import figures
from gpusampler.reporting.figures.style import PALETTE, label

CASE_OF = {
    "slower_years": "fair",
    **dict.fromkeys(["pacing_patterns", "pattern_shares", "course_profile", "forecast_fan"], "pacing"),
    **dict.fromkeys(["place_map", "place_closeups"], "places"),
    "course_curves": "25 races",
}


def lines_of(axes, colour):
    return [line.get_xydata() for line in axes.lines if line.get_color() == colour]


@pytest.mark.parametrize("name", sorted({*figures.__all__} - {"arrival_counts"}))  # which takes a table
def test_a_figure_comes_from_a_path_and_is_whole(trace, name):
    figure = getattr(figures, name)(trace(CASE_OF.get(name, "addp")))
    assert isinstance(figure, Figure) and figure.get_suptitle()
    assert "Not converged" in figure.get_supxlabel()
    figure.draw_without_rendering()
    inked = figure.get_tightbbox()
    assert inked.x0 >= 0 and inked.x1 <= figure.get_figwidth()
    for legend in figure.legends:
        assert legend.get_window_extent().y0 >= max(axes.get_tightbbox().y1 for axes in figure.axes) - 1


def test_age_curves_are_those_of_table(trace):
    (axes,) = figures.age_curves(trace("addp")).axes
    table = gpusampler.table(trace("addp")).set_index(["sex", "age"])["shift_min"]
    for sex, colour in zip("MF", PALETTE, strict=False):
        ((ages, minutes),) = (line.T for line in lines_of(axes, colour))
        assert len(ages) > 40
        np.testing.assert_array_equal(minutes, table[sex][ages])


def test_a_time_axis_reads_as_a_clock(trace):
    figure = figures.densities(trace("addp"), "F", bands="30-39")
    figure.draw_without_rendering()
    (axes,) = figure.axes
    ticks = dict(zip(axes.get_xticks(), (text.get_text() for text in axes.get_xticklabels()), strict=True))
    assert ticks[4 * 3600] == "4:00:00"


def test_ranks_show_chains_that_disagree(trace):
    fit = gpusampler.open_fit(trace("addp"))
    fit["posterior"]["sigma_min"].values[1] += 1000
    low, high = (lines_of(figures.ranks(fit, ["sigma_min"]).axes[0], colour)[0] for colour in PALETTE[:2])
    assert set(low[:10, 1]) == set(high[10:, 1]) == {20} and set(low[10:, 1]) == set(high[:10, 1]) == {0}


def test_a_trace_plot_has_the_named_entry(trace):
    fit = gpusampler.open_fit(trace("addp"))
    (drawn,) = lines_of(figures.traces(fit, ["shift_min[F,40]"]).axes[0], PALETTE[1])
    np.testing.assert_array_equal(drawn[:, 1], fit["posterior"]["shift_min"].sel(chain=1, sex="F", age=40))


def test_a_closeup_has_a_true_ellipse_and_scale_bar(trace):
    axes, place = figures.place_closeups(trace("places")).axes[0], gpusampler.places(trace("places")).iloc[0]
    ellipse = next(patch for patch in axes.patches if isinstance(patch, Ellipse))
    east, north = ellipse.get_patch_transform().transform([1, 0])
    assert np.hypot(east, north) == pytest.approx(place["major_m"], abs=0.01)
    assert np.degrees(np.arctan2(east, north)) % 180 == pytest.approx(place["bearing_deg"], abs=0.1)
    metres = np.ptp(axes.lines[-1].get_xdata()) * np.ptp(axes.get_xlim())
    assert axes.texts[0].get_text() == f"{metres:g} m"


@pytest.mark.parametrize(
    "name, case, cause",
    [
        ("age_curves", "pacing", "needs a fit of"),
        ("pacing_patterns", "forecast", "needs a fit of pacing"),
        ("place_closeups", "no places", "no places"),
        ("standard_shares", "children", "no published standard"),
        ("cluster_curves", "groups alone", "no ages"),
    ],
)
def test_a_figure_that_a_fit_lacks_is_refused(trace, name, case, cause):
    with pytest.raises(InputError, match=cause):
        getattr(figures, name)(trace(case))


def test_labels_are_short_printable_and_never_mathematics():
    assert label("$5 a\x01b $") == r"\$5 a b \$"
    assert label("the very long name of a marathon-2024") == "the very long name …hon-2024"


def test_pyplot_is_not_loaded():
    check = "import sys, gpusampler.reporting.page; sys.exit('matplotlib.pyplot' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
