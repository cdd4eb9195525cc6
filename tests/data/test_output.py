import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.data import output
from gpusampler.data.output import append_columns, format_times, write_table
from gpusampler.data.results import read_results

PAGE = '\n<!doctype html>\n<p>…</p><footer class="column">Made by gpusampler 0.1.0 from a fit</footer>'
GRADES = ["percentile", "percentile_low", "graded_s", "graded_time", "relative_to", "flag", "reason"]
GRADED = pd.DataFrame({"name": ["Zoë"], "time": ["3:45:12"]} | dict.fromkeys(GRADES, 1))
SHIFTS = pd.DataFrame({"sex": ["F"], "age": 40, "shift_min": 30.5, "low": 29.0, "high": 32.0})
SUFFIXES = [".csv", ".csv.gz", ".XLSX", ".parquet", ".txt"]


def cells(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_every_row_comes_back_in_order_and_unchanged(encoding, save, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_BLOCK_ROWS", 2)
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
    for path, cause in (
        (source, "an input"),
        (trace, "not a table or page"),
        (tmp_path / "no/o.csv", "does not exist"),
    ):
        with pytest.raises(InputError, match=cause):
            write_table(table, path, inputs=[str(tmp_path / "*.csv")])
    assert source.read_text() == "mine"


def test_a_failed_write_leaves_the_old_file(save, tmp_path):
    def blocks():
        yield b"new"
        raise OSError(28, "No space left on device")

    path = save(PAGE)
    with pytest.raises(InputError, match="No space"):
        output.write_bytes(blocks(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == (PAGE, [path])


def test_formatted_times():
    assert list(format_times([3599.6, 90061, -75, np.nan, np.inf])) == [
        "1:00:00",
        "25:01:01",
        "-0:01:15",
        "",
        "",
    ]


def assert_refused(path, cause, table=SHIFTS):
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        write_table(table, path)
    with pytest.raises(InputError):
        output.write_bytes([PAGE.encode()], path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "content",
    [
        "sex,age,finish_s\nF,40,12000\n",
        "sex,band,time\nF,18-34,3:30:00\n",
        "<!doctype html><p>Our results, graded with gpusampler</p>",
        '{"type": "FeatureCollection", "features": []}',
        "\n",
        b"\xff\xd8\xff\xe0\0\x10JFIF",
        b"PK\x03\x04 cut off",
        b"PAR1 cut off",
        b"\x1f\x8b cut off",
        gzip.compress(b"sex,age,finish_s\nF,40,12000\n", mtime=0),
        GRADED.assign(prize="wine").to_csv(index=False, lineterminator="\n"),
        SHIFTS.to_csv(index=False, lineterminator="\r\n"),
    ],
    ids=lambda content: ascii(content[:20]),
)
def test_a_users_file_is_never_replaced(content, save):
    path = save(content)
    assert_refused(path, "not a table or page")
    with pytest.raises(InputError):
        output.check_output(path)


def test_a_link_to_a_users_file_is_not_followed_to_replace_it(save, tmp_path):
    (tmp_path / "link.csv").symlink_to(save("mine"))
    assert_refused(tmp_path / "link.csv", "not a table or page")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_empty_files_and_our_own_output_are_replaced(suffix, save):
    path, seen = save("", f"out{suffix}"), set()
    for table in (SHIFTS, SHIFTS.assign(fit_converged=False), GRADED, GRADED.assign(name="Bo")):
        write_table(table, path)
        seen.add(path.read_bytes())
    assert len(seen) == 4
    assert_refused(path, "holds graded results")


def test_a_graded_file_that_was_fitted_is_kept(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    kept, other = tmp_path / "town.csv", tmp_path / "out/town.csv"
    write_table(GRADED, kept)
    write_table(GRADED, other)
    table = GRADED.assign(name="Bo")
    table.attrs["fitted_files"] = ["town.csv"]
    assert_refused(kept, "was fitted", table)
    monkeypatch.chdir(tmp_path)
    assert_refused(kept, "was fitted", table)
    write_table(table, other)
    assert cells(other)[1][0] == "Bo"


def test_a_workbook_that_someone_has_saved_is_theirs(tmp_path):
    path = tmp_path / "shifts.xlsx"
    write_table(SHIFTS, path)
    book = openpyxl.load_workbook(path)
    book.active["H5"] = "ask Bo"
    book.save(path)
    assert_refused(path, "not a table or page")


def test_the_name_chooses_the_format_and_text_stays_text(tmp_path):
    texts = ["007", "=1+1", "{=A1}", "1e3", "TRUE", "https://a.example", "Zoë ", "<r><t>a</t></r>", "3:45:12"]
    table = pd.DataFrame({"=bib": texts, "rank": pd.array([None, *range(8)], "Int64"), "s": 1.5, "ok": True})
    for suffix in SUFFIXES:
        write_table(table, tmp_path / f"o{suffix}")
    assert gzip.decompress((tmp_path / "o.csv.gz").read_bytes()) == (tmp_path / "o.csv").read_bytes()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "o.parquet").astype(table.dtypes), table)
    sheet = openpyxl.load_workbook(tmp_path / "o.XLSX").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ["=bib", *texts]]
    assert [[cell.value for cell in sheet[row][1:]] for row in (2, 3)] == [[None, 1.5, True], [0, 1.5, True]]


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    for name, table, cause in (
        ("o.xlsx", pd.DataFrame({"a": np.zeros(2**20)}), "cannot hold 1,048,576 rows"),
        ("o.xlsx", pd.DataFrame({"a": ["x" * 40_000]}), "longer than Excel's"),
        ("o.xls", SHIFTS, "written as .csv"),
    ):
        with pytest.raises(InputError, match=cause):
            write_table(table, tmp_path / name)
    with pytest.raises(InputError, match="only tables"):
        output.write_bytes([PAGE.encode()], tmp_path / "o.xlsx")
    assert not list(tmp_path.iterdir())
