"""A model with known answers that exercises the whole contract of the run loop, in microseconds a step.

Each judged entry is an AR(1) chain with a standard normal target, shifted by the mean of the data.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

from gpusampler.core.errors import InputError
from gpusampler.models.catalog import PROVIDERS, Prepared
from gpusampler.sampling.interface import Role, Variable

OPTIONS = {"memory": 0.3, "ages": 3, "sleep": 0.0, "apart": 0.0, "disagree": 0.0, "patience": 10**9}
OPTIONS |= dict.fromkeys(["nan_at", "oom_at", "crash_at"], -1)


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


def build(inputs, settings):
    return Toy(inputs["values"].mean(), OPTIONS | settings.options)


class Toy:
    warmup = 20

    def __init__(self, centre, options):
        self.centre, self.options, self.patience = centre, options, options["patience"]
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

    def start(self, tick):
        x = 5 * tick.rng.standard_normal((len(tick.chains), 1 + 2 * self.options["ages"]))
        return {"x": x, "mu": x[:, :1], "chain": np.array(tick.chains), "tuned": np.array(0.0)}

    def step(self, state, tick):
        if tick.iteration == self.options["oom_at"]:
            raise MemoryError("no room")
        if tick.iteration == self.options["crash_at"]:
            os._exit(1)
        if self.options["sleep"]:
            time.sleep(self.options["sleep"])
        memory = self.options["memory"]
        x = memory * state["x"] + np.sqrt(1 - memory**2) * tick.rng.standard_normal(state["x"].shape)
        if tick.iteration == self.options["nan_at"]:
            x[0, 0] = np.nan
        clusters = 1 + tick.rng.integers(1 + min(tick.iteration // 8, 30))
        tuned = state["tuned"] + tick.rng.random() * tick.tuning
        return {
            "x": x,
            "mu": tuned + tick.rng.random((len(x), clusters)),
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


def register(patch_item=dict.__setitem__):
    """Offer the model as "toy"."""
    patch_item(PROVIDERS, "toy", "toy")
    patch_item(sys.modules, "gpusampler.models.toy", sys.modules[__name__])


def dask_setup(worker):
    register()


if __name__ == "__main__":
    import toy  # under its own name, which child processes can import

    from gpusampler.cli import main

    toy.register()
    main()
