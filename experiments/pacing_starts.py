"""Whether the start decides a pacing fit: chains from 1 cluster and from 800, and one held to 46.

    python experiments/pacing_starts.py DATA

DATA holds races/boston-2009.csv.gz and the other years. All chains hold out the same tenth of the runners.
"""

import argparse
import warnings
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

from study import BOSTON

import gpusampler
from gpusampler.mcmc.mixture.sampler import MixtureSampler


def boston_files(data):
    return [data / "races" / f"{race}.csv.gz" for race in BOSTON]


def without_new_clusters():
    redraw = MixtureSampler._redraw_weights

    def occupied_only(sampler, chain, rng):
        chain = redraw(sampler, chain, rng)[0].occupied()
        return chain, chain.clusters

    return mock.patch.object(MixtureSampler, "_redraw_weights", occupied_only)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The fit has not converged")  # one chain has no R-hat
    print("| chain | clusters at the end | held-out log density |\n|---|---|---|")
    for start, held in ((1, False), (800, False), (46, True)):
        with without_new_clusters() if held else nullcontext():
            fit = gpusampler.fit(
                boston_files(args.data),
                model="pacing",
                chains=1,
                draws=args.draws,
                holdout=0.1,
                sampler="gibbs" if held else "full",
                options={"start_clusters": start},
            )
        clusters, density = fit["posterior"]["clusters"][0, -1], gpusampler.score(fit)["mean_log_density"]
        print(f"| {'held to' if held else 'from'} {start} | {clusters:.0f} | {density:.3f} |", flush=True)


if __name__ == "__main__":
    main()
