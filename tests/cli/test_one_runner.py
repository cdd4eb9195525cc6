"""One runner's grade: in words in a terminal, and as CSV in a pipe."""

import io
import sys

import pandas as pd
import pytest

import gpusampler
from gpusampler import InputError
from gpusampler.cli.app import run

RUNNER = ["grade", "--sex", "F", "--age", "52", "--time"]


@pytest.mark.parametrize(
    "time, verdict", [("3:41:00", "9:00 inside"), ("3h50", "just on it"), ("4:51:07", "1:01:07 outside")]
)
def test_a_terminal_gets_sentences_and_a_pipe_gets_the_same_as_csv(capsys, monkeypatch, time, verdict):
    assert run([*RUNNER, time]) == 0
    row = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[0]
    assert (row["standard_time"], row["margin_s"]) == ("3:50:00", 13_800 - row["finish_s"])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run([*RUNNER, time]) == 0
    standing, graded, margin = capsys.readouterr().out.splitlines()
    share = float(standing.partition("faster than ")[2].partition("% of women aged 52")[0])
    assert share == pytest.approx(100 - row["percentile"], abs=0.5)
    assert row["graded_time"] in graded and "men aged 28" in graded
    assert margin.startswith(f"Boston asks 3:50; you are {verdict}")


@pytest.mark.parametrize(
    "runner",
    [{"distance": "half", "time": "1:45:00"}, {"age": 16}, {"age": "40-49"}, {"sex": "X"}],
    ids=str,
)
def test_a_runner_whom_the_standard_does_not_cover_has_no_margin(runner):
    runner = {"time": "3:41:00", "sex": "F", "age": 52} | runner
    assert "margin_s" not in gpusampler.grade(**runner)
    with pytest.raises(InputError, match="boston-2026"):
        gpusampler.grade(**runner, standard="boston")


def test_another_standard_can_be_chosen():
    assert gpusampler.grade(time="3:41:00", sex="M", age=62, standard="london")["margin_s"][0] == -420
    own = pd.DataFrame({"band": ["18-49", "50+"], "men": ["40:00", "45:00"], "women": ["45:00", "50:00"]})
    assert gpusampler.grade(time="48:30", sex="F", age=52, distance="10k", standard=own)["margin_s"][0] == 90
