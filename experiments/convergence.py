"""Times the command `fit`, with defaults, for every model on real data: the median of five seeds.

    python experiments/convergence.py DATA OUTPUT [--only NAME...] [--seeds N] [--against CHECKOUT]

DATA holds races/nyc-2006.csv.gz and the like. The traces go to OUTPUT. With --against, a checkout of another
version takes turns with this one.
"""

from pathlib import Path

import pandas as pd
from measuring import measure, worst_figures
from study import BOSTON, CITIES, NYC, Study, markdown, study_parser

from gpusampler.families.finish.forms import FINISH_MODELS

FITS = {f"nyc-{model}": (NYC, model) for model in FINISH_MODELS} | {
    "nyc-2010-fair": (["nyc-2010"], "fair"),
    "cities-h-addp": (CITIES, "h-addp"),
    "aged-h-addp": ("exact ages", "h-addp"),
    "all-fair": ("all", "fair"),
    "boston-pacing": (BOSTON, "pacing"),
    "boston-forecast": (BOSTON, "forecast"),
}


def files_of(study: Study, races: str | list[str]) -> list[Path]:
    if isinstance(races, list):
        return study.files(races)
    files = sorted((study.data / "races").iterdir())
    return [file for file in files if races == "all" or pd.read_csv(file)["age"].notna().any()]


def main() -> None:
    parser = study_parser(__doc__, list(FITS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    study, rows = Study(arguments.data.resolve(), arguments.output.resolve(), arguments.draws), []
    versions = {"this": None} | ({"other": arguments.against} if arguments.against else {})
    for name in arguments.only:
        races, model = FITS[name]
        options = ["--force", "--model", model, "--device", "cpu", "--threads", arguments.threads]
        options += [*files_of(study, races), *(["--draws", study.draws] if study.draws else [])]
        for seed in range(arguments.seeds):
            for version, checkout in versions.items():
                trace = study.folder / f"{name}-{version}.h5"
                timed = measure("fit", *options, "--seed", seed, "-o", trace, checkout=checkout)
                rows.append({"fit": name, "version": version, **timed, **worst_figures(trace)})
                print(rows[-1], flush=True)
    medians = pd.DataFrame(rows).groupby(["fit", "version"], sort=False).median(numeric_only=True)
    print(markdown("Default fits", medians.round(3).reset_index()))


if __name__ == "__main__":
    main()
