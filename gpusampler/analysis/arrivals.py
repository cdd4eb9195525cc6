"""`arrivals`: how many runners will reach a point of the course in each few minutes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gpusampler.analysis.prediction import forecaster_of, open_forecasts
from gpusampler.analysis.race_day.groups import still_to_come
from gpusampler.analysis.race_day.outlook import Outlook
from gpusampler.analysis.race_day.progress import View, point_km, read_progress
from gpusampler.analysis.race_day.simulation import Bunching, simulate, with_misfit
from gpusampler.analysis.race_day.starts import Time
from gpusampler.core.checks import real_number
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.segments import last_points, point_names
from gpusampler.data.sources import Source
from gpusampler.families.remembered import remembered_columns
from gpusampler.trace.reading import Fit, inputs_of, mark_convergence

COMPONENTS = 400  # a count sums over runners, so it needs far fewer clusters than one runner's forecast


def arrivals(
    fit: Fit,
    sources: Source | Sequence[Source],
    *,
    clock: Time,
    mat: str = "finish",
    every: float = 5,
    waves: Mapping[str, Time] | None = None,
    course: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The runners of `sources` who are still to reach `mat`, counted in intervals of `every` minutes.

    `clock` is the time since the gun, and no later time is read. Starts come from a column, or from `waves`.
    A row runs from `from_s` to `to_s` on that clock, with the `expected` count and a 90% interval from `low`
    to `high`. `attrs["notes"]` says what was read and left out.
    """
    tree = open_forecasts(fit, "arrivals")
    inputs = inputs_of(tree)
    if not 0.25 <= (minutes := real_number(option("every"), every)) <= 1440:
        raise InputError(f"{option('every')} takes minutes, from 0.25 to 1440, not {every!r}")
    if clock is None:
        raise InputError(f"give the time since the gun, as in {option('clock', '2:30:00')}")
    km = point_km(option("mat"), mat, inputs["km"])
    columns = remembered_columns(tree, sources, columns)
    view = View(clock=clock, waves=waves or {}, columns=columns, course=course, wanted_km=[km])
    progress = read_progress(inputs, sources, view)
    progress.results.require_usable()
    assert progress.clock is not None
    point = int(np.searchsorted(progress.km, km))
    fitted_s = inputs["times"][:, inputs["km"] == km].ravel()
    with threadpool_limits(1):  # the matrices are small, so more BLAS threads would only spin
        outlook = Outlook(forecaster_of(tree, progress.km, COMPONENTS), inputs, progress)
        groups = list(still_to_come(outlook, inputs, point))
        counts, passed_unseen = simulate(outlook, groups, point, Bunching.of(fitted_s), 60 * minutes)

    expected = counts.mean(axis=0)
    to_come = expected[::-1].cumsum()[::-1]
    # The last stragglers could come at any time.
    rows = np.count_nonzero(to_come > min(0.5, expected.sum() / 200))
    edges = progress.clock.now_s + 60 * minutes * np.arange(rows + 1)
    counts = with_misfit(counts[:, :rows], progress.usable.sum())
    low, high = np.quantile(counts, [0.05, 0.95], axis=0, method="inverted_cdf").astype(int)
    table = pd.DataFrame(
        {
            "from_s": edges[:-1],
            "to_s": edges[1:],
            "expected": expected[:rows].round(2),
            "low": low,
            "high": high,
        }
    )
    name = point_names(progress.km)[point]
    arrived = np.count_nonzero(last_points(progress.times)[progress.usable] >= point)
    # Where nobody is timed, most who have passed are still short of the next mat.
    is_timed = not np.isnan(progress.times[:, point]).all()
    unseen = 0 if is_timed else round(passed_unseen)
    summary = (
        f"{name}: {'about ' * bool(unseen)}{arrived + unseen:,} have passed and about {expected.sum():,.0f} "
        "are to come, if no more drop out"
    )
    if (rest := round(progress.usable.sum() - arrived - unseen - expected.sum())) > 0:
        fates = "stopped, never started, or passed without a time" if is_timed else "stopped or never started"
        summary += f"; about {rest:,} have {fates}"
    table.attrs = {"notes": [*progress.notes("arrival"), summary], "mat": name}
    return mark_convergence(table, tree)
