"""`compare` by PSIS-LOO, beside exact five-fold hold-out and `az.loo`: the table of docs/comparison.md.

python experiments/comparison.py DATA
"""

import argparse
import warnings
from pathlib import Path

import arviz
import numpy as np
import pandas as pd

import gpusampler
from gpusampler.data.simulate import simulate_results

FOLDS = 5
MODELS = ("fair", "addp")


def compared(rows, options):
    fits = {model: gpusampler.fit(rows, model=model, **options) for model in MODELS}
    table = gpusampler.compare(fits).set_index("fit")
    left_out, arviz_loo = {}, {}
    for model, fit in fits.items():
        folds = (
            gpusampler.fit(rows, model=model, holdout=1 / FOLDS, fold=k, **options) for k in range(FOLDS)
        )
        left_out[model] = pd.concat(gpusampler.score(x, by="row")["log_density"] for x in folds).to_numpy()
        loo = arviz.loo(gpusampler.to_arviz(fit))
        arviz_loo[model] = (loo.elpd_loo if arviz.__version__ < "1" else loo.elpd) / table["rows"][model]
    exact = pd.DataFrame(left_out).dropna()
    differences = exact.sub(exact[exact.mean().idxmax()], axis=0)
    return table[["high_k_rows", "mean_log_density", "difference", "standard_error"]].assign(
        arviz=pd.Series(arviz_loo),
        five_fold=exact.mean(),
        five_fold_difference=differences.mean(),
        five_fold_error=differences.std() / np.sqrt(len(exact)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with shorter/ and growth/")
    parser.add_argument("--rows", type=int, default=3000, help="sampled from each data set")
    parser.add_argument("--draws", type=int, help="a chain; by default, until each fit has converged")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    options = {"draws": arguments.draws, "device": "cpu", "threads": 1}
    ten_miles = pd.read_csv(arguments.data / "shorter/cherry-blossom-2010.csv.gz")
    growth = pd.read_csv(arguments.data / "growth/dutch-boys-bmi.csv")
    for name, rows, own in (
        ("ten miles", ten_miles, {"distance": "10mi"}),
        ("body-mass index", growth, {"outcome": "bmi", "covariate": "age"}),
        ("simulated from addp", simulate_results(arguments.rows), {}),
    ):
        table = compared(rows.sample(min(arguments.rows, len(rows)), random_state=0), options | own)
        print(f"\n{name}\n{table.to_string(float_format='{:.5f}'.format)}", flush=True)


if __name__ == "__main__":
    main()
