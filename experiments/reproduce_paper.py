"""Remakes Figures 4-13 and Table 2 of Pradier, Ruiz and Perez-Cruz (2016), and the tables of docs/paper.md.

    python experiments/reproduce_paper.py DATA OUTPUT

DATA holds one file a race, named like nyc-2010.csv.gz, at any depth: NYC 2006-2011 and 2021, Boston 2010-2011
and London 2014-2015. With marathon-age-factors.csv there, Figure 6 has the WMA records too. OUTPUT gets the
figures, table-2.csv, a Markdown file of results for each part, and the fits, which are used again or resumed.
The exit status is 3 if a fit has not converged.
"""

import sys
import warnings

from matplotlib.figure import Figure
from paper import finishing, pacing
from study import Study, markdown, study_parser

from gpusampler import InputError
from gpusampler.core.errors import UnconvergedWarning
from gpusampler.data.output import write_table

PARTS = {
    part.__name__: part
    for part in (
        finishing.densities,
        finishing.ages,
        finishing.spread,
        finishing.cities,
        finishing.speeds,
        pacing.patterns,
        pacing.granularity,
    )
}


def run(study: Study, part: str) -> None:
    tables = []
    for name, result in PARTS[part](study):
        if isinstance(result, Figure):
            result.savefig(study.folder / name, dpi=150)
        elif name.endswith(".csv"):
            write_table(result, study.folder / name)
        else:
            tables.append(markdown(name, result))
    if unconverged := study.unconverged():
        tables.append(f"**Not converged, so results from them may be wrong: {', '.join(unconverged)}.**\n")
    print(text := "\n".join(tables), flush=True)
    (study.folder / f"{part}.md").write_text(text, "utf-8")


def main() -> int:
    parser = study_parser(__doc__, list(PARTS))
    arguments = parser.parse_args()
    study = Study(arguments.data, arguments.output, arguments.draws)
    warnings.simplefilter("ignore", UnconvergedWarning)  # each figure and each file of results says so
    try:
        for part in arguments.only:
            run(study, part)
    except InputError as error:
        parser.exit(2, f"{error}\n")
    return 3 if study.unconverged() else 0


if __name__ == "__main__":
    sys.exit(main())
