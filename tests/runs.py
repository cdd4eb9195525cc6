"""Helpers for tests of whole runs."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from gpusampler.core.errors import InputError
from gpusampler.trace.file import open_trace

TESTS = Path(__file__).parent
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])]),
    "DASK_DISTRIBUTED__WORKER__PRELOAD": "['toy']",
}


def draws_of(path):
    with open_trace(path) as trace:
        return {name: trace.draws(name) for name in trace.datasets}


def progress_of(path):
    with open_trace(path) as trace:
        return trace.progress


def assert_begins(whole, part):
    """`part` holds the first draws of `whole`, whose later draws may have needed more padding."""
    assert part.keys() == whole.keys()
    for name, values in part.items():
        expected = whole[name][:, : values.shape[1]].astype(float)
        own = tuple(map(slice, values.shape))
        np.testing.assert_array_equal(values, expected[own], err_msg=name)
        expected[own] = np.nan
        assert np.isnan(expected).all(), name


def assert_same_draws(first, second):
    np.testing.assert_equal(draws_of(first), draws_of(second))


@contextmanager
def python(*arguments, **options):
    """A child process that is gone when the block ends."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=ENVIRONMENT, **streams | options
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def command(*arguments, **options):
    """The command line in a process of its own, with the toy model."""
    return python("-c", "import toy; from gpusampler.cli import main; main()", *arguments, **options)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        with suppress(InputError):  # the trace is not there yet
            if condition():
                return
        time.sleep(0.03)
    raise TimeoutError


def wait_for_draws(path, count=1):
    wait_until(lambda: progress_of(path).draws >= count)
