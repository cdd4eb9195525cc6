"""A simulated marathon with splits, and one forecast fit of it that many tests share."""

from functools import cache

import numpy as np
import pandas as pd

import gpusampler

MATS = ["10k", "20k", "30k", "35k"]
KM = np.array([10, 20, 30, 35, 42.195])
DRIFT, FADE = 0.02, np.array([0, 0.03, 0.15, 0.3, 0.35])


def race(count, seed, year=2020, fading=0.3):
    """Log paces are a random walk. Those who will fade give only a hint of it by 20 km."""
    rng = np.random.default_rng(seed)
    age, is_woman = rng.integers(20, 70, count), rng.random(count) < 0.5
    start = np.log(300) + 0.1 * is_woman + 0.004 * (age - 40) + rng.normal(0, 0.1, count)
    paces = start[:, None] + rng.normal(0, DRIFT, (count, 5)).cumsum(axis=1)
    paces += (rng.random((count, 1)) < fading) * FADE
    field = pd.DataFrame({"race": "town", "year": year, "sex": np.where(is_woman, "F", "M"), "age": age})
    field[[*MATS, "finish_s"]] = (np.diff(KM, prepend=0) * np.exp(paces)).cumsum(axis=1).round()
    return field


def fitted(field, **options):
    return gpusampler.fit(field, model="forecast", device="cpu", chains=1, warmup=100, draws=100, **options)


def coverage(table):
    return table["finish_s"].between(table["low_s"], table["high_s"]).mean()


def error(table):
    return (table["predicted_s"] - table["finish_s"]).abs().mean()


@cache
def town_fit():
    field = race(2500, seed=0)
    field[MATS[:3]] = field[MATS[:3]].mask(np.random.default_rng(0).random((2500, 3)) < 0.1)
    return fitted(field, holdout=0.1)
