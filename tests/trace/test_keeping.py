"""A fit can be cited, saved from memory, and used on more files as it read its own."""

import hashlib
import json
import pickle
import shutil
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

import gpusampler
from gpusampler.cli.app import run
from gpusampler.data.checksums import checksums
from gpusampler.data.simulate import simulate_results

pytestmark = pytest.mark.filterwarnings("ignore::gpusampler.UnconvergedWarning")
FIXTURES = Path(__file__).parent / "fixtures"
QUICK = {"model": "addp", "draws": 10, "warmup": 10, "chains": 2, "device": "cpu", "threads": 1}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_results(200).to_csv("town.csv", index=False)


def test_a_trace_records_its_version_priors_and_inputs_and_keeps_them_when_resumed():
    gpusampler.fit("town.csv", "fit.h5", priors={"nu": 7}, **QUICK | {"model": "fair"})
    attrs = gpusampler.resume("fit.h5", draws=12, device="cpu", threads=1).attrs
    assert attrs["gpusampler_version"] == version("gpusampler")
    digest = hashlib.sha256(Path("town.csv").read_bytes()).hexdigest()
    assert json.loads(attrs["inputs"]) == [{"name": "town.csv", "sha256": digest}]
    priors = json.loads(attrs["priors"])
    assert priors["nu"] == 7 and priors["sigma_shape"] == 200
    again = gpusampler.fit("town.csv", priors=priors, **QUICK | {"model": "fair", "draws": 12})
    assert again["posterior"].equals(
        gpusampler.open_fit("fit.h5")["posterior"],
    )


def test_an_older_trace_is_not_given_this_version_when_resumed():
    shutil.copy(FIXTURES / "format-1-fair.h5", "old.h5")
    draws = gpusampler.open_fit("old.h5").attrs["draws"] + 1
    assert "gpusampler_version" not in gpusampler.resume("old.h5", draws=draws, device="cpu", threads=1).attrs


def test_a_frames_checksum_follows_its_content():
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": [["x"], None], "c": ["p", "q"]})
    others = frame[::-1], frame.assign(a=[1.5, 2.6]), frame.rename(columns={"a": "d"})
    assert checksums(frame) == checksums(frame.set_axis([7, 8]))
    assert len({each["sha256"] for each in checksums([frame, *others])}) == 4


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
@pytest.mark.parametrize(
    ("model", "answer"),
    [("fair", gpusampler.table), ("pacing", gpusampler.patterns), ("places", gpusampler.places)],
)
def test_a_fit_saved_from_memory_gives_the_same_answers(model, answer, engine):
    fit = gpusampler.open_fit(FIXTURES / f"format-1-{model}.h5")
    fit.to_netcdf("saved.nc", engine=engine)
    assert gpusampler.open_fit("saved.nc").identical(fit)
    pd.testing.assert_frame_equal(answer("saved.nc"), answer(fit))
    pd.testing.assert_frame_equal(gpusampler.summary("saved.nc"), gpusampler.summary(fit))


def test_commands_read_a_saved_fit_and_say_why_it_cannot_go_on(capsys):
    gpusampler.fit("town.csv", **QUICK).to_netcdf("saved.h5")
    assert gpusampler.open_fit("saved.h5", max_draws=5)["posterior"].sizes["draw"] == 5
    for line in ("summary saved.h5 --json", "grade saved.h5 town.csv", "score saved.h5 town.csv"):
        assert run(line.split()) == 0
    assert run(["resume", "saved.h5"]) == 2
    assert "saved from memory" in capsys.readouterr().err


def test_a_fit_shows_a_few_lines_and_its_groups_show_their_arrays():
    fit = gpusampler.fit("town.csv", holdout=0.2, **QUICK)
    for text in (str(fit), fit._repr_html_(), repr(pickle.loads(pickle.dumps(fit)))):
        assert len(text) < 1000
        assert all(x in text for x in ("addp", "NOT CONVERGED", "200 of 200 rows, with 20% held out"))
    assert "shift_min" in repr(fit["posterior"]) and "shift_min" in fit["posterior"]._repr_html_()


def test_grade_reads_the_columns_that_the_fit_chose():
    rows = pd.read_csv("town.csv").assign(adjusted=lambda rows: rows["finish_s"] + 1200)
    fit = gpusampler.fit(rows, columns={"time": "adjusted"}, **QUICK)

    def graded(rows, **columns):
        return gpusampler.grade(fit, rows[:20], columns=columns)["graded_s"].tolist()

    chosen, plain = graded(rows, finish="adjusted"), graded(rows.drop(columns="adjusted"))
    assert graded(rows) == chosen != plain
    assert graded(rows, finish="finish_s") == plain


def test_a_constant_or_a_position_holds_only_for_the_fitted_file():
    rows = pd.read_csv("town.csv").drop(columns="sex").rename(columns={"finish_s": "result_s"})
    rows.to_csv("women.csv", index=False)
    fit = gpusampler.fit("women.csv", columns={"sex": "F", "finish": 4}, **QUICK)
    shutil.copy("women.csv", "copy.csv")
    assert gpusampler.grade(fit, "copy.csv")["graded_s"].notna().all()
    with pytest.raises(gpusampler.InputError, match="no column was found for sex"):
        gpusampler.grade(fit, pd.read_csv("town.csv").drop(columns="sex"))
