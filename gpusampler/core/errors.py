"""Errors and notes that are meant for the user."""

import os
import sys


class InputError(ValueError):
    """A file, option or setting that cannot be used. The message is one line that names the cause."""


class SamplingError(RuntimeError):
    """A run that cannot go on. Its committed draws are kept."""


class UnconvergedWarning(UserWarning):
    """A result was made from a fit that has not converged."""


def note(message: object) -> None:
    """Print one line on standard error. Work goes on if nobody reads it any more, as after `| head`."""
    try:
        if sys.stderr:
            print(" ".join(str(message).splitlines()), file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # or the flush at exit fails again
