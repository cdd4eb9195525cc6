"""A model with known answers that exercises the whole contract of the run loop, in microseconds a step.

Each judged entry is an AR(1) chain with a standard normal target, shifted by the mean of the data.
"""

import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.family import Family, Prepared
from gpusampler.core.protocols import Role, Variable
from gpusampler.families.registry import FAMILIES
from gpusampler.mcmc.stability import monte_carlo_error, recorded_density_error
from gpusampler.trace.reading import sample_draws, settings_of

OPTIONS = {
    "memory": 0.3,
    "ages": 3,
    "sleep": 0.0,
    "apart": 0.0,
    "disagree": 0.0,
    "draw_budget": 10**9,
    "drift": 0.0,
}
OPTIONS |= dict.fromkeys(["nan_at", "oom_at", "crash_at", "oom_outside"], -1)


def prepare(sources, settings, columns):
    if unknown := settings.options.keys() - OPTIONS.keys():
        raise InputError(f"unknown option {min(unknown)}")
    path = Path(sources if isinstance(sources, str | Path) else sources[0])
    values = np.array(path.read_text().split(), float)
    inputs = {
        "values": values,
        "races": np.array(["zürich", "nyc"]),
        "flags": np.array([True, False]),
        "count": np.array(len(values)),
        "nothing": np.empty((0, 2)),
    }
    return Prepared(
        inputs, {"rows": len(values) + 1, "used": len(values), "skipped": {"DNF": 1}, "notes": []}
    )


class Toy:
    warmup = 20

    def __init__(self, inputs, settings):
        options = OPTIONS | settings.options
        self.centre, self.options, self.draw_budget = inputs["values"].mean(), options, options["draw_budget"]
        self.coords = {"sex": np.array(["M", "F"]), "age": 40 + np.arange(options["ages"])}
        self.variables = {
            "sigma_min": Variable(Role.JUDGED, description="a scalar"),
            "shift_min": Variable(Role.JUDGED, ("sex", "age"), dtype="float32"),
            "fixed": Variable(Role.JUDGED, ("sex",)),
            "density": Variable(Role.AGREED),
            "clusters": Variable(Role.SHOWN, dtype="int32"),
            "mu": Variable(Role.STORED, ("cluster",)),
            "bulky": Variable(Role.STORED, ("cluster", "sex"), every=7),
            "accepted": Variable(Role.STATISTIC, dtype="bool"),
        }

    def sampler(self, backend):
        return self

    def start(self, iteration):
        x = 5 * iteration.rng.standard_normal((len(iteration.chains), 1 + 2 * self.options["ages"]))
        return {"x": x, "mu": x[:, :1], "chain": np.array(iteration.chains), "tuned": np.array(0.0)}

    def step(self, state, iteration):
        if iteration.number == self.options["oom_at"] or self.options["oom_outside"] not in (-1, os.getpid()):
            raise MemoryError("no room")
        if iteration.number == self.options["crash_at"]:
            os._exit(1)
        if self.options["sleep"]:
            time.sleep(self.options["sleep"])
        memory = self.options["memory"]
        x = memory * state["x"] + np.sqrt(1 - memory**2) * iteration.rng.standard_normal(state["x"].shape)
        x += self.options["drift"] * iteration.number
        if iteration.number == self.options["nan_at"]:
            x[0, 0] = np.nan
        clusters = 1 + iteration.rng.integers(1 + min(iteration.number // 8, 30))
        tuned = state["tuned"] + iteration.rng.random() * iteration.tuning
        return {
            "x": x,
            "mu": tuned + iteration.rng.random((len(x), clusters)),
            "chain": state["chain"],
            "tuned": tuned,
        }

    def record(self, state):
        x, mu, chain = state["x"], state["mu"], state["chain"]
        shift = x[:, 1:].copy()
        shift[:, -1] += self.options["apart"] * chain
        return {
            "sigma_min": self.centre + x[:, 0],
            "shift_min": shift.reshape(len(x), 2, -1),
            "fixed": np.tile([0.0, np.nan], (len(x), 1)),
            "density": 0.01 * x[:, 0] + self.options["disagree"] * chain,
            "clusters": np.full(len(x), mu.shape[1]),
            "mu": mu,
            "bulky": np.stack([mu, -mu], axis=2),
            "accepted": x[:, 0] > 0,
        }


def log_densities(fit, sources, columns):
    values = prepare(sources, settings_of(fit), columns).inputs["values"]
    centres = sample_draws(fit)["sigma_min"].to_numpy()
    densities = np.exp(-((values[:, None] - centres) ** 2) / 2).mean(axis=1) / np.sqrt(2 * np.pi)
    return pd.DataFrame({"log_density": np.log(densities), "skipped": ""})


TOY = Family(models=("toy",), prepare=prepare, build=Toy, log_densities=log_densities)


def answer_errors(model, draws):
    yield "a shift", monte_carlo_error(draws.read("shift_min", most=10**6)).max() / 0.5
    yield "the density", recorded_density_error(draws, "density")


FAMILIES += [TOY, replace(TOY, models=("stable-toy",), answer_errors=answer_errors)]


def dask_setup(worker):
    """Dask preloads this module, which registers the family."""
