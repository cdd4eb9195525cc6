"""`--help`: commands and options grouped by job, with examples.

Typer's own layout shows Python's types, such as <bool> beside a flag, and rewraps examples.
"""

import inspect
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

# Each job's commands in order, with what follows "gpusampler COMMAND" in their examples.
JOBS: dict[str, dict[str, tuple[str, ...]]] = {
    "Grade runners (no fit needed)": {
        "grade": ("--time 3:41:00 --sex F --age 52", "results.csv --distance 10k -o graded.csv"),
        "awards": ("results.csv --top 5 --one-prize", 'results.csv -o results.html --title "Town 10K"'),
        "standards": ("--top 10% --distance half", "race.h5 --standard boston-2026"),
        "table": ("--of peak-ages", "years.h5 --of races", "bmi.h5 --centiles 3,50,97 --at 1,2,5"),
    },
    "Plan and follow a race, from a fit of splits": {
        "predict": ("forecast.h5 --split half=1:45:00 --target 3:40:00", "forecast.h5 live.csv -o eta.csv"),
        "arrivals": ("forecast.h5 live.csv --clock 2:30:00 --every 5",),
        "patterns": ("pacing.h5 --finish 3:45:00", "pacing.h5 --by course"),
    },
    "Fit a model": {
        "demo": ("-o demo.html",),
        "check": ("results.csv", 'results.xlsx --column finish="Chip Time"'),
        "fit": (
            "results.csv -o race.h5",
            "boys.csv --outcome bmi --covariate age -o bmi.h5",
            '"boston-*.csv" --model forecast -o forecast.h5',
        ),
        "resume": ("race.h5", "race.h5 --draws 2000"),
        "batch": ("jobs.toml -o fits.csv",),
    },
    "Look into a fit": {
        "report": ('race.h5 -o race.html --title "Our marathon"',),
        "summary": ("race.h5",),
        "score": ("race.h5 next-year.csv", "race.h5 next-year.csv --by row -o rows.csv"),
        "compare": ("fair.h5 addp.h5",),
        "simulate": ("race.h5 -o simulated.csv",),
        "places": ("places.h5 -o places.geojson",),
    },
}
EXAMPLES = {name: examples for commands in JOBS.values() for name, examples in commands.items()}
# The headings of options that many commands share. Any other names its own as its `rich_help_panel`.
_SHARED = {
    "Reading the results": ("--column", "--distance"),
    "Output": ("--output", "--json", "--geojson", "--title"),
}
_PLAIN = "Options"


class Commands(TyperGroup):
    def format_help(self, context: Any, formatter: Any) -> None:
        _write_opening(formatter, context.command_path, "COMMAND [ARGUMENTS] [OPTIONS]", self.help)
        jobs = {**JOBS, "Other": [name for name in self.commands if name not in EXAMPLES]}
        summaries = {name: (each.help or "").partition("\n\n")[0] for name, each in self.commands.items()}
        sections = {job: [(x, summaries[x]) for x in names if x in summaries] for job, names in jobs.items()}
        _write_sections(formatter, sections | {_PLAIN: [("--version", "Show the version.")]})
        formatter.write(
            f"\n`{context.command_path} COMMAND --help` gives a command's options and examples.\n"
        )


class Command(TyperCommand):
    def format_help(self, context: Any, formatter: Any) -> None:
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        options = [each for each in self.params if isinstance(each, TyperOption) and not each.hidden]
        needed = [f"{each.opts[-1]} {_placeholder(each)}" for each in options if each.required]
        usage = " ".join([*(str(each.metavar) for each in arguments), *needed, "[OPTIONS]"])
        _write_opening(formatter, context.command_path, usage, self.help)
        if examples := EXAMPLES.get(str(self.name)):
            formatter.write("\nExamples:\n" + "".join(f"  {context.command_path} {x}\n" for x in examples))
        sections = {"Arguments": [(str(each.metavar), each.help or "") for each in arguments]}
        for each in sorted(options, key=lambda each: _heading(each) in _SHARED):
            sections.setdefault(_heading(each), []).append(_entry(each))
        _write_sections(formatter, sections)


def _write_opening(formatter: Any, command: str, usage: str, about: str | None) -> None:
    formatter.write(f"Usage: {command} {usage}\n\n")
    formatter.write_text(inspect.cleandoc(about or ""))


def _write_sections(formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    """All in the same two columns."""
    width = max(len(term) for entries in sections.values() for term, _ in entries)
    for heading, entries in sections.items():
        if entries:
            with formatter.section(heading):
                formatter.write_dl([(term.ljust(min(width, 24)), text) for term, text in entries], 24)


def _heading(option: TyperOption) -> str:
    shared = (heading for heading, flags in _SHARED.items() if option.opts[0] in flags)
    return option.rich_help_panel or next(shared, _PLAIN)


def _entry(option: TyperOption) -> tuple[str, str]:
    flags = ", ".join(sorted([*option.opts, *option.secondary_opts], key=lambda flag: flag.startswith("--")))
    if option.is_flag:
        return flags, option.help or ""
    default = "" if option.default is None else f" Default: {option.default}."
    return f"{flags} {_placeholder(option)}", f"{option.help or ''}{default}"


def _placeholder(option: TyperOption) -> str:
    """An option that takes no file and no number names its own."""
    return option.metavar or ("FILE" if option.name == "output" else "N")
