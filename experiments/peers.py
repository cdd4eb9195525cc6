"""`addp` beside NumPyro, scikit-learn and our own plain Gibbs, and `fair` beside GAMLSS, on the same data.

    python experiments/peers.py DATA [--only numpyro sklearn gibbs gamlss]

DATA holds races/, shorter/ and growth/. It needs the `peers` extra, and for GAMLSS Rscript with that package
(conda-forge has r-gamlss). Our rate counts reading and warm-up, and NumPyro's counts
neither. At 250,000 runners NumPyro's is an estimate, from its time for a gradient there and the gradients
that an effective draw took at 25,000.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import gamlss_peer
import numpy as np
import pandas as pd
from measuring import best_seconds, worst_figures
from study import NYC, markdown

import gpusampler
from gpusampler.families.finish.predictions.scores import log_densities

SMALL, LARGE, DRAWS = 25_000, 250_000, 1000
RACES = ("races/nyc-2010.csv.gz", "races/boston-2010.csv.gz", "shorter/cherry-blossom-2010.csv.gz")
GROWTH = {
    "head": ("db", "age", "head"),
    "height": ("dbhh", "age", "ht"),
    "grip": ("grip", "age", "grip"),
    "abdomen": ("abdom", "x", "y"),
}
FROM_BIRTH = ("BMI", "head", "height")  # GAMLSS gets the cube root of age, as its users would give it


def boston(data: Path, runners: int) -> pd.DataFrame:
    field = pd.concat(map(pd.read_csv, sorted(data.glob("races/boston-*")))).query("division == 'runner'")
    field = field.query("sex != 'X'")[["sex", "age", "finish_s"]].sample(frac=1, random_state=0)
    return field.iloc[np.arange(runners) % len(field)]


def ours(sources: Any, **options: Any) -> tuple[Any, dict[str, Any]]:
    began = time.perf_counter()
    fit = gpusampler.fit(sources, model="addp", device="cpu", **options)
    seconds, figures = time.perf_counter() - began, worst_figures(fit)
    return fit, {"seconds": round(seconds, 1), **figures, "ESS/s": round(figures["ESS"] / seconds, 2)}


def numpyro(arguments: argparse.Namespace) -> None:
    from numpyro_addp import benchmark

    small, large = boston(arguments.data, SMALL), boston(arguments.data, LARGE)
    (fit, at_small), (_, at_large) = ours(small, draws=DRAWS), ours(large, draws=DRAWS)
    theirs, figures = benchmark(small, arguments.seconds)
    if figures is None:
        raise SystemExit("NumPyro has not finished its warm-up: give it more --seconds")
    gradient_ms = benchmark(large, arguments.seconds / 20)[0]["gradient_ms"]
    estimate = theirs["chains"] * 1000 / gradient_ms / theirs["gradients_per_effective_draw"]
    rows = [
        {"runners": size, **own, "NumPyro ESS/s": f"{rate:.2g}", "ratio": round(own["ESS/s"] / rate)}
        for size, own, rate in ((SMALL, at_small, theirs["ess_per_second"]), (LARGE, at_large, estimate))
    ]
    print(markdown("Ours and NumPyro", pd.DataFrame(rows)))
    print(f"NumPyro at {SMALL:,}: {theirs}\nIts gradient at {LARGE:,}: {gradient_ms:.1f} ms")
    own = gpusampler.summary(fit).loc[figures.index]
    gaps = (figures["mean"] - own["mean"]).abs() / own["sd"]
    errors = gaps / np.sqrt(1 / figures["ess_bulk"] + 1 / own["ess_bulk"])
    print(f"σ: {own.at['sigma_min', 'mean']:.2f} min, and NumPyro's {figures.at['sigma_min', 'mean']:.2f}")
    print(
        f"{len(gaps)} means differ by a median of {gaps.median():.2f} posterior SD, at most {gaps.max():.2f}"
    )
    print(f"and by at most {errors.max():.1f} Monte Carlo errors ({errors.idxmax()})\n")


def sklearn(arguments: argparse.Namespace) -> None:
    """It has no age curves, so it gets the times alone."""
    from sklearn.mixture import BayesianGaussianMixture

    field = boston(arguments.data, LARGE)
    hours = field[["finish_s"]].to_numpy() / 3600
    theirs = BayesianGaussianMixture(
        n_components=20, covariance_type="tied", max_iter=9, warm_start=True, tol=0
    )
    their_ms = best_seconds(lambda: theirs.fit(hours), 2, time.perf_counter) * 100  # ten E-steps
    _, own = ours(field, sampler="gibbs", chains=1, warmup=0, draws=1000)
    print(
        f"An iteration: scikit-learn {their_ms:.0f} ms, our Gibbs sweep and record {own['seconds']:.1f} ms\n"
    )


def gibbs(arguments: argparse.Namespace) -> None:
    files = [arguments.data / f"races/{race}.csv.gz" for race in NYC]
    rows = {"full": ours(files)}
    rows["gibbs"] = ours(files, sampler="gibbs", max_time=10 * rows["full"][1]["seconds"])
    table = [
        {"sampler": name, **figures, "σ by chain": fit["posterior"]["sigma_min"].mean("draw").values.round(1)}
        for name, (fit, figures) in rows.items()
    ]
    print(markdown("NYC 2006-2011, with ten times as long for Gibbs", pd.DataFrame(table)))


def gamlss(arguments: argparse.Namespace) -> None:
    """Every fifth row is held out. Races are fitted without the reference, which has seen those rows."""
    bmi = pd.read_csv(arguments.data / "growth/dutch-boys-bmi.csv").set_axis(["x", "y"], axis=1)
    growth = {
        "BMI": bmi.assign(group="all"),
        **{name: gamlss_peer.example(*at) for name, at in GROWTH.items()},
    }
    figures, shares = [], []
    for name, rows in (growth | {name: hours(arguments.data / name) for name in RACES}).items():
        held_out = np.arange(len(rows)) % 5 == 4
        train, test = rows[~held_out], rows[held_out].reset_index(drop=True)
        theirs = gamlss_peer.gamlss(train, test, power=1 / 3 if name in FROM_BIRTH else 1)
        began = time.process_time()
        if name in growth:
            fit = gpusampler.fit(train, outcome="y", covariate="x", threads=1)
        else:
            fit = gpusampler.fit(as_results(train), reference=False, threads=1)
        seconds = time.process_time() - began
        own = log_densities(fit, test if name in growth else as_results(test), {})["log_density"]
        gaps = own - theirs["log_density"]
        figures.append(
            [name, own.mean(), own.mean() - gaps.mean(), gaps.sem(), seconds, theirs["seconds"][0]]
        )
        if name in growth:
            centile = gpusampler.grade(fit, test)["centile"]
            fifth = pd.cut(rows["x"], 5, labels=False)[held_out].to_numpy() + 1
            below = pd.DataFrame({level: 100 * (centile < level) for level in (3, 50, 97)}).groupby(fifth)
            shares.append(
                below.mean().round(1).assign(rows=below.size(), data=name).reset_index(names="fifth")
            )
    header = ["data", "ours", "GAMLSS", "paired standard error", "our CPU s", "its CPU s"]
    print(markdown("Mean held-out log density", pd.DataFrame(figures, columns=header).round(4)))
    print(markdown("Percentage of held-out rows below our centiles", pd.concat(shares).rename(columns=str)))


def hours(path: Path) -> pd.DataFrame:
    field = pd.read_csv(path).query("sex in ['M', 'F'] and 10 <= age <= 90 and division != 'wheelchair'")
    return pd.DataFrame({"x": field["age"], "y": field["finish_s"] / 3600, "group": field["sex"]})


def as_results(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"age": rows["x"], "sex": rows["group"], "finish_s": 3600 * rows["y"]})


def main() -> None:
    parts = {part.__name__: part for part in (gibbs, sklearn, numpyro, gamlss)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=300, help="for NumPyro at 25,000 runners")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the tables say what has not converged
    ours(boston(arguments.data, SMALL), draws=10)  # loads the kernels
    for name in arguments.only:
        parts[name](arguments)


if __name__ == "__main__":
    main()
