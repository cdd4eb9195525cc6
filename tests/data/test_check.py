import json
from unittest.mock import Mock

import pytest

import gpusampler
from gpusampler.cli.app import run
from gpusampler.data import tables

pytestmark = pytest.mark.usefixtures("flags_in_messages")


def test_json(truth, save, capfd):
    frame = truth.assign(status=["DNF", "DQ"] + [""] * 118)
    frame.loc[2, "age"], frame.loc[3, "10k"], frame.loc[4, "half"] = 108, 0, frame.loc[4, "20k"]
    assert run(["check", str(save(frame)), "--json"]) == 0
    facts = json.loads(capfd.readouterr().out)
    assert (facts["rows"], facts["usable"], facts["complete_splits"]) == (120, 117, 115)
    assert facts["women"] == (truth["sex"][3:] == "F").sum()
    assert facts["median_finish_s"] == truth["finish_s"][3:].median()
    assert facts["skipped"] == {"did not finish": 1, "disqualified": 1, "implausible age": 1}
    assert "row 5" in facts["split_problem"]


def test_text_names_the_columns(truth, save, capfd):
    assert run(["check", str(save(truth.rename(columns={"age": "Años"}))), "--column", "age=años"]) == 0
    text = capfd.readouterr().out
    for line in ("age = Años", "finish = finish_s (seconds)", "120 usable", "120 of them in valley-2020"):
        assert line in text


@pytest.mark.parametrize("model", ["addp", "pacing"])
def test_a_model_is_checked_without_reading_the_file_again(model, truth, save, monkeypatch):
    path, read = save(truth), Mock(wraps=tables._read_bytes)
    monkeypatch.setattr(tables, "_read_bytes", read)
    assert gpusampler.check(path, model=model)["usable"] == len(truth) and read.call_count == 1


def test_a_file_with_no_usable_row_says_why(truth):
    facts = gpusampler.check(truth.drop(columns="age"))
    assert (facts["usable"], facts["median_finish_s"]) == (0, None)
    assert "no age (120)" in facts["problem"] and "--column age=" in facts["problem"]
    assert "nothing below the header" in gpusampler.check(truth[:0])["problem"]


def test_fit_refuses_the_loss_that_check_reports(truth, save, tmp_path, capfd):
    path = str(save(truth.assign(sex=truth["sex"].replace("F", "Q"))))
    problem = gpusampler.check(path)["problem"]
    assert "'Q'" in problem
    assert run(["fit", path, "-o", str(tmp_path / "fit.h5")]) == 2
    assert problem in capfd.readouterr().err


def test_the_distance_reaches_the_reader(truth, save, tmp_path, capfd):
    path = str(save(truth[["sex", "age"]].assign(time=truth["finish_s"] * 0.4)))
    assert run(["check", path, "--distance", "10mi", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["distances_km"] == {"valley-2020": 16.09344}
    assert run(["fit", path, "--distance", "marathon", "-o", str(tmp_path / "fit.h5")]) == 2
    assert "impossible time" in capfd.readouterr().err
    with pytest.raises(gpusampler.InputError, match="impossible time"):
        gpusampler.fit(path, distance="marathon")


def test_a_column_of_splits_sixty_times_too_large_is_named(truth):
    assert gpusampler.check(truth)["split_problem"] is None
    facts = gpusampler.check(truth.assign(**{"5k": 60 * truth["5k"]}))
    assert (facts["usable"], facts["complete_splits"]) == (120, 0)
    assert "5k is 60 times too large" in facts["split_problem"]


@pytest.mark.parametrize("options", [["--column", "finish"], ["--column", "unit=furlongs"], ["absent.csv"]])
def test_bad_input_gets_one_line_and_status_2(options, truth, save, capfd):
    assert run(["check", str(save(truth)), *options]) == 2
    printed = capfd.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
