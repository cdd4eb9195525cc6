"""A simulated commuter's GPS trace with known places, for the docs, the tests and the experiments."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from gpusampler.data.geodesy import from_plane

# Metres east and north of home, and the shortest and longest visit in minutes.
_PLACES = {
    "home": (0, 0, 0, 0),
    "work": (5200, 3100, 170, 250),
    "cafe": (5380, 3190, 20, 45),
    "shop": (900, -700, 12, 30),
    "gym": (2600, 3900, 50, 90),
    "friend": (-3100, 1800, 60, 150),
}
_ERRANDS = ("shop", "gym", "friend")
_BLOCK_M = 400.0  # between traffic lights
_START = pd.Timestamp("2024-06-03T06:00:00Z")


def simulate_commutes(
    days: int = 3, *, every_s: int = 60, home: tuple[float, float] = (48.2, 16.37), seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The fixes (`time`, `lat`, `lon`), and the true visits (`name`, `lat`, `lon`, `minutes`).

    The person drives along a grid of streets, and waits up to two minutes at a third of the lights. Fixes
    have a drifting error of 8 m, and one in 200 is off by 150 m. A seed gives the same days at any `every_s`.
    """
    rng = np.random.default_rng(seed)
    path, visits = [(0.0, 0.0, 0.0)], []

    def stay(name: str, seconds: float) -> None:
        visits.append((name, *_PLACES[name][:2], seconds / 60))
        path.append((path[-1][0] + seconds, *path[-1][1:]))

    stay("home", 5400)
    for day in range(1, days + 1):
        for name in ("work", "cafe", "work", _ERRANDS[day % len(_ERRANDS)], "home"):
            _travel(path, np.array(_PLACES[name][:2], float), rng)
            night = 86400 * day + rng.uniform(4500, 6300) - path[-1][0]
            stay(name, night if name == "home" else 60 * rng.uniform(*_PLACES[name][2:]))

    clock, *axes = np.transpose(path)
    seconds = np.arange(int(clock[-1]))
    drift = lfilter([8 * np.sqrt(1 - 0.99**2)], [1, -0.99], rng.normal(size=(2, len(seconds)))).T
    jumps = (rng.random((len(seconds), 1)) < 0.005) * rng.normal(0, 150, drift.shape)
    offsets = np.column_stack([np.interp(seconds, clock, axis) for axis in axes]) + drift + jumps
    fixes = pd.DataFrame(from_plane(offsets[::every_s], np.array(home)).round(6), columns=["lat", "lon"])
    fixes.insert(0, "time", _START + pd.to_timedelta(seconds[::every_s], "s"))
    truth = pd.DataFrame(visits, columns=["name", "lat", "lon", "minutes"]).astype(
        {"lat": float, "lon": float}
    )
    truth[["lat", "lon"]] = from_plane(truth[["lat", "lon"]].to_numpy(float), np.array(home))
    return fixes, truth


def _travel(path: list[tuple[float, float, float]], goal: np.ndarray, rng: np.random.Generator) -> None:
    """East or west first, then north or south, a block at a time. Short trips are walked."""
    clock, *here = path[-1]
    speed = 1.4 if np.abs(goal - here).sum() < _BLOCK_M else rng.uniform(7, 11)
    for axis in range(2):
        while step := np.clip(goal[axis] - here[axis], -_BLOCK_M, _BLOCK_M):
            here[axis] += step
            clock += abs(step) / speed
            path.append((clock, here[0], here[1]))
            if abs(step) == _BLOCK_M and rng.random() < 1 / 3:
                clock += rng.uniform(20, 120)
                path.append((clock, here[0], here[1]))
