"""A field drawn from the pacing model itself, and a fit of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler.data.checkpoints import HALF_KM, MARATHON_KM

MATS = {"5k": 5, "10k": 10, "15k": 15, "half": HALF_KM, "30k": 30, "35k": 35, "40k": 40}
KM = np.array([*MATS.values(), MARATHON_KM])


@dataclass(frozen=True)
class Planted:
    """Runners hold their pace, fade or hit the wall, men more often than women. 15k to half is uphill."""

    tau = 5000.0
    mats = tuple(MATS)
    shares = {"F": np.array([0.6, 0.3, 0.1]), "M": np.array([0.3, 0.35, 0.35])}  # noqa: RUF012

    @property
    def patterns(self):
        lengths = np.diff(KM, prepend=0)
        middles = (KM - lengths / 2) / MARATHON_KM
        slowing = np.stack([0 * middles, 0.3 * middles, 0.7 * middles**2]) + 0.05 * (KM == HALF_KM)
        return lengths * np.exp(slowing) / (lengths * np.exp(slowing)).sum(axis=1, keepdims=True)

    def field(self, runners, seed, race="hilly"):
        """Results, with each runner's pattern, from 1, in the column `truth`."""
        rng = np.random.default_rng(seed)
        sex = rng.choice(["F", "M"], runners)
        pattern = np.array([rng.choice(3, p=self.shares[each]) for each in sex])
        elapsed = rng.gamma(self.tau * self.patterns[pattern]).cumsum(axis=1)
        times = (elapsed / elapsed[:, -1:] * rng.uniform(3, 5, (runners, 1)) * 3600).round()
        about = {"race": race, "year": 2020, "sex": sex, "age": rng.integers(30, 50, runners)}
        splits = dict(zip([*MATS, "finish_s"], times.T, strict=True))
        return pd.DataFrame(about | splits | {"truth": pattern + 1})


@pytest.fixture(scope="session")
def planted():
    return Planted()


@pytest.fixture(scope="session")
def training(planted):
    field = planted.field(2000, seed=1)
    field.loc[::4, "15k"] = np.nan
    return field


@pytest.fixture(scope="session")
def trace(training, tmp_path_factory):
    path = tmp_path_factory.mktemp("pacing") / "fit.h5"
    gpusampler.fit(training, path, model="pacing", device="cpu", chains=2, warmup=60, threads=1)
    return path


@pytest.fixture(scope="session")
def fit(trace):
    return gpusampler.open_fit(trace)


@pytest.fixture(scope="session")
def short_fit():
    """A few draws, for tests of what does not depend on convergence."""

    def run(sources, **given):
        defaults = {"model": "pacing", "device": "cpu", "chains": 1, "warmup": 30, "draws": 21, "threads": 1}
        return gpusampler.fit(sources, **defaults | given)

    return run
