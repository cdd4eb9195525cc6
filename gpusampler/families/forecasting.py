"""What the models of splits share: their held-out density, unseen courses, and how their days differ."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.core.family import Batching, Forecaster
from gpusampler.core.protocols import Arrays
from gpusampler.data.segments import read_finishers
from gpusampler.data.sources import Source
from gpusampler.families.remembered import remembered_columns
from gpusampler.mcmc.mixture.sampler import batching
from gpusampler.mcmc.pooling import COMPONENTS, pool_snapshots
from gpusampler.trace.reading import inputs_of, require_draws

if TYPE_CHECKING:
    import xarray as xr

DAY_VARIATION = "day_variation"  # the input that `day_variation` gives. A trace of 0.1.0 has none.
_FEWEST_FOR_A_DAY = 20
SMALL_FIELD = 3000  # runners. The draws of fewer are cheap and vary much, so an answer needs hundreds.
_SMALL_FIELD_SNAPSHOTS = 4  # draws apart


def log_densities(
    forecaster_of: type[Forecaster],
    fit: "xr.DataTree",
    sources: Source | Sequence[Source] | None,
    columns: Mapping[str, str] | None,
) -> pd.DataFrame:
    """`log_density`, `skipped` and `race` for each row of `sources`, or for each held-out runner."""
    forecaster, inputs, notes = forecaster_of(fit), inputs_of(fit), []
    if sources is None:
        runners = forecaster.fitted_runners()[inputs["held_out"]].assign(skipped="")
        times = inputs["times"][inputs["held_out"]]
    else:
        columns = remembered_columns(fit, sources, columns)
        field = read_finishers(sources, columns, km=inputs["km"], need=("finish",))
        runners, times, notes = field.results.runners, field.times, field.results.notes
    usable = (runners["skipped"] == "").to_numpy()
    densities = np.full(len(runners), np.nan)
    if usable.any():
        densities[usable] = forecaster.log_densities(runners[usable], times[usable])
    table = runners[["skipped", "race"]].reset_index(drop=True).assign(log_density=densities)
    table.attrs = {"of": forecaster.scored, "notes": notes}
    return table


def is_first_release(inputs: Arrays) -> bool:
    """Whether 0.1.0 made the trace. It then gives the answers that it gave."""
    return DAY_VARIATION not in inputs


def snapshot_every(inputs: Arrays, usual: int) -> int:
    is_small = len(inputs["times"]) <= SMALL_FIELD and not is_first_release(inputs)
    return _SMALL_FIELD_SNAPSHOTS if is_small else usual


def batching_by_size(
    chains_up_to: Mapping[float, int], device: str, chains: int | None, rows: int
) -> Batching:
    """With a default number of chains for each size of field.

    A chain keeps its arrangement of the clusters, which shows in a rare pattern's answers and in an unusual
    runner's forecast. More chains average that out, where more draws do not.
    """
    return batching(device, chains or next(x for most, x in chains_up_to.items() if rows <= most), rows)


def pooled_snapshots(fit: "xr.DataTree", components: int | None) -> Arrays:
    require_draws(fit)
    snapshots = {str(name): values.to_numpy() for name, values in fit["snapshots"].data_vars.items()}
    return pool_snapshots(snapshots, fit["snapshots"].sizes["draw"], components or COMPONENTS)


def match_courses(courses: np.ndarray, runners: pd.DataFrame) -> np.ndarray:
    """Each runner's place in a fit's `courses`, or -1. A fit of one course takes any name for it."""
    if len(courses) == 1:
        return np.zeros(len(runners), int)
    return pd.Index(courses).get_indexer(runners["course"].astype(str))


def on_fitted_courses(inputs: Arrays, runners: pd.DataFrame) -> pd.DataFrame:
    """The runners with `course` as the fit names it. It is "" for an unseen one, which pools all courses."""
    known = inputs["course_names"]
    place = match_courses(known, runners)
    if unseen := sorted(set(runners["course"][place < 0].astype(str)) - {""}):
        message = f"the fit has no course {', '.join(unseen)}, so its courses are pooled: {', '.join(known)}"
        warnings.warn(message, stacklevel=2)
    return runners.assign(course=np.append(known, "")[place])


def parts_of_segments(km: np.ndarray, finer_km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each segment of `finer_km`, the segment of `km` that holds it, and its share of that."""
    whole = np.searchsorted(km, finer_km)
    return whole, np.diff(finer_km, prepend=0) / np.diff(km, prepend=0)[whole]


def day_variation(times: np.ndarray, races: pd.Series, courses: pd.Series) -> np.ndarray:
    """The share of the variance in runners' slowing that lies between days, and its degrees of freedom.

    Slowing is the log of the finish over the time at the course's first mat. Medians and a quantile range
    stand for means and deviations, as its tail is long.
    """
    between, pooled, freedom, race = 0.0, 0.0, 0, pd.factorize(races)[0]
    for rows in courses.groupby(courses, observed=True).indices.values():
        crossed = np.count_nonzero(~np.isnan(times[rows, :-1]), axis=0)
        first = np.argmax(2 * crossed >= crossed.max())
        slowing = pd.Series(np.log(times[rows, -1] / times[rows, first])).groupby(race[rows])
        days = pd.DataFrame(
            {
                "runners": slowing.count(),
                "median": slowing.median(),
                "within": ((slowing.quantile(0.84) - slowing.quantile(0.16)) / 2) ** 2,
            }
        ).query(f"runners >= {_FEWEST_FOR_A_DAY}")
        if len(days) > 1:
            noise = (np.pi / 2 * days["within"] / days["runners"]).mean()  # a median's own variance
            variance, own = max(days["median"].var() - noise, 0), len(days) - 1
            between += own * variance
            pooled += own * (days["within"].mean() + variance * own / len(days))
            freedom += own
    return np.array([between / pooled if pooled else 0.0, freedom])
