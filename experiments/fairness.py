"""Is the default model fair, and does it predict better? Prints the tables of docs/grading.md.

    python experiments/fairness.py DATA OUTPUT

DATA holds races/ and the WMA tables as marathon-age-factors.csv. Fits are kept in OUTPUT and used again. The
exit status is 1 if the default model fails a check.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from study import AGE_FACTORS, NYC, Study, markdown, study_parser

import gpusampler
from gpusampler.analysis.published import read_standard
from gpusampler.analysis.tables.fairness import TOPS, own_grades, top_shares
from gpusampler.data.output import format_time
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.families.finish.predictions.matching import FieldWarning
from gpusampler.families.finish.predictions.posterior import Posterior
from gpusampler.families.finish.predictions.scores import log_densities

UNSEEN = ["nyc-2021", "berlin-2011", "boston-2011", "london-2015"]
LEAST_RUNNERS, LEAST_IN_A_RACE = 1500, 1000
MOST_MISSES = 0.02  # of the groups of single races
ALLOWED = {1: (0.7, 1.4), 10: (9.0, 11.0), 50: (48.5, 51.5)}  # percent, or three standard errors if more
WOMEN_AT_FRONT = (25, 45)
FASTEST_S = 7200


class Checks(Study):
    def __init__(self, data: Path, folder: Path, draws: int | None) -> None:
        super().__init__(data, folder, draws)
        self.failures: list[str] = []

    def new_york(self, model: str, holdout: float = 0.0) -> xr.DataTree:
        name = f"nyc-{model}" + "-holdout" * bool(holdout)
        return self.fit(name, self.files(NYC), model=model, holdout=holdout)

    def all_races(self) -> xr.DataTree:
        return self.fit("all-fair", sorted(self.data.glob("races/*")))

    def require(self, holds: bool, failure: str) -> None:
        if not holds and failure not in self.failures:
            self.failures.append(failure)

    def judge(self, shares: pd.DataFrame, where: str) -> None:
        for top in TOPS:
            for _, row in shares[outside(shares, top)].iterrows():
                self.require(
                    False,
                    f"{where}: {row['sex']} {row['band']} has {row[f'top_{top}']:.2f}% in the top {top}%",
                )


def outside(shares: pd.DataFrame, top: int) -> pd.Series:
    error = 3 * np.sqrt(top * (100 - top) / shares["runners"])
    low, high = np.minimum(ALLOWED[top][0], top - error), np.maximum(ALLOWED[top][1], top + error)
    return ~shares[f"top_{top}"].between(low, high)


def large_groups(
    posterior: Posterior, percentile: pd.Series, rows: np.ndarray, least: int = LEAST_RUNNERS
) -> pd.DataFrame:
    bands = choose_bands(posterior, None)
    shares = top_shares(posterior, bands, posterior.kinds.take(rows), percentile.to_numpy()[rows])
    return shares[shares["runners"] >= least]


def cells(shares: pd.DataFrame) -> pd.Series:
    """1.0 / 10.1 / 49.8, with a share outside its band in bold."""
    parts = []
    for top in TOPS:
        text = shares[f"top_{top}"].map(f"{{:.{2 if top == 1 else 1}f}}".format)
        parts.append(text.mask(outside(shares, top), "**" + text + "**"))
    return parts[0].str.cat(parts[1:], " / ")


def wma_grades(posterior: Posterior, factors: Path) -> pd.DataFrame:
    """The 2010 tables' age grade, ranked within each race, and as the time of a man at his peak."""
    standards = read_standard(factors, edition=2010).set_index(["sex", "age_low"])["time_s"]
    sex = np.array(posterior.sex_names)[posterior.kinds.sex]
    own = standards.reindex(pd.MultiIndex.from_arrays([sex, posterior.kinds.low])).to_numpy()
    graded = pd.Series(posterior.inputs["finish_s"] * standards["M"].min() / own)
    percentile = 100 * graded.groupby(posterior.inputs["race"]).rank(pct=True)
    return pd.DataFrame({"percentile": percentile, "graded_s": graded})


def show(title: str, table: pd.DataFrame) -> None:
    print(markdown(title, table), flush=True)


def beside_others(study: Checks, holdout: float, title: str) -> tuple[Posterior, dict[str, pd.DataFrame]]:
    """Judges and shows the groups of NYC, or their held-out runners, and gives each method's grades."""
    fair, addp = (Posterior(study.new_york(model, holdout), "grade") for model in ("fair", "addp"))
    wma = wma_grades(fair, *study.files([AGE_FACTORS]))
    grades = {"`fair`": own_grades(fair), "`addp`": own_grades(addp), "WMA 2010": wma}
    rows = fair.inputs["held_out"] == bool(holdout)
    shares = {name: large_groups(fair, each["percentile"], rows) for name, each in grades.items()}
    study.judge(shares["`fair`"], title)
    labels = shares["`fair`"][["sex", "band", "runners"]]
    show(title, labels.assign(**{name: cells(each) for name, each in shares.items()}))
    return fair, grades


def new_york(study: Checks) -> None:
    fair, grades = beside_others(study, 0.0, "NYC 2006-2011")
    women, rows = fair.kinds.sex == fair.sex_names.index("F"), []
    for name, each in grades.items():
        share = 100 * women[each["percentile"].nsmallest(len(each) // 1000).index].mean()
        fastest, under = each["graded_s"].min(), (each["graded_s"] < FASTEST_S).sum()
        rows.append((name, f"{share:.1f}%", format_time(fastest), under))
        if name == "`fair`":
            study.require(
                WOMEN_AT_FRONT[0] <= share <= WOMEN_AT_FRONT[1], f"women are {share:.1f}% of the front"
            )
            study.require(not under, f"{under} graded times are under two hours")
    columns = ["grading", "women in the top 0.1%", "fastest graded time", "graded under 2:00:00"]
    show(f"The very front (women are {women.mean():.1%} of the field)", pd.DataFrame(rows, columns=columns))


def held_out(study: Checks) -> None:
    fits = {model: study.new_york(model, 0.2) for model in ("fair", "addp", "h-addp")}
    kept = beside_others(study, 0.2, "Held-out runners")[0].inputs["held_out"]
    scores, rows = {model: log_densities(fit, None, {})["log_density"] for model, fit in fits.items()}, []
    for model, values in scores.items():
        lead = scores["fair"] - values
        rows.append((f"`{model}`", f"{values.mean():.4f}", f"{lead.mean():.4f} ± {lead.sem():.4f}"))
        study.require(model == "fair" or lead.mean() > 0, f"fair does not predict better than {model}")
    columns = ["model", "mean log density", "`fair`'s lead, with its standard error"]
    show(f"Held-out log density ({kept.sum():,} runners)", pd.DataFrame(rows, columns=columns))


def every_course(study: Checks) -> None:
    posterior, rows = Posterior(study.all_races(), "grade"), []
    grades, course = own_grades(posterior), posterior.inputs["race_course"][posterior.inputs["race"]]
    for index, name in enumerate(posterior.course_names):
        shares = large_groups(posterior, grades["percentile"], course == index)
        study.judge(shares, f"{name} among all races")
        spans = [f"{shares[f'top_{top}'].min():.2f}-{shares[f'top_{top}'].max():.2f}" for top in TOPS]
        misses = sum(outside(shares, top).sum() for top in TOPS)
        rows.append(
            (name, len(shares), *spans, misses, format_time(grades["graded_s"][course == index].min()))
        )
    columns = [
        "course",
        "groups",
        "top 1%",
        "top 10%",
        "top half",
        "outside the bands",
        "fastest graded time",
    ]
    show("Each course, all races fitted together", pd.DataFrame(rows, columns=columns))
    every_race(study, posterior, grades["percentile"])


def every_race(study: Checks, posterior: Posterior, percentile: pd.Series) -> None:
    shares = pd.concat(
        [
            large_groups(posterior, percentile, posterior.inputs["race"] == index, LEAST_IN_A_RACE).assign(
                race=name
            )
            for index, name in enumerate(posterior.race_names)
        ],
        ignore_index=True,
    )
    missed = shares[np.any([outside(shares, top) for top in TOPS], axis=0)]
    title = f"Each race by itself: {len(missed)} of {len(shares)} groups are outside the bands"
    study.require(len(missed) <= MOST_MISSES * len(shares), title)
    show(title, missed[["race", "sex", "band", "runners"]].assign(shares=cells(missed)))


def unseen_races(study: Checks) -> None:
    """The NYC fit grades other races, and the fit of all races says what it should have found."""
    new_york, everything, rows = study.new_york("fair"), study.all_races(), []
    for race, file in zip(UNSEEN, study.files(UNSEEN), strict=True):
        with warnings.catch_warnings(action="ignore", category=FieldWarning):
            unseen, seen = (gpusampler.grade(fit, file) for fit in (new_york, everything))
        both = unseen["percentile"].notna() & seen["percentile"].notna()
        unseen, seen = unseen[both], seen[both]
        covered = seen["percentile"].between(unseen["percentile_low"], unseen["percentile_high"])
        error = (unseen["percentile"] - seen["percentile"]).abs().mean()
        flagged = unseen["flag"].str.contains("does not follow").mean()
        rows.append((race, f"{error:.1f}", f"{covered.mean():.0%}", f"{flagged:.0%}"))
    columns = ["race", "mean error, percentile points", "inside the 90% interval", "rows flagged"]
    show("Races outside the NYC 2006-2011 fit", pd.DataFrame(rows, columns=columns))


def main() -> int:
    parts = {part.__name__: part for part in (new_york, held_out, every_course, unseen_races)}
    arguments = study_parser(__doc__, list(parts)).parse_args()
    study = Checks(arguments.data, arguments.output, arguments.draws)
    for name in arguments.only:
        parts[name](study)
    failures = study.failures + [f"{name} has not converged" for name in study.unconverged()]
    print(*(failures or ["Every check holds."]), sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
