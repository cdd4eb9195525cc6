"""The Typer application, and the mapping from errors to exit statuses."""

import gc
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from gpusampler.cli.help import Commands
from gpusampler.cli.repeats import StrictCommand
from gpusampler.core.errors import InputError, SamplingError, note
from gpusampler.core.spelling import command_line

BAD_INPUT = 2
UNFINISHED = 3
_KEYBOARD_INTERRUPT = 130  # what Typer makes of Ctrl-C
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_MAY_USE_DASK = {"fit", "resume", "batch"}

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

FitFile = Annotated[Path, typer.Argument(metavar="FIT.h5", help="A trace written by `fit`.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"gpusampler {version('gpusampler')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Fair grades, awards, pace plans and forecasts from race results, by fast MCMC on a CPU or a GPU.

    Exit status: 0 done, 2 bad input or usage, 3 neither converged nor stable.
    """
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit(BAD_INPUT)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"warning: {message}")


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    for command in app.registered_commands:
        command.cls = StrictCommand
    try:
        with warnings.catch_warnings(), command_line():
            warnings.showwarning = _show_warning
            status = app(arguments, prog_name="gpusampler", standalone_mode=False, windows_expand_args=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        note(f"error: {error.format_message()}")
        return BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 1
    except (InputError, OSError) as error:
        note(f"error: {error}")
        return BAD_INPUT
    except SamplingError as error:
        note(f"error: {error}")
        return UNFINISHED
    except MemoryError as error:
        note(f"error: out of memory ({error})")
        return UNFINISHED
    if status == _KEYBOARD_INTERRUPT:
        note("interrupted")
        return UNFINISHED
    return status or 0


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make half a million lasting objects. Searching them for cycles, then and at exit, frees nothing.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, so more would only spin
    if not _MAY_USE_DASK.intersection(sys.argv):  # or xarray would load it, only to ask an array's type
        sys.modules["dask"] = None  # type: ignore[assignment]
    status = run()
    gc.freeze()
    sys.exit(status)
