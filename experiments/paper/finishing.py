"""Section 6.1: the finishing-time models, and the paper's claims about them."""

from typing import Any

import numpy as np
import pandas as pd
from study import AGE_FACTORS, CITIES, NYC, Study

import gpusampler
from gpusampler.analysis.published import read_standard
from gpusampler.data.output import format_time
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.families.finish.predictions.posterior import interval
from gpusampler.reporting import figures
from gpusampler.reporting.findings.finish import FinishFindings
from paper import CLAIM, Results
from paper import finishing_figures as drawn

STANDARDS = ("boston-2013", "nyc-2024", "london-2026")  # the paper's 3:25 for men is in Boston's of 2013
PAPER_SIGMAS_MIN = (5.8, 19.0)
_HELD = 1e8  # the shape of an inverse gamma prior that no field can move


def densities(study: Study) -> Results:
    addp, hdp = _new_york(study, "addp"), _new_york(study, "gaussian-hdp")
    yield "figure-04.png", drawn.density_and_clusters([addp, hdp], "M", 40)
    rows = [("σ_x, `addp`", "5.8 min", _sigma(addp))]
    for found in (addp, hdp):
        fit, runners = found.fit, len(found.posterior.kinds.sex)
        each = fit["posterior"]["log_likelihood"].mean().item() / runners
        rows.append((f"log-likelihood a runner, `{fit.attrs['model']}`", "similar", f"{each:.4f}"))
    yield "Densities", pd.DataFrame(rows, columns=CLAIM)


def ages(study: Study) -> Results:
    found = _new_york(study, "interaction")
    factors = study.find(AGE_FACTORS)
    records = read_standard(factors, edition=2010) if factors else None
    standards = {name: _by_age(found, name) for name in STANDARDS}
    yield "figure-05.png", drawn.cluster_shares_by_age([_new_york(study, "gaussian-hdp"), found])
    yield "figure-06.png", drawn.clusters_and_standards(found, standards, records)
    yield "figure-07.png", figures.sex_gap(found)
    shifts = gpusampler.table(found.posterior)
    shifts = shifts[shifts["age"].isin(drawn.AGES)]
    yield "table-2.csv", shifts
    table = shifts.pivot(index="sex", columns="age", values="shift_min").loc[["M", "F"]]
    some = table[[18, 20, 22, 26, 28, *range(30, 70, 5), 69]].map("{:.1f}".format)
    yield "Table 2: minutes behind men of 28", some.rename_axis("age").reset_index()
    yield "Age and sex", _age_claims(found)
    yield "The percentage that each standard admits: model (results)", _admitted(found, standards)


def spread(study: Study) -> Results:
    """The same model with σ_x held at each of the paper's two values."""
    free, rows = _new_york(study, "interaction"), []
    fits = {_sigma(free): free}
    for minutes in PAPER_SIGMAS_MIN:
        priors = {"sigma_shape": _HELD, "sigma_scale": _HELD * (minutes / 60) ** 2}
        fits[f"held at {minutes:g} min"] = _new_york(study, "interaction", f"-{minutes:g}", priors=priors)
    for name, found in fits.items():
        clusters, lead = found.cluster_weights, _log_terms(found) - _log_terms(free)
        rows.append((name, len(clusters), _fastest(clusters), *(f"{each:+.0f}" for each in lead)))
    columns = ["σ_x", "main clusters", "the three fastest", "log-likelihood", "log prior of log σ_x"]
    yield "Clusters at the paper's values of σ_x", pd.DataFrame(rows, columns=columns)


def cities(study: Study) -> Results:
    found = FinishFindings(study.fit("cities-h-addp", study.files(CITIES), model="h-addp"))
    yield "figure-08.png", figures.cluster_weights(found)
    weights = found.cluster_weights.pivot(index="weight_set", columns="cluster", values="weight")
    apart = abs(weights.to_numpy()[:, None] - weights.to_numpy()).sum(axis=2) / 2
    city = weights.index.str.partition("-").get_level_values(0).to_numpy()
    same = city[:, None] == city
    years, places = apart[same & ~np.eye(len(city), dtype=bool)], apart[~same]
    rows = [
        ("σ_x, `h-addp`", "19 min", _sigma(found)),
        ("weight that moves between a city's two years", "little", f"{years.min():.0%} to {years.max():.0%}"),
        ("weight that moves between cities", "much", f"{places.min():.0%} to {places.max():.0%}"),
        ("Boston's largest cluster", "70%", f"{weights[city == 'boston'].mean().max():.0%}"),
    ]
    yield "Three cities", pd.DataFrame(rows, columns=CLAIM)


def speeds(study: Study) -> Results:
    found = _new_york(study, "cluster-shifts")
    for sex, curves, density in (("M", "09", "11"), ("F", "10", "12")):
        yield f"figure-{curves}.png", drawn.cluster_means(found, sex)
        yield f"figure-{density}.png", drawn.density_and_clusters([found], sex, 28, log=True)
    curves = found.cluster_curves.set_index(["cluster", "sex", "age"])["mean_s"]
    rows = [
        {"cluster": cluster, "share": f"{weight:.1%}"}
        | {f"{sex} {age}": format_time(curves[cluster, sex, age]) for sex in "MF" for age in (28, 45, 60)}
        for cluster, weight in found.cluster_weights[["cluster", "weight"]][:4].itertuples(index=False)
    ]
    yield f"The fastest clusters of `cluster-shifts`, with σ_x = {_sigma(found)}", pd.DataFrame(rows)


def _new_york(study: Study, model: str, suffix: str = "", **options: Any) -> FinishFindings:
    return FinishFindings(study.fit(f"nyc-{model}{suffix}", study.files(NYC), model=model, **options))


def _with_interval(draws: np.ndarray) -> str:
    low, high = interval(draws.ravel())
    return f"{draws.mean():.1f} min ({low:.1f} to {high:.1f})"


def _sigma(found: FinishFindings) -> str:
    return _with_interval(found.fit["posterior"]["sigma_min"].to_numpy())


def _log_terms(found: FinishFindings) -> np.ndarray:
    """The mean log-likelihood, and the log density of log σ_x under σ_x² ~ IG(1, 1), in hours."""
    draws = found.fit["posterior"]
    variance = (draws["sigma_min"].mean().item() / 60) ** 2
    return np.array([draws["log_likelihood"].mean().item(), -np.log(variance) - 1 / variance])


def _fastest(clusters: pd.DataFrame) -> str:
    return ", ".join(f"{row.weight:.1%} at {format_time(row.mean_s)}" for row in clusters[:3].itertuples())


def _age_claims(found: FinishFindings) -> pd.DataFrame:
    runners, recorded = found.posterior.kinds, found.fit["posterior"]["shift_min"]

    def shift(sex: str, low: int, high: int | None = None) -> np.ndarray:
        """Each draw's shift, averaged over the field's runners of these ages."""
        ages, counts = np.unique(
            runners.low[(low <= runners.low) & (runners.low <= (high or low))], return_counts=True
        )
        return np.average(recorded.sel(sex=sex, age=ages).transpose(..., "age"), -1, counts)

    def peak(sex: str) -> str:
        return "{peak_age} ({low} to {high})".format(**found.peak_ages.loc[sex])

    rows = [
        ("peak age, men", "28", peak("M")),
        ("peak age, women", "26", peak("F")),
        ("men of 26 against men of 28", "slower", _with_interval(shift("M", 26))),
        ("sex gap, 18-69", "about 30 min", _with_interval(shift("F", 18, 69) - shift("M", 18, 69))),
        (
            "its rise from 25 to 60",
            "slight",
            _with_interval(shift("F", 60) - shift("M", 60) - shift("F", 25) + shift("M", 25)),
        ),
        ("men of 18-24 behind men of 30", "about 7 min", _with_interval(shift("M", 18, 24) - shift("M", 30))),
        ("men of 20 behind men of 30", "", _with_interval(shift("M", 20) - shift("M", 30))),
        ("men of 64 behind men of 60", "almost 15 min", _with_interval(shift("M", 64) - shift("M", 60))),
        ("the three fastest clusters", "under 1%, 13%, 33%", _fastest(found.cluster_weights)),
    ]
    return pd.DataFrame(rows, columns=CLAIM)


def _by_age(found: FinishFindings, name: str) -> pd.DataFrame:
    """A standard's `time_s` for each `sex` and `age`."""
    table = (
        found.standard(name)
        .fillna({"age_high": np.inf})
        .merge(pd.DataFrame({"age": drawn.AGES}), how="cross")
    )
    return table.query("age_low <= age <= age_high")[["sex", "age", "time_s"]]


def _admitted(found: FinishFindings, standards: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The count of results that meet a standard owes nothing to the model."""
    posterior, rows = found.posterior, []
    bands, kinds = choose_bands(posterior, "18-24,25-34,35-44,45-54,55-69"), posterior.kinds
    runners = pd.DataFrame(
        {
            "sex": np.array(posterior.sex_names)[kinds.sex],
            "age_low": kinds.low,
            "band": bands.names[bands.holding(kinds)],
            "finish_s": posterior.inputs["finish_s"],
        }
    )
    for name, standard in standards.items():
        each = runners.merge(
            gpusampler.standards(posterior, standard=standard)[["sex", "age_low", "time_s", "share"]]
        )
        shares = 100 * each.eval("met = finish_s <= time_s").groupby(["sex", "band"])[["share", "met"]].mean()
        cells = shares.apply(lambda row: f"{row['share']:.1f} ({row['met']:.1f})", axis=1)
        rows += [{"standard": name, "sex": sex, **cells[sex]} for sex in "MF"]
    return pd.DataFrame(rows)
