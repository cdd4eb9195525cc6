"""The peer: `addp` in NumPyro's NUTS, with the assignments summed out. Needs the `peers` extra.

    python experiments/numpyro_addp.py FILE... [--seconds S] [--json OUT]

It has our priors, with 20 clusters of Dirichlet(α/20) weights in place of the DP. The likelihood is written
by hand in float32, the curves are whitened by their approximate posterior, and chains start from a fitted
mixture. Each CPU core runs a chain in a process of its own, which is four times as fast as sharing one; a GPU
runs 16 together. Its draws are turned into our judged quantities. Needs Linux.

If the warm-up does not end in time, the rate is an estimate that takes every draw as independent.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from jax.scipy.special import gammaln
from numpyro.infer import NUTS
from scipy.linalg import solve_triangular
from sklearn.mixture import GaussianMixture

from gpusampler.core.protocols import Role
from gpusampler.core.settings import Settings
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import Draws, FinishModel
from gpusampler.families.finish.reported import Reported
from gpusampler.mcmc.quantities import entry_name

CLUSTERS, WARMUP, GPU_CHAINS = 20, 200, 16


class Posterior:
    def __init__(self, model: FinishModel) -> None:
        self.model, field = model, model.field
        self.group = np.repeat(field.cell_warp, np.diff(field.cell_start))
        self.design, (self.shifts, spread) = model.group_cohorts.design, model.ridge_fit
        # The curves' average goes into the means, which frees them from the ridge of μ + θ.
        self.average = np.average(self.design, 0, model.group_sizes)
        centred = self.design - self.average
        precision = np.eye(len(self.shifts)) + (centred.T * model.group_sizes) @ centred / spread**2
        self.colour = solve_triangular(np.linalg.cholesky(precision), np.eye(len(precision)), lower=True)

    def curve(self, point: dict[str, Any]) -> Any:
        return self.shifts + point["curve"] @ self.colour

    def location(self, point: dict[str, Any]) -> Any:
        means = point["means"] - (self.curve(point) @ self.average)[..., None]
        return (means - self.model.field.mean_centre) / np.sqrt(self.model.priors.mu_variance)

    def potential(self, point: dict[str, Any]) -> jax.Array:
        priors, values, curve = self.model.priors, self.model.field.values, self.curve(point)
        log_sigma, log_jumps, alpha = point["log_sigma"], point["log_jumps"], jnp.exp(point["log_alpha"])
        residuals = values - ((self.design - self.average) @ curve)[self.group]
        scaled = (residuals - point["means"][:, None]) * jnp.exp(-log_sigma)
        terms = jax.nn.log_softmax(log_jumps)[:, None] - scaled**2 / 2
        peaks = jax.lax.stop_gradient(terms.max(axis=0))
        densities = jnp.exp(jnp.maximum(terms - peaks, -40)).sum(axis=0)
        return -(
            (jnp.log(densities) + peaks - log_sigma).sum()
            - ((curve**2).sum() + (self.location(point) ** 2).sum()) / 2
            - 2 * priors.sigma_shape * log_sigma
            - priors.sigma_scale * jnp.exp(-2 * log_sigma)
            + (alpha / CLUSTERS * log_jumps - jnp.exp(log_jumps) - gammaln(alpha / CLUSTERS)).sum()
            + priors.alpha_shape * point["log_alpha"]
            - priors.alpha_rate * alpha
        )

    def start(self, seed: int) -> dict[str, np.ndarray]:
        residuals = self.model.field.values - ((self.design - self.average) @ self.shifts)[self.group]
        some = np.random.default_rng(seed).choice(residuals, 20_000)[:, None]
        fitted = GaussianMixture(CLUSTERS, covariance_type="tied", random_state=seed).fit(some)
        return {
            "curve": np.zeros(len(self.shifts)),
            "means": fitted.means_[:, 0],
            "log_jumps": np.log(fitted.weights_),
            "log_sigma": np.log(fitted.covariances_.item()) / 2,
            "log_alpha": np.zeros(()),
        }

    def figures(self, points: dict[str, np.ndarray]) -> pd.DataFrame:
        """Of each judged quantity, from points shaped (chains, draws, ...)."""
        model, shape = self.model, points["log_sigma"].shape
        flat = {name: x.reshape(-1, *x.shape[2:]).astype(float) for name, x in points.items()}
        weights = np.exp(flat["log_jumps"]) / np.exp(flat["log_jumps"]).sum(axis=1, keepdims=True)
        location = self.location(flat)[..., None] @ model.rotation
        draws = Draws(
            self.curve(flat)[..., None], location, np.stack([weights] * 2, 1), np.exp(flat["log_sigma"])
        )
        rows, reported = {}, Reported(model)
        for name, values in reported.values(draws).items():
            if (variable := reported.variables[name]).role is Role.JUDGED:
                for entry, x in enumerate(values.reshape(len(values), -1).T.reshape(-1, *shape)):
                    if np.ptp(x):
                        label = entry_name(name, variable.dims, values.shape[1:], reported.coords, entry)
                        rows[label] = x.mean(), x.std(), array_stats.ess(x), array_stats.rhat(x)
        return pd.DataFrame(rows, ["mean", "sd", "ess_bulk", "r_hat"]).T.astype(float)


@dataclass
class Run:
    """One device's chains."""

    points: list[dict[str, np.ndarray]]
    seconds: list[float]  # of each iteration
    gradients: list[int]


def run_chains(posterior: Posterior, seeds: range, seconds: float) -> Run:
    nuts, run = NUTS(potential_fn=posterior.potential), Run([], [], [])
    starts = jax.tree.map(lambda *x: jnp.array(x, jnp.float32), *map(posterior.start, seeds))
    keys = jax.random.split(jax.random.PRNGKey(seeds[0]), len(seeds))
    if len(seeds) == 1:
        starts, keys = jax.tree.map(lambda x: x[0], (starts, keys))
    state = nuts.init(keys, WARMUP, starts)
    step: Callable[[Any], Any] = jax.jit(lambda state: nuts.sample(state, (), {}))
    state = jax.block_until_ready(step(step(state)))  # compilation is not timed
    while sum(run.seconds) < seconds:
        began = time.perf_counter()
        state = jax.block_until_ready(step(state))
        run.seconds.append(time.perf_counter() - began)
        run.gradients.append(int(state.num_steps.max()))
        run.points.append(jax.tree.map(lambda x: np.array(x if len(seeds) > 1 else x[None]), state.z))
    return run


def run_on_core(posterior: Posterior, seconds: float, core: int) -> Run:
    os.sched_setaffinity(0, {core})
    return run_chains(posterior, range(core, core + 1), seconds)


def benchmark(sources: Any, seconds: float) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """Its rates, which leave out the warm-up, and each quantity's figures if it got past that."""
    settings = Settings(model="addp")
    posterior = Posterior(FinishModel(prepare(sources, settings, {}).inputs, settings))
    platform = jax.default_backend()
    if platform == "cpu":
        cores, batch = os.sched_getaffinity(0), 1
        with ProcessPoolExecutor(len(cores), get_context("spawn")) as pool:
            runs = list(pool.map(partial(run_on_core, posterior, seconds), cores))
    else:
        runs, batch = [run_chains(posterior, range(GPU_CHAINS), seconds)], GPU_CHAINS
    chains, draws = batch * len(runs), min(len(run.points) for run in runs) - WARMUP
    gradient_s = np.mean([sum(run.seconds) / sum(run.gradients) for run in runs])
    rates = {"platform": platform, "chains": chains, "gradient_ms": 1000 * gradient_s}
    if draws < 20:
        latest = np.mean([np.mean(run.gradients[len(run.gradients) // 2 :]) for run in runs])
        return rates | {"ess_per_second": chains / (latest * gradient_s), "estimated": True}, None
    kept = slice(WARMUP, WARMUP + draws)
    by_run = [jax.tree.map(lambda *x: np.stack(x, axis=1), *run.points[kept]) for run in runs]
    figures = posterior.figures(jax.tree.map(lambda *x: np.concatenate(x), *by_run))
    ess = figures["ess_bulk"].min()
    return rates | {
        "ess_per_second": ess / np.mean([sum(run.seconds[kept]) for run in runs]),
        "estimated": False,
        "draws": draws,
        "ess": ess,
        "r_hat": figures["r_hat"].max(),
        "warmup_seconds": np.mean([sum(run.seconds[:WARMUP]) for run in runs]),
        "gradients_per_effective_draw": sum(sum(run.gradients[kept]) for run in runs) * batch / ess,
    }, figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    print(text := json.dumps(benchmark(arguments.files, arguments.seconds)[0], indent=1))
    if arguments.json:
        arguments.json.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
