"""However a table is saved, it gives the same runners."""

import datetime
import gzip

import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.core import limits
from gpusampler.data.output import format_times
from gpusampler.data.results import read_results

pytestmark = pytest.mark.usefixtures("flags_in_messages")


@pytest.fixture
def listing(truth):
    return pd.DataFrame(
        {
            "Name": "Müller, Zoë",
            "Sex": truth["sex"],
            "Age": truth["age"],
            "Time": format_times(truth["finish_s"]),
        }
    )


def inserted(text, line, addition):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:line], addition, *lines[line:]])


EDITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bare cr": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "title": lambda text: "Valley Marathon, results\nDate:,21 April 2020\n\n" + text,
    "padded title": lambda text: "Valley Marathon,,,\n,,,\n" + text,
    "title with names": lambda text: "Event,Date,Distance,Location\nValley,2020,Marathon,Leeds\n" + text,
    "sep line": lambda text: "sep=,\n" + text,
    "blank rows": lambda text: inserted(text, 9, "\n,,,\n  \n") + "\n\n",
    "header on every page": lambda text: inserted(text, 50, "Name,Sex,Age,Time\n"),
    "units row": lambda text: inserted(text, 1, ",-,years,(h:mm:ss)\n"),
    "totals": lambda text: text + "Total,,4800,480:00:00\nAverage:,,40,4:00:00\n",
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "space after separator": lambda text: text.replace('",', '", '),
    "line break in a name": lambda text: text.replace("Müller, ", "Müller,\n", 1),
    "upper case": str.upper,
    "gzip": lambda text: gzip.compress(text.encode()),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_ways_of_saving_text(edit, listing, read, assert_true_runners):
    assert_true_runners(read(edit(listing.to_csv(index=False, lineterminator="\n"))))


@pytest.mark.parametrize("separator", ";\t|")
def test_separators_with_decimal_commas(separator, truth, save, assert_true_runners):
    table = truth[["sex", "age"]].assign(official=(truth["finish_s"] / 60).round(2))
    assert_true_runners(read_results(save(table, sep=separator, decimal=",")))


def test_frames_and_parquet_keep_their_types(truth, tmp_path, assert_true_runners):
    frame = pd.DataFrame(
        {
            "sex": truth["sex"].astype("category"),
            "age": truth["age"].astype("Int64"),
            "time": pd.to_timedelta(truth["finish_s"], unit="s"),
            "tags": [["a", "b"]] * len(truth),
            "photo": b"\xff\xd8",
        }
    ).set_axis(truth.index[::-1])
    before = frame.copy()
    frame.to_parquet(tmp_path / "misnamed.csv")
    assert_true_runners(read_results(frame))
    assert_true_runners(read_results(tmp_path / "misnamed.csv"))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cell",
    [
        lambda seconds: datetime.timedelta(seconds=seconds),
        lambda seconds: datetime.time(seconds // 3600, seconds // 60 % 60, seconds % 60),
        lambda seconds: seconds / 86400,
    ],
    ids=["duration", "time", "days"],
)
def test_excel_times_below_a_title(cell, truth, tmp_path, assert_true_runners):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("Results")
    for row in (["Valley Marathon"], [], [None, "Sex", "Age", "Time"]):
        sheet.append(row)
    for runner in truth.itertuples():
        sheet.append([None, runner.sex, runner.age, cell(runner.finish_s)])
    book.save(tmp_path / "valley.xlsx")
    assert_true_runners(read_results(tmp_path / "valley.xlsx"))


def test_a_choice_between_sheets_is_the_users(listing, tmp_path, assert_true_runners):
    path = tmp_path / "valley.xlsx"
    with pd.ExcelWriter(path) as book:
        listing[:5].to_excel(book, sheet_name="Half")
        listing.to_excel(book, sheet_name="Full")
    with pytest.raises(InputError, match=r"Half, Full.*--column sheet="):
        read_results(path)
    assert_true_runners(read_results(path, columns={"sheet": "Full"}))


def test_a_file_without_a_header_is_read_by_position(truth, save, assert_true_runners):
    table = {"a": "Lee", "b": truth["sex"] + truth["age"].astype(str), "c": format_times(truth["finish_s"])}
    path = save(table, header=False)
    for columns in ({}, {"year": 2020}):
        with pytest.raises(InputError, match=r"no header row.*--column finish=N.*1='Lee'"):
            read_results(path, columns=columns)
    assert_true_runners(read_results(path, columns={"sex": 2, "age": 2, "finish": 3}))


def test_an_unquoted_comma_skips_its_row_alone(read):
    results = read("name,sex,age,time\nLee,F,30,3:30:00\nKim, Jr,M,41,3:40:00\nRoy,M,52,3:50:00\n")
    assert list(results.runners["skipped"]) == ["", "more cells than the header", ""]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"\x89HDF\r\n\x1a\n", "trace"),
        (bytes(range(256)), "not CSV"),
        (b"PK\x03\x04rest", "zip archive"),
        (b"PAR1 and no more", "damaged"),
        (gzip.compress(b"sex,age,time\n" * 99)[:-12], "cut off"),
        (b'name,sex,age,time\nA,F,30,3:30:00\n"B,M,41,3:40:00\nC,M,52,3:50:00\n', "line 3 opens a quote"),
    ],
    ids=range(8),
)
def test_unreadable_files_are_named_with_the_cause(content, cause, read):
    with pytest.raises(InputError, match=rf"valley-2020\.csv: .*{cause}"):
        read(content)


def test_patterns_are_expanded_in_order_of_name(truth, save, tmp_path):
    save(truth[:60], "b[1]-2021.csv")
    save(truth[60:], "a-2020.csv")
    assert list(read_results(str(tmp_path / "*.csv")).runners["race"].unique()) == ["a-2020", "b-1-2021"]
    assert len(read_results(str(tmp_path / "b[1]-2021.csv")).runners) == 60
    with pytest.raises(InputError, match="no such file"):
        read_results(str(tmp_path / "*.tsv"))


def test_the_same_results_twice_are_refused(truth, save, tmp_path):
    path = save(truth)
    with pytest.raises(InputError, match="given twice"):
        read_results([path, str(tmp_path / "*.csv")])
    with pytest.raises(InputError, match="same results"):
        read_results([path, save(truth, "valley-2020 (1).csv.gz")])


def test_a_choice_applies_to_the_files_that_have_the_column(truth, save):
    paths = [save(truth[:60].rename(columns={"finish_s": "T"}), "a.csv"), save(truth[60:], "b.csv")]
    assert list(read_results(paths, columns={"finish": "T"}).runners["finish_s"]) == list(truth["finish_s"])
    with pytest.raises(InputError, match="no file has a column 'Tt'"):
        read_results(paths, columns={"finish": "Tt"})


@pytest.mark.parametrize(
    ("limit", "most", "what"),
    [("MAX_ROWS", 120, "rows"), ("MAX_RACES", 3, "races"), ("MAX_CHECKPOINTS", 9, "checkpoints")],
)
def test_limits(limit, most, what, truth, save, monkeypatch):
    frame = truth.assign(race=["a", "b", "c"] * 40)
    for source in (frame, save(frame)):
        monkeypatch.setattr(limits, limit, most)
        assert read_results(source).account()["used"] == 120
        monkeypatch.setattr(limits, limit, most - 1)
        with pytest.raises(InputError, match=f"too many {what}.*limit is {most - 1}"):
            read_results(source)
