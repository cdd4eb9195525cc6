"""Options as the user types them: keywords in Python, and flags on the command line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# The flags that are not simply their keyword with hyphens.
_FLAGS = {
    "columns": "--column",
    "options": "--option",
    "output": "-o",
    "priors": "--prior",
    "round_to": "--round",
    "splits": "--split",
    "waves": "--wave",
}

_on_command_line = False  # not a context variable, as a run's threads must see it too


@contextmanager
def command_line(flags: bool = True) -> Iterator[None]:
    """Within this, messages name flags, or keywords again if `flags` is false."""
    global _on_command_line
    before, _on_command_line = _on_command_line, flags
    try:
        yield
    finally:
        _on_command_line = before


def option(keyword: str, value: object = None) -> str:
    """An option for a message, alone or with a value.

    option("max_time")                    `max_time`                  --max-time
    option("force", True)                 force=True                  --force
    option("columns", {"finish": "Net"})  columns={'finish': 'Net'}   --column finish=Net
    """
    if not _on_command_line:
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = _FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")
    if isinstance(value, Mapping):
        return " ".join(f"{flag} {name}={chosen}" for name, chosen in value.items())
    return flag if value is None or value is True else f"{flag} {value}"
