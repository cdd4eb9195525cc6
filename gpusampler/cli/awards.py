"""`awards`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusampler.cli.app import app, note
from gpusampler.cli.reading import ColumnOption, DistanceOption, parse_columns
from gpusampler.cli.table import write_with_notes

_PRIZES = "Prizes"


@app.command()
def awards(
    files: Annotated[
        list[str], Argument(metavar="[FIT.h5] FILE...", help="Results files or patterns, after a fit if any.")
    ],
    top: Annotated[
        int, Option(metavar="N", help="Overall winners, by graded time.", rich_help_panel=_PRIZES)
    ] = 3,
    per_band: Annotated[
        int, Option(metavar="N", help="Winners in each sex and band, by time.", rich_help_panel=_PRIZES)
    ] = 3,
    bands: Annotated[
        str | None,
        Option(
            metavar="18-39,40-59,60+",
            help="Age bands, or their starts. By default the file's own, or else decades.",
            rich_help_panel=_PRIZES,
        ),
    ] = None,
    one_prize: Annotated[
        bool, Option("--one-prize", help="Pass an overall winner's band prize down.", rich_help_panel=_PRIZES)
    ] = False,
    race: Annotated[
        str | None, Option(metavar="NAME", help="The fitted race or course that the times were run in.")
    ] = None,
    distance: DistanceOption = None,
    column: ColumnOption = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A table, or if named .html the page of all results."),
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
) -> None:
    """Give the fair overall winners and the first of each band, or a results page to send to runners."""
    from gpusampler.analysis.awards import Prizes, standings, winners_table
    from gpusampler.analysis.grading import fit_and_sources
    from gpusampler.data.output import check_output, write_text
    from gpusampler.reporting.results import as_page, podium

    fit, sources = fit_and_sources(files[0], files[1:] or None)
    check_output(output, files)
    prizes, columns = Prizes(top, per_band, one_prize, bands), parse_columns(column)
    found = standings(fit, sources, prizes, distance=distance, race=race, columns=columns)
    found.notes.extend(podium(found))
    if output is None or output.suffix.lower() not in (".html", ".htm"):
        return write_with_notes(winners_table(found), output, files)
    for line in found.notes:
        note(line)
    write_text(as_page(found, title), output, inputs=files)
    note(f"Wrote {output}")
