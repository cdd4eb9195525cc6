"""Times every command and its Python twin, for every model, on a small input and a large one.

    python experiments/commands.py DATA FITS

The small input is 150 finishers of NYC 2021, or the sample GPS file. The large fits are those that
convergence.py left in FITS, and the larger Dutch GPS trace. A cell is the seconds of the whole command, and
in brackets those of the twin in a running interpreter.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from convergence import FITS, files_of
from measuring import measure
from study import Study, markdown

import gpusampler
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.registry import file_models

OWN_COMMANDS = dict.fromkeys(FINISH_MODELS, ("table", "standards", "grade")) | {
    "pacing": ("patterns", "predict"),
    "forecast": ("predict",),
    "places": ("places",),
}
LARGE = [*(f"nyc-{model}" for model in FINISH_MODELS), "all-fair", "boston-pacing", "boston-forecast"]


def both(command: str, arguments: list[Any], *given: Any, **named: Any) -> str:
    whole, began = measure(command, *arguments)["seconds"], time.perf_counter()
    getattr(gpusampler, command)(*given, **named)
    return f"{whole} ({time.perf_counter() - began:.1f})"


def analyses(model: str, trace: Path, files: list[Path], folder: Path) -> dict[str, str]:
    """`predict` takes one race, from halfway, and `grade` and `score` take all the fit's files."""
    cells = {}
    for command in ("summary", *OWN_COMMANDS[model], "score", "report"):
        if command == "predict":
            cells[command] = both(command, [trace, files[0], "--at", "half"], trace, files[0], at="half")
        elif command in ("grade", "score"):
            cells[command] = both(command, [trace, *files], trace, files)
        else:
            cells[command] = both(
                command, [trace, *["-o", folder / "page.html"] * (command == "report")], trace
            )
    return cells


def fitted(model: str, file: Path, folder: Path) -> dict[str, str]:
    trace = folder / "fit.h5"
    fit = both("fit", [file, "--model", model, "-o", trace, "--force"], file, model=model)
    fit += "" if gpusampler.open_fit(trace).attrs["converged"] else " unconverged"
    return {"fit": fit, **analyses(model, trace, [file], folder)}


def show(title: str, rows: dict[str, dict[str, str]]) -> None:
    print(markdown(title, pd.DataFrame(rows).T.fillna("").rename_axis("fit of").reset_index()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("fits", type=Path)
    arguments = parser.parse_args()
    study = Study(arguments.data, arguments.fits, None)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder, gps = Path(name), Path(__file__).parents[1] / "data" / "sample-gps.csv"
        club, dutch = folder / "club.csv", folder / "dutch.csv"
        pd.read_csv(*study.files(["nyc-2021"])).sample(150, random_state=0).to_csv(club, index=False)
        show(
            "Small",
            {model: fitted(model, gps if model == "places" else club, folder) for model in file_models()},
        )

        rows, everything = {}, files_of(study, "all")
        for fit in LARGE:
            (races, model, _), trace = FITS[fit], arguments.fits / f"{fit}.h5"
            rows[fit] = analyses(model, trace, files_of(study, races), folder)
        fixes = pd.read_csv(*study.files(["ssi-netherlands-2024"]))
        fixes[fixes["user"] == fixes["user"].mode()[0]].to_csv(dutch, index=False)
        show("Large", rows | {"dutch-places": fitted("places", dutch, folder)})

        print("--help:", measure("--help")["seconds"])
        print("check, small:", both("check", [club], club))
        print("check, all races:", both("check", everything, everything))
        os.environ["NUMBA_CACHE_DIR"] = name
        for run in ("first", "second"):
            print(f"demo, {run}:", measure("demo", "-o", folder / f"{run}.html")["seconds"])


if __name__ == "__main__":
    main()
