"""`addp` beside NumPyro, scikit-learn and our own plain Gibbs, on the same data and cores.

    python experiments/peers.py DATA [--only numpyro sklearn gibbs]

DATA holds races/. It needs the `peers` extra. Our rate counts reading and warm-up, and NumPyro's counts
neither. At 250,000 runners NumPyro's is an estimate, from its time for a gradient there and the gradients
that an effective draw took at 25,000.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import best_seconds, worst_figures
from study import NYC, markdown

import gpusampler

SMALL, LARGE, DRAWS = 25_000, 250_000, 1000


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


def main() -> None:
    parts = {part.__name__: part for part in (gibbs, sklearn, numpyro)}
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
