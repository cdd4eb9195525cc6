import io
import json
import warnings

import pandas as pd
import pytest

import gpusampler
from gpusampler.cli.app import run


@pytest.fixture
def command(fitted, trace, capfd):
    """Runs a command on the default model's fit, and gives its status, output and notes."""
    fitted("fair")

    def call(name, *arguments):
        warnings.simplefilter("always")
        status = run([name, str(trace("fair")), *map(str, arguments)])
        return status, *capfd.readouterr()

    return call


def test_grade_keeps_text_as_text_and_says_what_a_percentile_is(command, fitted, tmp_path):
    path = tmp_path / "club.csv"
    path.write_bytes("Name;Sex;Age;Time\nZoë;W;45;3:30:00\n=1+1;M;50;DNF\n".encode("cp1252"))
    status, output, notes = command("grade", path, "--race", "demo-2020", "--in-race", "demo-2021")
    rows = pd.read_csv(io.StringIO(output))
    assert status == 0 and list(rows["Name"]) == ["Zoë", "'=1+1"]
    assert list(rows["reason"].isna()) == [True, False] and not rows["fit_converged"].any()
    assert "relative to the field" in notes and "has not converged" in notes

    typed = ["--time", "3:30:00", "--sex", "F", "--age", 45, "--race", "demo-2020", "--in-race", "demo-2021"]
    alone = pd.read_csv(io.StringIO(command("grade", *typed)[1]))
    names = ["percentile", "graded_s", "graded_time", "equivalent_s", "relative_to"]
    assert list(alone[names].iloc[0]) == list(rows[names].iloc[0])

    before = path.read_bytes()
    assert command("grade", path, "-o", path)[0] == 2 and path.read_bytes() == before


def test_grade_writes_in_blocks_what_its_twin_returns_whole(command, field, trace, tmp_path, monkeypatch):
    monkeypatch.setattr("gpusampler.data.output._BLOCK_ROWS", 700)
    path, written = tmp_path / "field.csv", tmp_path / "graded.parquet"
    pd.concat([field[::6], field[:60:6].assign(age=None), field[:60:6]]).to_csv(path, index=False)
    whole = gpusampler.grade(trace("fair"), path)
    assert command("grade", path, "-o", written)[0] == 0
    for table in (pd.read_parquet(written), pd.read_csv(io.StringIO(command("grade", path)[1]))):
        assert list(table) == list(whole) and list(table["graded_time"].fillna("")) == list(
            whole["graded_time"]
        )
        numbers = whole.select_dtypes("number").astype(float)
        pd.testing.assert_frame_equal(table[numbers.columns].astype(float), numbers)
    assert list(whole["graded_rank_high"][:10]) == list(whole["graded_rank_high"][-10:])


def test_standards_are_readable_back(command, tmp_path):
    path = tmp_path / "ours.csv"
    assert (
        command("standards", "--top", "5%", "--bands", "18-39,40-59,60+", "--round", 300, "-o", path)[0] == 0
    )
    back, written = pd.read_csv(io.StringIO(command("standards", "--standard", path)[1])), pd.read_csv(path)
    pd.testing.assert_frame_equal(back, written[back.columns])
    assert "secondary sources" in command("standards", "--standard", "boston-2020")[2]


def test_table_and_score_give_what_python_gives(command, fitted):
    written = pd.read_csv(io.StringIO(command("table", "--of", "sex-gap")[1]))
    facts = json.loads(command("score", "--json")[1])
    assert f"{facts['mean_log_density']:.4f}" in command("score")[1]
    with pytest.warns(UserWarning, match="has not converged"):
        pd.testing.assert_frame_equal(written, gpusampler.table(fitted("fair"), "sex-gap"))
        assert facts == gpusampler.score(fitted("fair")).to_dict()
    assert facts["converged"] is False and facts["scored"] == 2400


@pytest.mark.parametrize(
    "arguments",
    [("table", "--of", "nothing"), ("grade",), ("grade", "absent.csv"), ("standards", "--top", 2)],
)
def test_bad_usage_gets_one_line(command, arguments):
    status, output, notes = command(*arguments)
    assert (status, output, notes.count("\n")) == (2, "", 1)


def test_group_names_a_column_with_a_file_and_a_value_without(field, fit_quickly, tmp_path, capfd):
    rows, trace, file = field[::20].drop(columns="age"), tmp_path / "fit.h5", tmp_path / "rows.csv"
    fit_quickly(
        rows.rename(columns={"sex": "team"}), trace, model="addp", columns={"group": "team"}, draws=20
    )
    rows.rename(columns={"sex": "side"})[:1].assign(side="F", finish_s=14_400).to_csv(file, index=False)
    graded = []
    for arguments in ([str(file), "--group", "side"], ["--time", "4:00:00", "--group", "F"]):
        assert run(["grade", str(trace), *arguments]) == 0
        graded.append(pd.read_csv(io.StringIO(capfd.readouterr().out))["graded_s"].item())
    assert graded[0] == graded[1] == pytest.approx(14_400 - 28 * 60, abs=600)
    assert run(["grade", str(trace), str(file), "--covariate", "year"]) == 2
