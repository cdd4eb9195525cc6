"""`places`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpusampler.cli.app import FitFile, app, note


@app.command()
def places(
    fit: FitFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="CSV, or GeoJSON if named .geojson or .json."),
    ] = None,
    geojson: Annotated[bool, Option("--geojson", help="Write GeoJSON whatever the name.")] = False,
) -> None:
    """List the places of a `places` fit: centre, 95% ellipse, time spent and visits."""
    from gpusampler.analysis import places as analysis
    from gpusampler.data.output import check_output, write_bytes, write_table

    check_output(output)
    table = analysis.places(fit)
    if table.empty:
        note("no places: each cluster was too brief or too spread out")
    if geojson or (output and output.suffix.lower() in (".geojson", ".json")):
        write_bytes([analysis.to_geojson(table).encode()], output)
    else:
        write_table(table, output)
