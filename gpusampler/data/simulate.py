"""Simulated race results with a known truth, for the demo, the docs and the tests."""

import numpy as np
import pandas as pd

MARATHON_KM = 42.195
CHECKPOINTS_KM = {f"{km}k": float(km) for km in (5, 10, 15, 20)} | {"half": MARATHON_KM / 2}
CHECKPOINTS_KM |= {f"{km}k": float(km) for km in (25, 30, 35, 40)}

CLUSTER_MEANS_H = np.array([2.75, 3.25, 3.8, 4.4, 5.0, 5.8])
CLUSTER_WEIGHTS = np.array([0.03, 0.15, 0.35, 0.26, 0.14, 0.07])
SIGMA_H = 0.2


def true_shift_min(sex: np.ndarray, age: np.ndarray) -> np.ndarray:
    """The simulated delay against men aged 28."""
    years = np.asarray(age) - 28.0
    delay = np.where(years < 0, 0.1, 0.03) * years**2
    return delay + np.where(np.asarray(sex) == "F", 26 + 0.15 * years, 0)


def simulate_results(
    runners: int = 5000, *, races: int = 1, splits: bool = False, seed: int = 0
) -> pd.DataFrame:
    """A field of `runners` in all, over `races` years of one course, drawn from the `h-addp` model.

    With `splits`, runners hold their pace, fade or hit the wall, the slower ones more often.
    """
    rng = np.random.default_rng(seed)
    race = rng.integers(races, size=runners)
    sex = np.where(rng.random(runners) < 0.4, "F", "M")
    age = np.minimum(18 + rng.gamma(4.5, 5.0, runners), 79).astype(int)
    weights = rng.dirichlet(200 * CLUSTER_WEIGHTS, races) if races > 1 else CLUSTER_WEIGHTS[None]
    cluster = (rng.random(runners)[:, None] > weights.cumsum(axis=1)[race, :-1]).sum(axis=1)
    hours = rng.normal(CLUSTER_MEANS_H[cluster], SIGMA_H) + true_shift_min(sex, age) / 60
    finish_s = np.round(3600 * hours).astype(int)
    field = pd.DataFrame({"race": "demo", "year": 2020 + race, "sex": sex, "age": age, "finish_s": finish_s})
    if splits:
        field[list(CHECKPOINTS_KM)] = np.round(finish_s[:, None] * _elapsed_shares(cluster, rng)).astype(int)
    return field.sort_values(["year", "finish_s"], ignore_index=True)


def _elapsed_shares(cluster: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    edges = np.array([0, *CHECKPOINTS_KM.values(), MARATHON_KM])
    middle = (edges[1:] + edges[:-1]) / 2 / MARATHON_KM
    hills = 0.02 * np.sin(9 * middle)
    slowing = np.stack([0.02 * middle, 0.18 * middle**2, 0.4 / (1 + np.exp(-14 * (middle - 0.72)))])
    pattern = rng.binomial(2, 0.15 + 0.08 * cluster)
    drift = rng.normal(0, 0.012, (len(cluster), len(middle))).cumsum(axis=1)
    elapsed = (np.diff(edges) * np.exp(hills + slowing[pattern] + drift)).cumsum(axis=1)
    return elapsed[:, :-1] / elapsed[:, -1:]
