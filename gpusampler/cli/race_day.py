"""Options that `predict` and `arrivals` share."""

from typing import Annotated

from typer import Option

from gpusampler.core.errors import InputError

CLOCK_HELP = "The time since the gun. No later time is read, and a runner who is overdue at a mat is slower."

CourseOption = Annotated[str | None, Option(metavar="NAME", help="Which of the fit's courses is run.")]
WaveOption = Annotated[
    list[str] | None,
    Option(metavar="WAVE=H:MM:SS", help="When a wave starts, where the file has no start times. Repeatable."),
]


def parse_times(flag: str, example: str, pairs: list[str] | None) -> dict[str, str]:
    """The values of a repeated option such as `--split half=1:45:00`."""
    times: dict[str, str] = {}
    for pair in pairs or ():
        name, _, time = (part.strip() for part in pair.partition("="))
        if not (name and time):
            raise InputError(f"{flag} takes NAME=TIME, such as {example}, not {pair!r}")
        if times.setdefault(name, time) != time:
            raise InputError(f"{flag} {name} is given twice")
    return times
