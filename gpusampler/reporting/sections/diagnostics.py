"""The sections that every fit has: convergence, data and settings."""

from dataclasses import asdict
from pathlib import PureWindowsPath

import numpy as np

from gpusampler.data.output import format_time
from gpusampler.families.registry import extension
from gpusampler.mcmc.convergence import MAX_DISAGREEMENT, MAX_R_HAT, MIN_ESS
from gpusampler.reporting import figures
from gpusampler.reporting.content import Cell, Chart, Row, Section, Table
from gpusampler.reporting.findings.chains import ChainFindings
from gpusampler.reporting.words import capital, counted, number, proper
from gpusampler.trace.reading import account_of, inputs_of, settings_of

_VERDICTS = {
    "converged": "The fit has converged.",
    "stable": "The fit is stable: its chains agree on the judged answers within the stated tolerances, "
    "but they have not met the stricter rule for convergence. Any forecast for a runner with very unusual "
    "splits is less sure than that.",
}
_REASONS = {
    "running": "It was still running, or had been killed, when this page was made.",
    "finished": "It stopped at the number of draws that was asked for.",
    "interrupted": "It was interrupted.",
    "out of budget": "It ran out of time or draws.",
    "failed": "It stopped with an error.",
}


def alert(found: ChainFindings) -> str | None:
    """What stands at the top of an unconverged fit's page."""
    if found.converged:
        return None
    status = found.fit.attrs["status"]
    command = " ".join(["gpusampler resume FIT.h5", *extension(found.fit.attrs["model"], status)])
    return f"{_REASONS[status]} `{command}` continues it; then make this page again."


def convergence_section(found: ChainFindings) -> Section:
    table, facts = found.summary, found.summary.attrs
    judged = table[table["role"] == "judged"]
    verdict = _VERDICTS.get(facts["status"], "The fit has not converged.")
    text = [
        f"{verdict} Over {len(judged):,} judged quantities, "
        f"the highest R-hat is {_figure(judged['r_hat'].max(), 4)} and the lowest bulk ESS is "
        f"{_figure(judged['ess_bulk'].min(), 0)}. The rule is at most {MAX_R_HAT} and at least {MIN_ESS}."
    ]
    text += [
        f"The chains' means of {name} lie within {_figure(gap, 3)}, and the rule asks for {MAX_DISAGREEMENT}."
        for name, gap in facts["disagreement"].items()
    ]
    rows: list[Row] = []
    for quantity, row in found.worst.iterrows():
        waited = row["role"] == "judged"
        remarks = [f"worst of {row['entries']:,}"] * (row["entries"] > 1) + ["not judged"] * (not waited)
        about = found.fit["posterior"][row["variable"]].attrs["description"]
        rows.append(
            [
                Cell(str(quantity), "; ".join(filter(None, [about, *remarks]))),
                number(row["mean"]) if abs(row["mean"]) >= 1e4 else f"{row['mean']:.4g}".replace("-", "−"),
                "–" if np.isnan(row["sd"]) else f"{row['sd']:.3g}",
                Cell(_figure(row["ess_bulk"], 0), flagged=waited and row["ess_bulk"] < MIN_ESS),
                Cell(_figure(row["r_hat"], 3), flagged=waited and row["r_hat"] > MAX_R_HAT),
            ]
        )
    header = ["Quantity", "Mean", "SD", "Bulk ESS", "R-hat"]
    blocks: list[Chart | Table] = [
        Chart(
            figures.traces(found), "The judged quantities with the highest R-hat. The chains should overlap."
        ),
        Chart(figures.ranks(found), "Chains that agree stay near the dashed line."),
        Table("Each variable's entry with the highest R-hat", header, rows, worded=[0]),
    ]
    return Section("Convergence", "Convergence", text, blocks)


def data_section(found: ChainFindings) -> Section:
    account, inputs, facts = account_of(found.fit), inputs_of(found.fit), found.fit.attrs
    rows = [["Read", f"{account['rows']:,}"], ["Used", f"{account['used']:,}"]]
    rows += [[f"Skipped: {reason}", f"{count:,}"] for reason, count in account["skipped"].items()]
    if held_out := np.count_nonzero(inputs["held_out"]):
        rows.append(["Held out of the fit", f"{held_out:,}"])
    settings = asdict(settings_of(found.fit))
    del settings["priors"]  # they have a table of their own
    chosen = [
        [f"option {name}", f"{value}"] for name, value in settings.pop("options").items() if name != "user"
    ]
    settings |= {name: facts[name] for name in ("warmup", "draws", "status", "device")}
    settings["time"] = format_time(facts["seconds"])
    named = [[name.replace("_", " "), f"{value}"] for name, value in settings.items()] + chosen
    blocks = [
        Table("Rows", ["Rows", "Count"], rows),
        Table(
            "Settings",
            ["Setting", "Value"],
            [[capital(name), value] for name, value in named],
            "Options that are not listed have their defaults.",
        ),
    ]
    if len(names := inputs.get("race_names", ())) > 1:
        sizes = [
            [proper(str(name)), f"{size:,}"]
            for name, size in zip(names, np.bincount(inputs["race"]), strict=True)
        ]
        blocks.append(Table(f"The {counted(len(names), 'race')}", ["Race", "Runners"], sizes, folded=True))
    if notes := [[_without_folders(note)] for note in account["notes"]]:
        blocks.append(Table("How the files were read", [], notes, folded=True, worded=(0,)))
    return Section("Data and settings", "Data and settings", [], blocks)


def _without_folders(note: str) -> str:
    """A reader's note may start with a path. Pages get published, and folders may name their owner."""
    path, colon, rest = note.partition(": ")
    return PureWindowsPath(path).name + colon + rest if colon else note


def _figure(value: float, digits: int) -> str:
    return number(value, digits) if np.isfinite(value) else "undefined"
