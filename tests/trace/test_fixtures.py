"""Traces that earlier versions wrote still open, summarise and resume."""

import shutil

import pytest
from make_trace_fixture import FIXTURES, make_fixture
from runs import assert_begins, draws_of

import gpusampler


@pytest.mark.parametrize("name", ["fresh", *sorted(path.name for path in FIXTURES.glob("*.h5"))])
def test_a_stored_trace_opens_summarises_and_resumes(name, tmp_path):
    path = make_fixture(tmp_path) if name == "fresh" else shutil.copy(FIXTURES / name, tmp_path)
    fit, stored = gpusampler.open_fit(path), draws_of(path)
    sigma = fit["posterior"]["sigma_min"]
    assert gpusampler.summary(path).loc["sigma_min", "mean"] == pytest.approx(float(sigma.mean()))

    longer = gpusampler.resume(path, draws=fit.attrs["draws"] + 4, device="cpu")["posterior"]["sigma_min"]
    assert_begins(draws_of(path), stored)
    assert longer.shape == (sigma.shape[0], sigma.shape[1] + 4)
    assert float(longer[:, -4:].mean()) == pytest.approx(float(sigma.mean()), rel=0.5)
