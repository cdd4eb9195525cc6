"""The reader's options, which the commands with a results file share."""

from typing import Annotated

import typer

from gpusampler.core.errors import InputError

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=COLUMN",
        help="Take FIELD (finish, sex, age, 10k, ...) from COLUMN, a name or a position from 1. Repeatable.",
        show_default=False,
    ),
]
DistanceOption = Annotated[
    str | None,
    typer.Option(
        "--distance",
        metavar="D",
        help="The race's length: marathon, half, 10k, 10mi, 5000m, ... By default, as the file shows it.",
        show_default=False,
    ),
]
_AXES = "Other quantities"
OutcomeOption = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Any measured quantity, in the place of times.", rich_help_panel=_AXES
    ),
]
CovariateOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Numbers in the place of age.", rich_help_panel=_AXES)
]
GroupOption = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Labels in the place of sex. Repeatable.", rich_help_panel=_AXES),
]


def parse_columns(pairs: list[str] | None) -> dict[str, str]:
    """Turn repeated `--column FIELD=COLUMN` into the reader's `columns`."""
    columns: dict[str, str] = {}
    for pair in pairs or ():
        field, equals, column = (part.strip() for part in pair.partition("="))
        if not (field and equals):
            raise InputError(f"--column takes FIELD=COLUMN, such as finish=netTime, not {pair!r}")
        if columns.setdefault(field, column) != column:
            raise InputError(f"--column gives {field} twice: {columns[field]!r} and {column!r}")
    return columns
