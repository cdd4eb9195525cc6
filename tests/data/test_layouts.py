"""JSON, web pages, printed lists and tables in sections give the same runners as a clean file."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError, check
from gpusampler.core import limits
from gpusampler.data.output import format_times as clock
from gpusampler.data.results import read_results

pytestmark = pytest.mark.usefixtures("flags_in_messages")


@pytest.fixture
def listing(truth):
    names = [f"{('Al', 'Bea', 'Christabel')[row % 3]} Lee{row}" for row in truth.index]
    cells = {"Place": truth.index + 1, "Name": names, "Sex": truth["sex"], "Age": truth["age"]}
    return pd.DataFrame(cells | {"Net Time": clock(truth["finish_s"])})


@pytest.fixture
def assert_same_field(truth):
    def compare(results):
        used = results.runners[results.runners["skipped"] == ""]
        found = sorted(zip(used["finish_s"], used["sex"], used["age_low"], strict=True))
        assert found == sorted(zip(truth["finish_s"], truth["sex"], truth["age"], strict=True))
        assert results.why_unfit() is None

    return compare


def by_sex(rows):
    return [
        (title, rows[rows["Sex"] == sex].drop(columns="Sex")) for title, sex in (("Women", "F"), ("Men", "M"))
    ]


def records(rows):
    return json.loads(rows.to_json(orient="records"))


def nested(rows):
    runners = [
        {
            "person": {"gender": row["Sex"], "age": row["Age"]},
            "rank": {"age": 1},
            "result": {"time": row["Net Time"]},
            "laps": [{"name": "a", "time": "20:00"}],
        }
        for row in records(rows)
    ]
    return json.dumps({"time": "12:00:00", "links": [{"rel": "next"}], "data": {"items": runners}})


def printed(rows, ruler="="):
    form = "{:>5} {:<18} " + "{:<3} " * ("Sex" in rows) + "{:>3} {:>9}"
    header = form.format(*rows.columns)
    lines = [form.format(*(ruler * width for width in (5, 18, 3, 3)[: rows.shape[1] - 1]), ruler * 9)]
    return "\n".join([header, *lines, *(form.format(*row) for row in rows.itertuples(index=False)), ""])


def stacked(rows):
    lines = [
        f"{row.Sex:<4}{row.Age:<4}{gun:>9}{row[5]:>9}"
        for row, gun in zip(
            rows.itertuples(), clock(pd.to_timedelta(rows["Net Time"]).dt.total_seconds() + 90), strict=True
        )
    ]
    return "\n".join(["              Gun     Chip", "Sex Age      Time     Time", *lines])


PAGE = "<!DOCTYPE html><html><script>var t='<table>'</script><table><tr><td>Home<td>News</table>{}</html>"
LAYOUTS = {
    **{
        f"json {form}": lambda rows, form=form: rows.to_json(orient=form)
        for form in ("records", "columns", "index", "split", "table")
    },
    "json lines": lambda rows: rows.to_json(orient="records", lines=True),
    "json nested": nested,
    "json by sex": lambda rows: json.dumps({title.lower(): records(part) for title, part in by_sex(rows)}),
    "json pages": lambda rows: json.dumps(
        [{"page": 1, "results": records(part)} for part in (rows[:50], rows[50:])]
    ),
    "html": lambda rows: PAGE.format(rows.to_html(index=False)),
    "html unclosed": lambda rows: rows.to_html(index=False).replace("</td>", "").replace("</tr>", ""),
    "html in a frame": lambda rows: PAGE.format(
        f"<table><tr><td>{rows.to_html(index=False)}</td></tr></table>"
    ),
    "html by sex": lambda rows: PAGE.format(
        "".join(f"<h2>{title}</h2>{part.to_html(index=False)}" for title, part in by_sex(rows))
    ),
    "html rowspan": lambda rows: rows.sort_values("Sex").set_index(["Sex", "Place"]).to_html(),
    "html with details and sort keys": lambda rows: (
        rows.to_html(index=False)
        .replace("<td>", '<td><span style="display: none">1</span>')
        .replace("</tr>", "</tr><tr><td colspan=5><table><tr><td>5k<td>20:00</table></td></tr>")
    ),
    "html with a form": lambda rows: "<table><tr><td>Sex<td>Age<td>Time</table>" + rows.to_html(index=False),
    "json with a header": lambda rows: json.dumps({"headers": list(rows), "rows": rows.to_numpy().tolist()}),
    "printed with commas": lambda rows: printed(rows).replace(" Lee", ",Lee"),
    "printed pages": lambda rows: "".join(
        f"\fValley    Leeds    Page {page}\n{printed(rows[page::2])}Timed by Acme\n" for page in (0, 1)
    ),
    "html pre": lambda rows: PAGE.format(f"<pre>{printed(rows)}</pre>"),
    "ruled": lambda rows: "      Valley Marathon\n   Leeds, 21 April\n\n" + printed(rows),
    "one long ruler": lambda rows: printed(rows, "-").replace("- -", "---"),
    "no ruler": lambda rows: printed(rows, " "),
    "pandas": lambda rows: rows.to_string(index=False),
    "two lines of names": stacked,
    "spaces": lambda rows: rows.to_csv(sep=" ", index=False),
    "printed by sex": lambda rows: "".join(
        f"\n  OFFICIAL {t} RESULTS\n\n{printed(p)}" for t, p in by_sex(rows)
    ),
    "sections": lambda rows: "".join(
        f"{title}\n{part.to_csv(index=False)}\n" for title, part in by_sex(rows)
    ),
    "sections under one header": lambda rows: (
        "Place,Name,Age,Net Time\n"
        + "".join(f"{title},,,\n{part.to_csv(index=False, header=False)}" for title, part in by_sex(rows))
    ),
    "sections with other columns": lambda rows: "".join(
        f"{title}, 42 km\n{part.iloc[:, ::step].to_csv(index=False)}"
        for (title, part), step in zip(by_sex(rows), (1, -1), strict=True)
    ),
    "winners above all": lambda rows: (
        f"Top 3\n{rows[:3].to_csv(index=False)}\nAll\n{rows.to_csv(index=False)}"
    ),
    "unnamed last cell": lambda rows: rows.to_csv(index=False).replace("0\n", "0,new best\n"),
    "unnamed last column": lambda rows: rows.assign(x="badge").to_csv(index=False).replace(",x", "", 1),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, listing, read, assert_same_field):
    assert_same_field(read(layout(listing)))


def test_sheets_named_for_the_sexes_are_one_table(listing, tmp_path, assert_same_field):
    with pd.ExcelWriter(tmp_path / "valley.xlsx") as book:
        for title, part in by_sex(listing):
            part.to_excel(book, sheet_name=title, index=False)
    assert_same_field(read_results(tmp_path / "valley.xlsx"))


def test_a_title_that_names_no_sex_does_not_take_the_one_above(listing, read):
    (_, women), (_, men) = by_sex(listing)
    results = read(f"Women\n{women.to_csv(index=False)}\nThe rest\n{men.to_csv(index=False)}")
    assert results.account()["skipped"] == {"no sex": len(men)} and results.why_unfit()
    results = read(f"Women\n{women.to_csv(index=False)}Open\n{men.to_csv(index=False, header=False)}")
    assert results.account()["skipped"] == {"no sex": len(men)}


def test_titles_give_sex_and_band(read):
    table = "Place Name      Time\n===== ===== ========\n    1 Lee    {}\n"
    groups = {
        "FEMALE AGE GROUP:  20 - 24": "3:40:00",
        "25 - 29": "3:50:00",
        "MALE AGE GROUP:  70 & OVER": "4:40:00",
    }
    runners = read("".join(f"{title}\n{table.format(time)}\n" for title, time in groups.items())).runners
    assert runners[["sex", "age_low"]].to_numpy().tolist() == [["F", 20], ["F", 25], ["M", 70]]


def test_titles_tell_events_and_wheelchairs(listing, truth, read):
    half = listing.assign(**{"Net Time": clock(truth["finish_s"] * 0.47)})
    parts = {"Marathon": listing, "Marathon wheelchairs": half[:2], "Half marathon": half}
    results = read("".join(f"{title}\n{part.to_csv(index=False)}" for title, part in parts.items()))
    assert {race: found.km for race, found in results.distances.items()} == {
        "valley-half-2020": 21.0975, "valley-marathon-2020": 42.195
    }  # fmt: skip
    assert results.account()["skipped"] == {"wheelchair or handcycle": 2}


def test_json_keeps_splits_and_identifiers(truth, save):
    runners = [
        {
            "id": "007",
            "sex": row.sex,
            "age": row.age,
            "time": row.finish_s,
            "splits": [{"at": "Half", "time": row.half}],
        }
        for row in truth.itertuples()
    ]
    results = read_results(
        save(json.dumps({"race": "Oslo", "year": 2019, "runners": runners})), keep_rows=True
    )
    assert list(results.splits["half"]) == list(truth["half"])
    assert (set(results.rows["id"]), set(results.runners["race"])) == ({"007"}, {"oslo-2019"})


def test_a_first_column_without_a_name_is_not_taken_for_a_last_one(listing, read):
    with pytest.raises(InputError, match="5 names for 6 columns"):
        read(listing.to_csv(index_label=False))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.7\n1,2,3", "a PDF, not a table: ask the timer for CSV"),
        (rb"{\rtf1 sex,age,time}", "RTF"),
        (b"SQLite format 3\0", "SQLite"),
        (pickle.dumps([1]), "pickle"),
        (b"PK\x03\x04....word/document.xml", "Word"),
        (b"\x89PNG\r\n", "image"),
        (b"BZh91AY&SY", "bzip2.*unpack"),
        ('<?xml version="1.0"?><gpx version="1.1">'.encode("utf-16"), "GPX.*places"),
        (b'<?xml version="1.0"?><results><r sex="F"/></results>', "XML, not a table: export"),
        (b'<?xml version="1.0"?><Workbook><Table>', "Excel 2003"),
        (b"<html><body><div id=app></div></body></html>", "no table"),
        (b'{"error": "forbidden"}', "no list of runners"),
        (b'[{"sex": "F",\n"age"', "cut off at line 2"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(14),
)
def test_other_formats_are_refused_by_name(content, cause, read):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_thousands_of_columns(truth, save, monkeypatch):
    wide = pd.concat([truth[:5], pd.DataFrame(np.ones((5, 1000), int)).add_prefix("c")], axis=1)
    assert check(save(wide))["usable"] == 5
    monkeypatch.setattr(limits, "MAX_COLUMNS", 1000)
    for source in (wide, save(wide), save(wide.to_json(orient="records"), "wide.json")):
        with pytest.raises(InputError, match="too many columns: found 1,012, and the limit is 1,000"):
            check(source)
