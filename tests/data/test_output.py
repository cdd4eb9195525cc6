import csv

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.data import output
from gpusampler.data.output import append_columns, format_times, write_table
from gpusampler.data.results import read_results


def cells(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_every_row_comes_back_in_order_and_unchanged(encoding, save, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_CHUNK_ROWS", 2)
    rows = [
        ["Name", "Zip", "Sex", "Age", "Time", "Grade"],
        ["Zoë Müller-Šimek", "02134", "F", "34", "3:45:12", "61.50"],
        ['José "Pepe" O’Neil', "", "M", "", "DNF", "1e3"],
        ["Åberg, Bø; €", "10001", "X", "51", "-", "NA"],
    ]
    results = read_results(save(rows, header=False, encoding=encoding), keep_rows=True)
    write_table(append_columns(results.rows, {"why": results.runners["skipped"]}), tmp_path / "out.csv")
    reasons = ["why", "", "did not finish", "no finish time"]
    assert cells(tmp_path / "out.csv") == [[*row, why] for row, why in zip(rows, reasons, strict=True)]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_stay_text(dtype, tmp_path):
    formulas = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=A1", "\r=A1", " =A1", '=HYPERLINK("a","b")']
    harmless = ["-", "-3.5", "+1:20", "a=b", "x;=A1"]
    write_table(
        pd.DataFrame({"=name": pd.Series(formulas + harmless, dtype=dtype), "n": -1.5}), tmp_path / "o"
    )
    expected = [[text, "-1.5"] for text in [f"'{formula}" for formula in formulas] + harmless]
    assert cells(tmp_path / "o") == [["'=name", "n"], *expected]
    assert b'"x;=A1"' in (tmp_path / "o").read_bytes()


def test_results_never_replace_an_input_column():
    rows = pd.DataFrame({"rank": [2, 1], "input_rank": [4, 3]}, index=[9, 9])
    joined = append_columns(rows, {"rank": pd.Series([5, 6])})
    assert joined.to_dict("list") == {"input_input_rank": [2, 1], "input_rank": [4, 3], "rank": [5, 6]}


def test_inputs_and_traces_are_never_overwritten(save, tmp_path):
    table, source, trace = pd.DataFrame({"a": [1]}), save("mine"), save(b"\x89HDF\r\n\x1a\n", "fit.h5")
    for path, cause in ((source, "an input"), (trace, "a trace"), (tmp_path / "no/o.csv", "does not exist")):
        with pytest.raises(InputError, match=cause):
            write_table(table, path, inputs=[str(tmp_path / "*.csv")])
    assert source.read_text() == "mine"


def test_a_failed_write_leaves_the_old_file(save, tmp_path):
    def blocks():
        yield b"new"
        raise OSError(28, "No space left on device")

    path = save("old")
    with pytest.raises(InputError, match="No space"):
        output.write_bytes(blocks(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_formatted_times():
    assert list(format_times([3599.6, 90061, -75, np.nan, np.inf])) == [
        "1:00:00",
        "25:01:01",
        "-0:01:15",
        "",
        "",
    ]
