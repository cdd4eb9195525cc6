"""The posterior predictive density of finishing times, for `score`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.data.results import Source
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.entrants import held_out_entrants, read_entrants
from gpusampler.families.finish.predictions.lattice import Lattice, apply_by_kind
from gpusampler.families.finish.predictions.matching import share_fitted
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, position

if TYPE_CHECKING:
    import xarray as xr

_FEW_RUNNERS = 500  # for whom a table of the density would cost more than it saves
_PARTS = 8  # of a lattice step, where that is less work than every runner: the mean is then off by about 2e-5


def log_densities(
    fit: "xr.DataTree", sources: Source | Sequence[Source] | None, columns: Mapping[str, str]
) -> pd.DataFrame:
    """A race outside the fit is scored as the model expects a new race, with no look at its runners."""
    posterior = Posterior(fit, "score")
    entrants = held_out_entrants(posterior) if sources is None else read_entrants(posterior, sources, columns)
    alike: dict[object, tuple[Conditions, list[np.ndarray]]] = {}  # races that the model does not tell apart
    seen = False
    for name, rows in entrants.by_race().items():
        if (race := position(name, posterior.race_names)) is None:
            races = posterior.course_named(entrants.course.iloc[rows[0]])
            posterior.notes.append(f"{name} is not in the fit, so it is scored as a new race.")
        else:
            races, runners = posterior.race(race), (entrants.kinds.take(rows), entrants.seconds[rows])
            if sources is not None and share_fitted(posterior, races, *runners) > 0.5:
                seen = True
                posterior.notes.append(
                    f"The fit has seen most of the rows of {name!r}, so their score is not held out."
                )
        key = (race, races and races.name) if posterior.model.form.weights == "race" else None
        if key not in alike:
            alike[key] = Conditions(posterior, races, new_year=race is None), []
        alike[key][1].append(rows)
    values = np.full(len(entrants.seconds), np.nan)
    for conditions, parts in alike.values():
        rows = np.concatenate(parts)
        kinds, kind = posterior.distinct(entrants.kinds.take(rows))
        values[rows] = _predictive(conditions, kinds, kind, entrants.seconds[rows])
    table = pd.DataFrame({"log_density": values, "skipped": entrants.skipped, "race": entrants.race})
    table.attrs = {
        "of": posterior.outcome or "the finishing time in hours",
        "notes": posterior.notes,
        "seen": seen,
    }
    return table


def _predictive(conditions: Conditions, kinds: Kinds, kind: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    def exact(block: Kinds, times: np.ndarray) -> np.ndarray:
        return _log_mean(conditions.distributions(block).log_density(times))

    def tabulated(block: Kinds, times: np.ndarray) -> np.ndarray:
        return _log_mean(conditions.tabulated_log_density(block, times))

    function = exact if len(seconds) <= _FEW_RUNNERS else tabulated
    lattice = Lattice(kinds, kind, seconds, _PARTS, conditions.model.outcome)
    if len(lattice.seconds) < len(seconds):
        return lattice.at_runners(lattice.apply(function, lattice.seconds))
    order, values = np.argsort(kind), np.empty(len(kind))
    values[order] = apply_by_kind(function, kinds, kind[order], seconds[order])
    return values


def _log_mean(drawn: np.ndarray) -> np.ndarray:
    peak = drawn.max(axis=0)
    return peak + np.log(np.exp(drawn - peak).mean(axis=0))
