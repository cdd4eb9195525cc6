"""The command line around a run."""

import os
import sys
from pathlib import Path

import pytest
from runs import progress_of, python

import gpusampler
from gpusampler.backends.cpu.threads import available_threads
from gpusampler.mcmc.convergence import superchain_size
from gpusampler.run import fitting
from gpusampler.run.request import Request
from gpusampler.run.supervision import Observer


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--chains 0", "chains must be a whole number from 1"),
        ("--chains 1", "one chain cannot show convergence"),
        ("--chains two", "Invalid value for '--chains'"),
        ("--draws 0", "draws must be"),
        ("--seed -1", "seed must be"),
        ("--threads 0", "threads must be"),
        ("--max-time 0", "--max-time must be above 0"),
        ("--max-time nan", "--max-time must be a finite number"),
        ("--model nope", "unknown model 'nope'"),
        ("--device tpu", "unknown device 'tpu'"),
        ("--sampler nuts", "unknown sampler 'nuts'"),
        ("--holdout 1", "holdout must be a share"),
        ("--holdout 0.25 --fold 4", "there is no fold 4"),
        ("--prior nu", "--prior takes NAME=VALUE"),
        ("--prior nu=wide", "prior nu must be a finite number"),
        ("--prior nu=1 --prior nu=2", "gives nu twice"),
        ("--option colour=red", "unknown option colour"),
        ("--resume --force", "cannot be combined"),
        ("--colour", "No such option"),
        ("-o missing/run.h5", "there is no folder missing"),
        ("-o .", "not a regular file"),
        ("-o values.txt --force", "is an input"),
    ],
)
def test_a_bad_option_gets_one_line_and_writes_nothing(refused, options, cause):
    output = "" if options.startswith("-o ") else "-o run.h5"
    refused(f"fit TOY {output} {options}", cause)
    assert [path.name for path in Path().iterdir() if path.suffix != ".lock"] == ["values.txt"]
    assert Path("values.txt").read_text() == "1 2 3 6"


@pytest.mark.parametrize(
    ("model", "device", "rows", "expected"),
    [
        ("fair", "cpu", 150, (4, 4, 1)),
        ("fair", "cpu", 250_000, (4, 4, 1)),
        ("fair", "cuda", 250_000, (32, 32, 4)),
        ("pacing", "cuda", 250_000, (4, 4, 1)),
    ],
)
def test_default_batches_suit_the_fit_and_stay_when_it_is_resumed_elsewhere(model, device, rows, expected):
    settings = Request(model=model).settings(device, rows=rows)
    assert (settings.chains, settings.chains_per_launch, superchain_size(settings)) == expected
    assert Request(model=model).settings({"cpu": "cuda", "cuda": "cpu"}[device], settings) == settings


def test_a_missing_trace_is_named_and_nothing_is_left_beside_it(refused):
    refused("summary run.h5", "cannot read run.h5")
    refused("resume run.h5", "cannot read run.h5")
    assert os.listdir() == ["values.txt"]


def test_only_force_with_good_input_replaces_a_trace(cli, refused):
    cli("fit TOY -o run.h5 --draws 2")
    refused("fit TOY -o run.h5", "run.h5 exists")
    refused("fit TOY -o run.h5 --force --option colour=red", "unknown option")
    assert progress_of("run.h5").draws == 2
    cli("fit TOY -o run.h5 --force --draws 3")
    assert progress_of("run.h5").draws == 3


def test_a_log_gets_plain_lines_on_standard_error(cli):
    status, output, errors = cli("fit TOY -o run.h5")
    assert (status, output) == (0, "")
    assert errors[:3] == [
        "Using 4 of 5 rows; skipped: DNF 1",
        "Device: cpu; as requested",
        "Fitting toy until R-hat <= 1.01 and ESS >= 400",
    ]
    assert errors[-1].startswith(
        f"Converged: {progress_of('run.h5').draws} draws in each of 4 chains, R-hat 1.0"
    )
    assert "\x1b" not in "".join(errors)


def test_a_terminal_gets_one_live_line_with_r_hat_and_ess(cli, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    *live, last = cli("fit TOY -o run.h5")[2]
    assert any("\x1b" in line and "R-hat" in line and "ESS" in line for line in live)
    assert "Converged" in last


def test_python_warns_when_it_returns_before_the_target(fit):
    with pytest.warns(UserWarning, match="stopped before its target .out of budget"):
        assert not fit(max_time=1e-9).attrs["converged"]
    with pytest.raises(gpusampler.InputError, match="expected a fit or a trace's path, not int"):
        gpusampler.summary(3)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_cpu_affinity(monkeypatch):
    monkeypatch.setattr(fitting, "available_threads", available_threads)
    allowed = os.sched_getaffinity(0)
    try:
        for cores in (allowed, {min(allowed)}):
            os.sched_setaffinity(0, cores)
            with fitting.resources("cpu", None, None, None, Observer()) as (_, controls):
                assert controls.threads == len(cores)
    finally:
        os.sched_setaffinity(0, allowed)


def modules_loaded_by(*arguments):
    code = "import sys, toy" if "toy" in arguments else "import sys"
    code += "; from gpusampler.cli.app import run; run(sys.argv[1:]); print(*sys.modules)"
    with python("-c", code, *arguments) as child:
        return set(child.communicate()[0].splitlines()[-1].split())


def test_commands_import_only_what_they_use():
    unused = {"xarray", "matplotlib", "arviz_stats", "scipy.stats", "distributed"}
    assert not modules_loaded_by("--help") & {"numpy", "pandas", "h5py"}
    assert (
        not modules_loaded_by("fit", "values.txt", "--model", "toy", "-o", "run.h5", "--draws", "5") & unused
    )
    assert progress_of("run.h5").draws == 5
    assert not modules_loaded_by("summary", "run.h5") & {"numba", *unused}
    sample = Path(__file__).parents[2] / "data/sample.csv"
    assert not modules_loaded_by("check", sample) & {"numba", "bs4", "pyproj", *unused}
    assert not modules_loaded_by("grade", sample) & {"scipy.optimize", "scipy.spatial", "scipy.ndimage"}
