"""Times every command and its Python twin, on small inputs and large ones.

    python experiments/commands.py DATA OUTPUT [--only NAME...]

A cell is the CPU seconds of the whole command, and in brackets those of the twin in a running interpreter.
The analyses read at most a few hundred draws, so the fits are short, and are kept in OUTPUT for another run.
"""

import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from measuring import measure
from study import BOSTON, NYC, Study, markdown, study_parser

import gpusampler

Cells = Iterator[tuple[str, str]]

DRAWS = 60  # a chain
CLUB = 150  # finishers of NYC 2021
UNLIKE_FAIR = ("addp", "cluster-shifts", "gaussian-hdp")  # the other two cost what addp does
PARTS = ("no-fit", "fair", "models", "outcome", "splits", "places", "demo")


def both(command: str, *given: Any, twin: str | None = None, **options: Any) -> str:
    arguments = [each for item in given for each in (item if isinstance(item, list) else [item])]
    flags = [each for name, value in options.items() for each in (f"--{name}", value)]
    whole, began = measure(command, *arguments, *flags)["CPU seconds"], time.process_time()
    getattr(gpusampler, twin or command)(*given, **options)
    return f"{whole} ({time.process_time() - began:.1f})"


def without_fit(files: list[Path], page: Path) -> Cells:
    yield "check", both("check", files)
    yield "grade", both("grade", files)
    yield "awards", both("awards", files)
    yield "awards page", both("awards", files, twin="results_page", output=page)


def of_any_fit(trace: Path, files: list[Path], page: Path) -> Cells:
    yield "summary", both("summary", trace)
    yield "score", both("score", trace, files)
    yield "report", both("report", trace, output=page)


def of_finish(trace: Path, files: list[Path], page: Path) -> Cells:
    yield "table", both("table", trace)
    if "outcome_column" not in gpusampler.open_fit(trace)["constant_data"]:
        yield "standards", both("standards", trace)
    yield "grade", both("grade", trace, files)
    yield "simulate", both("simulate", trace)
    yield "compare", both("compare", [trace, trace])
    yield from of_any_fit(trace, files, page)


def of_splits(trace: Path, files: list[Path], page: Path) -> Cells:
    """One race is followed from halfway, and from two and a half hours."""
    if gpusampler.open_fit(trace).attrs["model"] == "pacing":
        yield "patterns", both("patterns", trace)
    yield "predict", both("predict", trace, files[0], at="half")
    yield "arrivals", both("arrivals", trace, files[0], clock="2:30:00")
    yield "simulate", both("simulate", trace)
    yield from of_any_fit(trace, files, page)


def rows_of(part: str, study: Study) -> Iterator[tuple[str, Cells]]:
    club, dutch, page = (study.folder / name for name in ("club.csv", "dutch.csv", "page.html"))
    pd.read_csv(*study.files(["nyc-2021"])).sample(CLUB, random_state=0).to_csv(club, index=False)
    fields = {"club": [club], "nyc": study.files(NYC)}

    def fitted(name: str, files: list[Path], **options: Any) -> tuple[Path, list[Path], Path]:
        study.fit(name, files, **options)
        return study.folder / f"{name}.h5", files, page

    if part == "no-fit":
        for name, files in fields.items():
            yield name, without_fit(files, page)
        typed = both("grade", time="3:41:00", sex="F", age=52)
        yield "typed", iter([("grade", typed), *((name, both(name)) for name in ("standards", "table"))])
    elif part == "fair":
        for name, files in fields.items():
            yield name, of_finish(*fitted(f"{name}-fair", files))
    elif part == "models":
        for model in UNLIKE_FAIR:
            yield model, of_finish(*fitted(f"nyc-2010-{model}", study.files(["nyc-2010"]), model=model))
    elif part == "outcome":
        boys = study.files(["dutch-boys-bmi"])
        yield "bmi", of_finish(*fitted("bmi", boys, outcome="bmi", covariate="age"))
    elif part == "splits":
        for name, files in {"club": [club], "boston": study.files(BOSTON[:4])}.items():
            for model in ("pacing", "forecast"):
                yield f"{name}-{model}", of_splits(*fitted(f"{name}-{model}", files, model=model))
    elif part == "places":
        fixes = pd.read_csv(*study.files(["ssi-netherlands-2024"]))
        fixes[fixes["user"] == fixes["user"].mode()[0]].to_csv(dutch, index=False)
        trace, *rest = fitted("dutch", [dutch], model="places")
        yield "dutch", iter([("places", both("places", trace)), *of_any_fit(trace, *rest)])


def time_demo() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        for run in ("first", "second"):
            print(f"demo, {run}:", measure("demo", "-o", Path(folder, f"{run}.html")))


def main() -> None:
    arguments = study_parser(__doc__, PARTS).parse_args()
    study = Study(arguments.data, arguments.output, arguments.draws or DRAWS)
    warnings.simplefilter("ignore")
    gpusampler.grade(time="4:00:00", sex="F", age=40)  # so that no twin pays for the imports
    for part in arguments.only:
        if part == "demo":
            time_demo()
        else:
            table = pd.DataFrame({name: dict(cells) for name, cells in rows_of(part, study)}).T
            print(markdown(part, table.fillna("").rename_axis("input").reset_index()), flush=True)


if __name__ == "__main__":
    main()
