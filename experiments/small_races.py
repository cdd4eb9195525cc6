"""Are a small race's grades those that its whole field would give? Prints the tables of docs/reference.md.

    python experiments/small_races.py DATA CACHE

CACHE is that of build_reference.py. Each race is judged with its own course left out of the reference.
"""

import argparse
import warnings
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from build_reference import COURSES, pooled, summaries, vague_prior
from study import markdown
from threadpoolctl import threadpool_limits

import gpusampler
from gpusampler.families.finish import inputs
from gpusampler.families.finish.reference import ReferenceCurves

RACES = {
    "berlin": "races/berlin-2011",
    "boston": "races/boston-2017",
    "honolulu": "races/honolulu-2017",
    "london": "races/london-2015",
    "nyc": "races/nyc-2010",
    "cherry-blossom": "shorter/cherry-blossom-2011",
    "wroclaw": "shorter/wroclaw-half-2023",
}
SIZES = (120, 500)
ODD_ROWS = [
    ("M", 30, 7200),
    ("F", 30, 7700),
    ("F", 52, 8400),
    ("M", 80, 10_800),
    ("F", 10, 9300),
    ("M", 25, 43_000),
    ("F", 35, 8700),
]


class Study:
    def __init__(self, options: argparse.Namespace) -> None:
        self.data, self.cache, self.samples = options.data, options.cache, options.samples
        self.short = {"chains": 2, "warmup": 60, "draws": options.draws, "threads": 1}

    def without(self, course: str) -> AbstractContextManager[object]:
        if not (path := self.cache / f"without-{course}.npz").exists():
            others = {name: x for name, x in summaries(self.data, self.cache).items() if name != course}
            np.savez(path, **pooled(others, vague_prior()).arrays())
        return mock.patch.object(inputs, "shipped", lambda: (ReferenceCurves.of(dict(np.load(path))), None))

    def graded(self, rows: pd.DataFrame, km: float) -> tuple[object, pd.DataFrame]:
        fit = gpusampler.fit(rows, distance=km, **self.short)
        return fit, gpusampler.grade(fit, rows, distance=km).set_index(rows.index)

    def whole(self, course: str) -> pd.DataFrame:
        """The race's rows with the graded times that all of them give."""
        if not (path := self.cache / f"whole-{course}.parquet").exists():
            rows = self.rows(course)
            rows.assign(whole_s=self.graded(rows, COURSES[course][1])[1]["graded_s"]).to_parquet(path)
        return pd.read_parquet(path).dropna(subset="whole_s")

    @cache  # noqa: B019  (one study a process)
    def rows(self, course: str) -> pd.DataFrame:
        columns = ["race", "year", "sex", "age", "age_band", "finish_s", "division"]
        return pd.read_csv(self.data / f"{RACES[course]}.csv.gz", usecols=columns)


def samples(study: Study) -> pd.DataFrame:
    found = []
    for course, (_, km) in COURSES.items():
        with study.without(course):
            whole = study.whole(course)
            for size, seed in ((size, seed) for size in SIZES for seed in range(study.samples)):
                rows = whole.sample(size, random_state=seed)
                fit, graded = study.graded(rows.drop(columns="whole_s"), km)
                error = 100 * (graded["graded_s"] / rows["whole_s"] - 1).abs()
                times = gpusampler.standards(fit).query("age_low >= 40").groupby("sex")["time_s"]
                top = error[rows["whole_s"].nsmallest(10).index].mean()
                found.append((course, size, top, error.mean(), (times.diff() < 0).sum()))
    table = pd.DataFrame(
        found, columns=["course", "runners", "top ten, %", "everyone, %", "standards that tighten"]
    )
    both = pd.concat([table, table.assign(course="all")])
    return both.groupby(["course", "runners"], sort=False).mean().round(2).reset_index()


def boston(study: Study) -> pd.DataFrame:
    """Minutes behind men of 28 in the middle of the field."""
    rows, fits = study.rows("boston"), {"the reference": None}
    with study.without("boston"):
        fits["2,000 of Boston"] = gpusampler.fit(rows.sample(2000, random_state=0), **study.short)
        fits["all of Boston"] = gpusampler.fit(rows, **study.short)
    shifts = {
        name: gpusampler.table(fit).set_index(["sex", "age"])["shift_min"] for name, fit in fits.items()
    }
    return (
        pd.DataFrame(shifts).loc[[(sex, age) for sex in "MF" for age in (45, 55, 65)]].round(1).reset_index()
    )


def odd_rows(study: Study) -> pd.DataFrame:
    """How far one barely possible row moves the top ten among 8,000. The first row is an ordinary one."""
    rows, found = study.rows("nyc").sample(8000, random_state=0, ignore_index=True), []
    before = gpusampler.grade(gpusampler.fit(rows, distance="marathon", threads=1), rows)[
        "graded_s"
    ].nsmallest(10)
    for sex, age, seconds in [("M", 30, 15_000), *ODD_ROWS]:
        more = pd.concat([rows, rows[:1].assign(sex=sex, age=age, finish_s=seconds)], ignore_index=True)
        graded = gpusampler.grade(gpusampler.fit(more, distance="marathon", threads=1), more)["graded_s"]
        found.append((sex, age, seconds, graded.notna().iloc[-1], round((graded - before).abs().max())))
    return pd.DataFrame(found, columns=["sex", "age", "finish_s", "kept", "largest move, s"])


def main() -> None:
    parts = {part.__name__: part for part in (samples, boston, odd_rows)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--samples", type=int, default=3, help="of each size from each race")
    parser.add_argument("--draws", type=int, default=50, help="in each of two chains")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gpusampler.UnconvergedWarning)
    for name in options.only:
        print(markdown(name, parts[name](Study(options))), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
