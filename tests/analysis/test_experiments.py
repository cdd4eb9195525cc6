"""The commands behind docs/paper.md and docs/grading.md, on small simulated races."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import gpusampler
from gpusampler.data.simulate import simulate_results

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
RACES = [f"nyc-{year}" for year in (*range(2006, 2012), 2021)]
RACES += ["boston-2010", "boston-2011", "london-2014", "london-2015"]


def run(script, *arguments):
    command = [sys.executable, EXPERIMENTS / script, *arguments, "--draws", "8"]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "races").mkdir()
    for seed, name in enumerate(RACES):
        field = simulate_results(400, splits=True, seed=seed).drop(columns=["race", "year"])
        field.to_csv(folder / "races" / f"{name}.csv", index=False)
    factors = pd.DataFrame({"sex": ["M", "F"]}).merge(pd.DataFrame({"age": range(5, 101)}), how="cross")
    factors = factors.eval("factor = 1 - (age - 28) ** 2 / 9000").assign(edition=2010, open_standard_s=7400)
    factors.to_csv(folder / "marathon-age-factors.csv", index=False)
    return folder


def test_the_paper_is_remade_and_its_fits_are_used_again(data, tmp_path):
    done = run("reproduce_paper.py", data, tmp_path)
    assert done.returncode == 3, done.stderr
    assert "Not converged" in (tmp_path / "ages.md").read_text("utf-8")
    for number in range(4, 14):
        assert (tmp_path / f"figure-{number:02}.png").read_bytes().startswith(b"\x89PNG")
    fit, table = tmp_path / "nyc-interaction.h5", pd.read_csv(tmp_path / "table-2.csv")
    expected = gpusampler.table(fit).query("18 <= age <= 69")
    assert list(table["shift_min"]) == list(expected["shift_min"])

    changed = fit.stat().st_mtime_ns
    again = run("reproduce_paper.py", data, tmp_path, "--only", "ages")
    assert fit.stat().st_mtime_ns == changed
    assert again.stdout.partition("**Not")[0] in done.stdout


def test_a_missing_race_is_named(tmp_path):
    done = run("reproduce_paper.py", tmp_path, tmp_path / "out")
    assert done.returncode == 2
    assert "has no file for nyc-2006" in done.stderr
