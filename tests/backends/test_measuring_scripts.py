"""Dry runs of the scripts that measure the CUDA back end, so that they work when a GPU is at hand."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from emulator import emulated_cupy, nvrtc, stand_in

TINY = ["--scale", "0.001", "--chains", "3"]
SOME_PARTS = "tests|start|numpyro|iterations|agreement|^addp on|^pacing on|^forecast on"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module


def test_gpu_check_measures_each_kind_of_part_on_the_emulator(script, emulated, tmp_path, monkeypatch):
    for tool, line in [("compute-sanitizer", 'test "$2" = memcheck'), ("nvidia-smi", "echo 20; echo 60")]:
        (tmp_path / tool).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setitem(sys.modules, "cupy", emulated_cupy())
    monkeypatch.setitem(sys.modules, "numpyro", None)
    monkeypatch.setattr(subprocess.Popen, "terminate", subprocess.Popen.wait)  # until the samples are out
    check, users = script("gpu_check"), []
    run, open_stream = check.run, stand_in.Stream.__init__

    def run_alone(*arguments):
        assert not users, "the GPU admits one process"
        users.append("a child")
        try:
            return run(*arguments)
        finally:
            users.clear()

    monkeypatch.setattr(check, "run", run_alone)
    monkeypatch.setattr(
        stand_in.Stream, "__init__", lambda *a, **k: (users.append("us"), open_stream(*a, **k))[1]
    )
    status = check.main(["--dry-run", *TINY, "--only", SOME_PARTS, "-o", str(tmp_path / "out.json")])
    report = json.loads((tmp_path / "out.json").read_text())
    parts = report["parts"]
    assert list(parts)[:3] == ["tests", "start", "numpyro"]
    tests = {name: run["status"] for name, run in parts.pop("tests").items()}
    assert tests == {"gpu tests": "passed", "memcheck": "passed", "racecheck": "failed"}
    assert status == 1
    assert [part["output"] for part in parts.values() if part.get("status") == "failed"] == []
    assert report["gpu"].startswith("emulated")
    assert {"sweep", "likelihood", "spread", "trajectory"} <= parts["fair iterations"]["kernels"].keys()
    for model in ("addp", "pacing", "forecast"):
        assert parts[f"{model} iterations"]["pairs_per_second"] > 0
        assert 0 < parts[f"{model} iterations"]["busy_share"] < 1
        assert parts[f"{model} on cuda"]["busy_share"] == pytest.approx(0.4)
    assert report["targets"]["seconds for addp"] == {"measured": None, "at most": 3, "met": False}


@pytest.mark.parametrize(
    ("r_hat", "platform", "expected"),
    [
        (1.0, "gpu", [(60, True), (75, False)]),
        (1.0, "cpu", [(60, True), (None, False)]),
        (1.1, "gpu", [(None, False)] * 2),
    ],
)
def test_a_speed_up_counts_only_for_mixed_chains_and_a_peer_on_the_gpu(script, r_hat, platform, expected):
    targets = script("gpu_check").targets(
        {
            "addp on cuda, many chains": {"ess_per_second": 600, "r_hat": r_hat},
            "addp on cpu": {"ess_per_second": 10, "r_hat": 1.0},
            "numpyro": {"ess_per_second": 8, "platform": platform},
        }
    )
    assert [(x["measured"], x["met"]) for name, x in targets.items() if name.startswith("ESS/s")] == expected


def test_posteriors_are_compared_in_standard_errors_where_both_mixed(script):
    cpu = pd.DataFrame({"mean": [1.0, 2], "sd": 1.0, "ess_bulk": 200, "r_hat": 1.0})
    fits = {"a on cpu": cpu, "a on cuda": cpu.assign(mean=[1, 2.3]), "b on cuda": cpu}
    fits |= {"c on cpu": cpu, "c on cuda": cpu.assign(r_hat=1.5)}
    found = script("gpu_check").compare_posteriors(fits, 0)
    assert list(found) == ["a"]
    assert found["a"]["largest, in standard errors"] == pytest.approx(3)


def test_gpu_check_says_when_there_is_no_gpu(script, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(SystemExit, match="2"):
        script("gpu_check").main([])
    assert "no usable GPU" in capsys.readouterr().err


def test_the_report_counts_launches_and_copies(script, capsys):
    script("kernel_report").main(
        ["host", *TINY, "--models", "addp", "pacing", "forecast", "--warm-seconds", "0"]
    )
    header, _, *rows = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    table = pd.DataFrame(rows, columns=header).set_index("model")
    assert table["launches"].astype(int).between(1, 200).all()
    assert float(table["waits"]["addp"]) <= 3


@pytest.mark.skipif(nvrtc.library() is None, reason="NVRTC is not installed")
def test_the_sweeps_inner_loop_keeps_up_with_the_exponentials(script):
    """A warp's exponential takes 8 of its scheduler's instruction slots."""
    rows = script("kernel_report").kernel_rows("sm_90", "shifted_sweep")
    sweep = next(rows)
    assert 4 <= float(sweep["inner loop"]) <= 8
