import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.data.checkpoints import checkpoint_km, checkpoint_name
from gpusampler.data.output import format_times as clock
from gpusampler.data.results import read_results

pytestmark = pytest.mark.usefixtures("flags_in_messages")

MATS = ["5k", "10k", "15k", "20k", "half", "25k", "30k", "35k", "40k"]


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("5k", ["05K", "split_5k", "X5K", "5 km", "km5", "5000m", "Zwischenzeit 5km", "5K Time (s)"]),
        ("half", ["HALF", "time_half", "Halfway", "21.1K", "Km 21,1", "13.1 mi", "Media maratón"]),
        ("10mi", ["10M", "Mile 10", "10 miles"]),
        ("7.5k", ["7,5 km", "split_7_5k"]),
    ],
)
def test_names_of_checkpoints(name, spellings):
    assert {checkpoint_name(checkpoint_km(spelling)) for spelling in spellings} == {name}


@pytest.mark.parametrize(
    "name", ["10K pace", "5K rank", "min/km", "2nd half", "M40", "10K time of day", "Split 1"]
)
def test_names_that_are_no_checkpoints(name):
    assert checkpoint_km(name) is None


@pytest.mark.parametrize("form", [clock, lambda times: times / 60, lambda times: times / 86400])
def test_splits_come_in_course_order_and_in_seconds(form, truth, read):
    results = read(truth.assign(**{mat: form(truth[mat]) for mat in MATS}).iloc[:, ::-1])
    assert list(results.splits) == MATS
    np.testing.assert_allclose(results.splits, truth[MATS])


def test_a_spreadsheets_twelve_am_is_zero(read):
    assert read("sex,age,5k,time\nF,30,12:25:31 AM,3:45:00 AM\n").splits["5k"][0] == 25 * 60 + 31


def test_of_several_columns_for_a_mat_the_cumulative_one_is_taken(truth, read):
    mats = {
        "10K": 1 + truth.index,
        "10K Split": clock(truth["10k"] - truth["5k"]),
        "10K Time": clock(truth["10k"]),
    }
    assert list(read(truth[["sex", "age", "finish_s"]].assign(**mats)).splits["10k"]) == list(truth["10k"])


def test_files_with_different_mats_share_one_table(truth):
    in_miles = truth[60:][["sex", "age", "finish_s", "half"]].assign(**{"Mile 20": truth["30k"] + 700})
    results = read_results([truth[:60], in_miles])
    assert list(results.splits) == [*MATS[:7], "20mi", *MATS[7:]]
    assert results.splits[["5k", "half", "20mi"]].count().tolist() == [60, 120, 60]


def test_the_last_mat_of_a_short_race_is_its_finish(truth, read):
    assert list(read(truth[["sex", "age", "5k", "10k"]].assign(time=truth["10k"])).splits) == ["5k"]


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ("Split", {"5k": "05K", "half": "HALF", "30k": "30K", "finish_s": "Finish"}),
        ("distance_km", {"5k": 5, "half": 21.0975, "30k": 30, "finish_s": 42.195}),
    ],
)
def test_one_row_for_each_split(column, labels, truth, read):
    long = truth.assign(Bib=truth.index).melt(["Bib", "sex", "age"], list(labels), column, "Time")
    long = long.assign(**{column: long[column].map(labels)}).sort_values("Bib", kind="stable")
    results = read(long)
    usable = results.runners["skipped"] == ""
    assert list(usable) == [True, False, False, False] * 120
    assert set(results.runners["race"]) == {"valley-2020"}
    assert list(results.runners["finish_s"][usable]) == list(truth["finish_s"])
    np.testing.assert_array_equal(results.splits[usable], truth[["5k", "half", "30k"]])


def test_split_rows_need_to_know_their_runner():
    long = pd.DataFrame({"sex": "M", "age": 30, "split": ["10k", "finish"] * 2, "time": [3000, 13000] * 2})
    for frame in (long, long.assign(name="Lee")):
        with pytest.raises(InputError, match="--column runner="):
            read_results(frame)


@pytest.mark.parametrize("finish", [None, "", "DNF", "0:00:07", "4:00:00"])
def test_a_runner_on_the_course_is_read_whatever_the_finish_says(finish, truth, save):
    frame = truth[["sex", "age", "5k", "10k"]].assign(half="")
    results = read_results(save(frame if finish is None else frame.assign(time=finish)), need=("sex", "age"))
    assert results.account()["used"] == 120
    pd.testing.assert_frame_equal(results.splits, truth[["5k", "10k"]].astype(float))
