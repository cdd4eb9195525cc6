"""Posterior means and diagnostics of every quantity that has them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusampler.backends.cpu.threads import available_threads
from gpusampler.core.protocols import Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.mcmc.convergence import (
    MAX_DISAGREEMENT,
    MAX_R_HAT,
    MIN_ESS,
    disagreement,
    superchain_size,
)
from gpusampler.mcmc.quantities import Stored, entry_count, entry_figures, entry_name
from gpusampler.trace.file import SavedFit, open_trace, refusing_damage
from gpusampler.trace.records import attributes

if TYPE_CHECKING:
    from gpusampler.trace.reading import Fit

FIGURES = ["mean", "sd", "ess_bulk", "r_hat"]
_FACTS = ("model", "device", "converged", "status", "chains", "draws", "warmup", "seconds")
_DIAGNOSED = (Role.JUDGED, Role.AGREED, Role.SHOWN)


def summary(fit: "Fit") -> pd.DataFrame:
    """One row a quantity, such as "sigma_min" or "shift_min[M,40]": `mean`, `sd`, `ess_bulk` and `r_hat`.

    `role` says whether convergence waits for the quantity. Figures that are undefined, as for a constant, are
    NaN. `attrs` has `model`, `device`, `converged`, `status`, `chains`, `draws`, `warmup` and `seconds`.
    """
    if isinstance(fit, str | PathLike):
        with suppress(SavedFit):
            return summarise_file(fit, available_threads())
    from gpusampler.trace.reading import open_fit, settings_of  # a trace has no need of xarray

    fit = open_fit(fit)
    posterior = fit["posterior"]
    arrays = {str(name): array for name, array in posterior.data_vars.items()}
    variables = {
        name: Variable(Role(x.attrs["role"]), tuple(map(str, x.dims[2:]))) for name, x in arrays.items()
    }
    coords = {str(dim): values.to_numpy() for dim, values in posterior.coords.items()}
    stored = {name: array.to_numpy() for name, array in arrays.items()}
    facts = fit.attrs | {"draws": posterior.sizes["draw"]}
    return _summarise(stored, variables, coords, settings_of(fit), facts, available_threads())


def summarise_file(path: str | PathLike[str], threads: int) -> pd.DataFrame:
    """The summary, in memory that does not grow with the draws."""
    with open_trace(path) as trace, refusing_damage(path):
        header = trace.header
        facts = attributes(header, trace.progress)
        return _summarise(trace.datasets, header.variables, header.coords, header.settings, facts, threads)


def _summarise(
    stored: Mapping[str, Stored],
    variables: Mapping[str, Variable],
    coords: Mapping[str, np.ndarray],
    settings: Settings,
    facts: Mapping[Any, Any],
    threads: int,
) -> pd.DataFrame:
    draws, rows, gaps = int(facts["draws"]), {}, {}
    for name, variable in variables.items():
        if variable.role not in _DIAGNOSED or not draws:
            continue
        values = stored[name]
        entries = np.arange(entry_count(values))
        figures = entry_figures(values, entries, draws, superchain_size(settings), threads)
        for entry, row in enumerate(figures):
            if row["varies"] or not np.isnan(row["mean"]):
                label = entry_name(name, variable.dims, values.shape[2:], coords, entry)
                rows[label] = (*(row[figure] for figure in FIGURES), name, variable.role.value)
        if variable.role is Role.AGREED:
            gaps[name] = disagreement(values, draws)
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="quantity"), [*FIGURES, "variable", "role"])
    table.attrs = {name: np.asarray(facts[name]).item() for name in _FACTS}
    table.attrs |= {"converged": bool(facts["converged"]), "disagreement": gaps}
    return table


def as_json(table: pd.DataFrame) -> dict[str, Any]:
    """A summary as plain values, with None for an undefined figure."""

    def defined(figures: Mapping[Any, float]) -> dict[str, float | None]:
        return {name: value if math.isfinite(value) else None for name, value in figures.items()}

    quantities = {name: defined(figures) for name, figures in table[FIGURES].to_dict("index").items()}
    return {**table.attrs, "disagreement": defined(table.attrs["disagreement"]), "quantities": quantities}


def verdict(status: str) -> str:
    stable = "stable (the judged answers are within their tolerances; the stricter R-hat rule is not met)"
    return {"converged": "converged", "stable": stable}.get(status, f"NOT CONVERGED ({status})")


def as_text(table: pd.DataFrame) -> str:
    """A summary in a screenful: each variable's entry with the highest R-hat stands for the rest."""
    facts = table.attrs
    lines = [
        f"{facts['model']}: {verdict(facts['status'])}",
        f"{facts['chains']} chains of {facts['draws']} draws after {facts['warmup']} of warm-up, "
        f"{facts['seconds']:.1f} s on {facts['device']}",
    ]
    if table.empty:
        return "\n".join(lines)
    rows = [["quantity", *FIGURES, ""]]
    for _, entries in table.groupby("variable", sort=False):
        row = entries.iloc[entries["r_hat"].fillna(0).argmax()]
        notes = [f"worst of {len(entries)}"] * (len(entries) > 1) + ["not judged"] * (row["role"] == "shown")
        if row["variable"] in facts["disagreement"]:
            notes.append(
                f"chains within {facts['disagreement'][row['variable']]:.3f}, need {MAX_DISAGREEMENT}"
            )
        formats = (".0f" if abs(row["mean"]) >= 1e4 else ".4g", ".3g", ".0f", ".3f")
        cells = [
            "-" if np.isnan(row[x]) else format(row[x], f) for x, f in zip(FIGURES, formats, strict=True)
        ]
        rows.append([str(row.name), *cells, ", ".join(notes)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines.append("")
    for name, *cells, remark in rows:
        lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), remark]).rstrip())
    judged = table[table["role"] == "judged"]
    lines.append(
        f"\n{len(judged)} judged quantities: highest R-hat {judged['r_hat'].max():.4f} (at most {MAX_R_HAT} "
        f"needed), lowest ESS {judged['ess_bulk'].min():.0f} (at least {MIN_ESS})"
    )
    return "\n".join(lines)
