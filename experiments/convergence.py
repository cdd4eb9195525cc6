"""Times the command `fit`, with defaults, for every model on real data.

    python experiments/convergence.py DATA OUTPUT [--only NAME...]

DATA holds races/nyc-2006.csv.gz and the like. The traces go to OUTPUT, where the other experiments use them.
"""

from pathlib import Path

import pandas as pd
from measuring import measure, worst_figures
from study import BOSTON, CITIES, NYC, Study, markdown, study_parser

import gpusampler
from gpusampler.families.finish.forms import FINISH_MODELS

FITS = {f"nyc-{model}": (NYC, model, 0) for model in FINISH_MODELS} | {
    "nyc-addp-seed-1": (NYC, "addp", 1),
    "nyc-addp-seed-2": (NYC, "addp", 2),
    "cities-h-addp": (CITIES, "h-addp", 0),
    "aged-h-addp": ("exact ages", "h-addp", 0),
    "all-fair": ("all", "fair", 0),
    "boston-pacing": (BOSTON, "pacing", 0),
    "boston-forecast": (BOSTON, "forecast", 0),
}


def files_of(study: Study, races: str | list[str]) -> list[Path]:
    if isinstance(races, list):
        return study.files(races)
    files = sorted((study.data / "races").iterdir())
    return [file for file in files if races == "all" or pd.read_csv(file)["age"].notna().any()]


def main() -> None:
    arguments = study_parser(__doc__, list(FITS)).parse_args()
    study, rows = Study(arguments.data, arguments.output, arguments.draws), []
    for name in arguments.only:
        (races, model, seed), trace = FITS[name], arguments.output / f"{name}.h5"
        options = ["--model", model, "--seed", seed, *(["--draws", study.draws] if study.draws else [])]
        timed = measure("fit", *files_of(study, races), "-o", trace, "--force", *options)
        means = gpusampler.summary(trace)["mean"]
        rows.append({"fit": name, **timed, **worst_figures(trace), "clusters": round(means["clusters"])})
        rows[-1]["σ, min"] = f"{means['sigma_min']:.2f}" if model in FINISH_MODELS else ""
        print(rows[-1], flush=True)
    print(markdown("Default fits", pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
