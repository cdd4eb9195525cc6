"""Fixtures for tests that run the toy family. A folder's conftest imports them."""

import os

import pytest
import toy  # noqa: F401  (registers its family)

import gpusampler
from gpusampler.cli.app import run


@pytest.fixture(autouse=True)
def toy_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # only a power cut could tell
    monkeypatch.chdir(tmp_path)
    (tmp_path / "values.txt").write_text("1 2 3 6")


@pytest.fixture
def fit():
    def fit(output=None, **options):
        return gpusampler.fit("values.txt", output, **{"model": "toy", "device": "cpu"} | options)

    return fit


@pytest.fixture
def cli(capsys):
    """Runs a command line, and gives its status, output and error lines."""

    def cli(line):
        capsys.readouterr()
        usual = [each for each in ("--model toy", "--device cpu") if each.split()[0] not in line.split()]
        status = run(line.replace("TOY", " ".join(["values.txt", *usual])).split())
        output, errors = capsys.readouterr()
        return status, output, errors.splitlines()

    return cli


@pytest.fixture
def refused(cli):
    """Asserts that a command line gets one line that names the cause, and status 2."""

    def refused(line, cause):
        status, output, errors = cli(line)
        assert (status, output, len(errors)) == (2, "", 1), errors
        assert cause in errors[0]

    return refused
