"""Whether a stable fit's answers are those of a much longer run from a very different start.

    python experiments/stable_means_right.py FILE... [--models pacing forecast] [--seeds 3] [--times 20]

The long run makes `--times` as many iterations a chain as the longest default fit, and keeps their later
half. It starts from an eighth of the usual clusters. The figures are a default fit's distances from it, in
the tolerances of the `stable` rule, and should be below 3. They include the long run's own error.

Forecasts are those of `predict` at every other mat, for runners of the last file whom no fit has seen. Each
median and each end of an interval is one answer. The density is that of `score` on the same runners.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import gpusampler
from gpusampler.data.segments import point_names
from gpusampler.mcmc.convergence import MAX_DISAGREEMENT
from gpusampler.mcmc.stability import FORECAST_TOLERANCE, SEGMENT_TOLERANCE, SHARE_SDS, SHARE_TOLERANCE
from gpusampler.trace.reading import inputs_of

RUNNERS = 500


def answers(fit, runners):
    """Each kind of answer, with its tolerances."""
    posterior, found = fit["posterior"], {}
    if "pattern_share" in posterior:
        shares, profiles, probes = (
            posterior[x].values for x in ("pattern_share", "pattern_profile", "probe_forecast")
        )
        found["share"] = shares.mean((0, 1)), np.maximum(SHARE_TOLERANCE, SHARE_SDS * shares.std((0, 1)))
        found["segment"] = profiles.mean((0, 1)), SEGMENT_TOLERANCE * profiles.mean((0, 1))
    else:
        probes = posterior["forecast_min"].values
    mats = point_names(inputs_of(fit)["km"])[1:-1:2]
    real = [
        gpusampler.predict(fit, runners, at=mat)[["low_s", "predicted_s", "high_s"]].dropna() for mat in mats
    ]
    for name, ends in (("probe forecast", probes.mean((0, 1))), ("runner's forecast", np.vstack(real))):
        found[name] = ends, FORECAST_TOLERANCE * (ends[..., 2:] - ends[..., :1])
    return found | {"density": (gpusampler.score(fit, runners)["mean_log_density"], MAX_DISAGREEMENT)}


def compare(model, options):
    *fields, last = map(pd.read_csv, options.files)
    runners = last.sample(min(RUNNERS, len(last) // 2), random_state=0)
    fields, fits = [*fields, last.drop(runners.index)], []
    for seed in range(options.seeds):
        began = time.process_time()
        fit = gpusampler.fit(fields, model=model, seed=seed, threads=options.threads)
        print(f"{model}, seed {seed}: {fit.attrs['status']} at {fit.attrs['draws']} draws,", end=" ")
        print(f"{time.process_time() - began:.0f} s of CPU", flush=True)
        fits.append(fit)
    half = options.times * max(fit.attrs["warmup"] + fit.attrs["draws"] for fit in fits) // 2
    start = {"start_clusters": max(1, int(fits[0]["posterior"]["clusters"].mean()) // 8)}
    given = {"chains": options.long_chains, "threads": options.threads, "options": start}
    long = gpusampler.fit(fields, model=model, seed=99, warmup=half, draws=half, **given)
    print(f"long run: {2 * half} iterations, {start} to {float(long['posterior']['clusters'].mean()):.0f}")
    right = answers(long, runners)
    for seed, fit in enumerate(fits):
        for name, (values, _) in answers(fit, runners).items():
            errors = np.ravel(np.abs(values - right[name][0]) / right[name][1])
            errors = errors[~np.isnan(errors)]
            figures = ", ".join(f"{x:.0%} {np.quantile(errors, x):.2f}" for x in (0.5, 0.9, 0.99, 1))
            print(f"  seed {seed}, {name}: {figures}; {np.mean(errors > 3):.1%} above 3")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", help="CSV files with splits")
    parser.add_argument("--models", nargs="+", default=["pacing", "forecast"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--times", type=int, default=20)
    parser.add_argument("--long-chains", type=int, default=8)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The fit has not converged")  # the long run may have too few chains
    for model in options.models:
        compare(model, options)


if __name__ == "__main__":
    main()
