from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from gpusampler.core.spelling import command_line
from gpusampler.data.results import read_results
from gpusampler.data.simulate import simulate_results


@pytest.fixture(scope="session")
def truth():
    """A marathon of 120 runners in seconds, in order of finish. Not to be changed."""
    return simulate_results(120, splits=True, seed=6).drop(columns=["race", "year"])


@pytest.fixture
def flags_in_messages(request):
    """Messages name options as the command line does, except in the tests of their Python spelling."""
    with nullcontext() if "in_python" in request.node.name else command_line():
        yield


@pytest.fixture
def save(tmp_path):
    """Write text, bytes, a DataFrame or a dictionary of columns, and return the path."""

    def write(content, name="valley-2020.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            pd.DataFrame(content).to_csv(path, index=False, **options)
        return path

    return write


@pytest.fixture
def read(save):
    """Save a file and read it. Keywords are `--column` choices."""
    return lambda content, **columns: read_results(save(content), columns=columns)


@pytest.fixture
def assert_true_runners(truth):
    def check(results):
        runners = results.runners
        assert list(runners["skipped"]) == [""] * len(truth)
        assert list(runners["sex"]) == list(truth["sex"])
        np.testing.assert_array_equal(runners["age_low"], truth["age"])
        np.testing.assert_allclose(runners["finish_s"], truth["finish_s"], rtol=0, atol=0.5)

    return check
