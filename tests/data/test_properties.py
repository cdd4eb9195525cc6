"""Seeded property tests: layouts combine freely, and no file ends in anything but runners or a message."""

import csv
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpusampler import InputError, check
from gpusampler.data.output import format_time, write_table
from gpusampler.data.results import read_results

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)

NAMES = st.text("aZé ßø'’.,;-\"=", min_size=1, max_size=12).map(lambda text: f"A{text}z")
RUNNERS = st.tuples(
    NAMES, st.sampled_from("MFX"), st.integers(18, 85), st.integers(9000, 20_000), st.booleans()
)
TIMES = st.sampled_from([format_time, str, lambda s: f"{s / 60:.2f}", lambda s: str(pd.Timedelta(seconds=s))])
SEXES = st.sampled_from([("M", "F", "X"), ("m", "w", "x"), ("Male", "Female", "Non-binary")])


def as_text(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


@seeded
@given(
    runners=st.lists(RUNNERS, min_size=1, max_size=25, unique=True),
    time=TIMES,
    sexes=SEXES,
    finish_name=st.sampled_from(["Net Time", "official", "FINISH", "chipTime"]),
    by_birth=st.booleans(),
    order=st.permutations(range(7)),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Valley Marathon"], []], [["Event", "Valley"], ["Year", "2020"]]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252"]),
)
def test_any_layout_gives_the_runners_back(
    save, runners, time, sexes, finish_name, by_birth, order, separator, line_end, quoting, title, encoding
):
    rows = [["Name", "Sex", "YOB" if by_birth else "Age", finish_name, "Status", "Gender", "Pace"]]
    for place, (name, sex, age, seconds, finished) in enumerate(runners, 1):
        cell = time(seconds).replace(".", ",") if separator == ";" else time(seconds)
        born, status = 2020 - age if by_birth else age, "" if finished else "DSQ"
        rows.append([name, sexes["MFX".index(sex)], born, cell, status, place, format_time(seconds / 42)])
    rows = title + [[row[index] for index in order] for row in rows]
    text = as_text(rows, delimiter=separator, lineterminator=line_end, quoting=quoting)

    results = read_results(save(text.encode(encoding)), keep_rows=True)
    names, sex, age, seconds, finished = map(list, zip(*runners, strict=True))
    assert list(results.rows["Name"]) == names
    assert list(results.runners["sex"]) == sex
    assert list(results.runners["age_low"]) == age
    assert list(results.runners["skipped"]) == ["" if done else "disqualified" for done in finished]
    np.testing.assert_allclose(results.runners["finish_s"], seconds, rtol=0, atol=0.31)


HEADERS = "sex,female,age,yob,Category,time,net,Gun Time,5k,half,year,date,race,event,km,bib,split,status,"
CELLS = "M|w|M40|18-39|70+|34|0|1|2|-1|1983|2020|3:45:12|45:12|0:00|1,234"
CELLS += '|1.234|1e999|nan|DNF|W1|10k|Finish|-||"|é|²|٣'


@settings(seeded, max_examples=400)
@given(
    header=st.lists(st.sampled_from(HEADERS.split(",")), min_size=1, max_size=8),
    rows=st.lists(st.lists(st.sampled_from(CELLS.split("|")), max_size=8), max_size=6),
    square=st.booleans(),
)
def test_nonsense_is_accounted_for_or_refused(save, header, rows, square):
    rows = [(row * 8)[: len(header)] for row in rows] if square else rows
    with suppress(InputError):
        facts = check(save("\n".join(",".join(row) for row in [header, *rows])))
        assert facts["usable"] + sum(facts["skipped"].values()) == facts["rows"] <= len(rows)
        assert facts["problem"] or facts["usable"]


@seeded
@given(st.lists(st.text(st.sampled_from("=+-@\t\r\n\"',; 1aé") | st.characters(codec="utf-8")), min_size=1))
def test_written_text_survives_and_never_starts_a_formula(tmp_path, texts):
    (tmp_path / "out.csv").unlink(missing_ok=True)
    write_table(pd.DataFrame({"text": texts, "n": 1}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as stream:
        cells = [row[0] for row in csv.reader(stream)][1:]
    for text, cell in zip(texts, cells, strict=True):
        assert cell in (text, f"'{text}")
        if cell.lstrip(" ").startswith(tuple("=+-@\t\r")):
            assert set(cell.strip(" ")[1:]) <= set("0123456789.,:-+eE%") and cell.strip(" ")[0] in "+-"
