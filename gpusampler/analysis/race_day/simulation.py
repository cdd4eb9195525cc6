"""The rest of a race, simulated many times: each with a day that all runners share, and their own luck."""

from dataclasses import dataclass

import numpy as np
import scipy

from gpusampler.analysis.race_day.day import SPEEDS, speed_weights
from gpusampler.analysis.race_day.outlook import Outlook
from gpusampler.data.segments import last_points

SCORES = np.linspace(-3, 3, 7)  # at which a runner's forecast is made; it is linear in logs between them

# What is left once the day is known, as standard deviations. They were chosen on Boston from 2009 to 2018.
SPREAD_SD = 0.05  # of the log of how much runners differ
FIELD_SD = 0.012  # of the log of the pace of those who have no split yet
MISFIT_SD = 0.009  # of the log of a count, times the root of its share of the field: tails are least certain

SMOOTHING = 0.02  # in the log of a time. A sum of runners' forecasts has no finer detail.
BUNCHING_RUNNERS = 3000  # in a fit, at which half of its bunching is taken to be real
BUNCHING_SD_S = 150  # a forecast much narrower than this already shows who is chasing a round time

_RUNNER_DRAWS = 6_000_000  # runners × simulations
_FEWEST_SIMULATIONS, _MOST_SIMULATIONS = 200, 4000
_BLOCK = 50_000  # runner draws at a time, which stay in the cache
_LONGEST_S = 48 * 3600
_LOG_STEP = 0.0005


@dataclass(frozen=True)
class Group:
    """Runners, each of whom is in a simulation one of `count` versions, from `first` on."""

    rows: np.ndarray
    first: np.ndarray
    count: np.ndarray
    running: np.ndarray  # the chance that they have not stopped
    times: np.ndarray  # by version: the splits that its forecast starts from
    curves: np.ndarray  # by version: the times at the point, for each of SCORES on the likeliest day
    is_guess: bool = False  # even the first split is


@dataclass(frozen=True)
class Bunching:
    """How the fitted runners' log times differ from a smooth field's, as when they dip under four hours."""

    lowest: float
    shifts: np.ndarray  # every _LOG_STEP from `lowest`

    @classmethod
    def of(cls, seconds: np.ndarray) -> "Bunching":
        """The shift is F⁻¹(smooth F) to first order, less its own trend, which only undoes the smoothing."""
        logs = np.log(seconds[~np.isnan(seconds)])
        if not len(logs):
            return cls(0.0, np.zeros(1, np.float32))
        lowest, width = logs.min() - 5 * SMOOTHING, SMOOTHING / _LOG_STEP
        counts = np.pad(np.bincount(((logs - lowest) / _LOG_STEP).astype(int)), (0, int(5 * width))).astype(
            float
        )
        smooth = scipy.ndimage.gaussian_filter1d(counts, width)
        shifts = _LOG_STEP * scipy.ndimage.gaussian_filter1d((smooth - counts).cumsum(), 3) / (smooth + 1)
        shifts -= scipy.ndimage.gaussian_filter1d(shifts, 2 * width)
        return cls(lowest, (shifts * len(logs) / (len(logs) + BUNCHING_RUNNERS)).astype(np.float32))

    def at(self, logs: np.ndarray) -> np.ndarray:
        return self.shifts.take(((logs - np.float32(self.lowest)) / _LOG_STEP).astype(int), mode="clip")


def simulate(
    outlook: Outlook, groups: list[Group], point: int, bunching: Bunching, step_s: float
) -> tuple[np.ndarray, float]:
    """Counts by (simulation, interval from now), and how many are expected to have passed already.

    The seed is fixed, so a question always gets one answer.
    """
    rng, runners = np.random.default_rng(0), sum(len(group.rows) for group in groups)
    count = int(np.clip(_RUNNER_DRAWS // max(runners, 1), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS))
    errors = [day.errors(point, count, rng) / day.own_sd[:, point, None] for day in outlook.days]
    shared = _Shared(
        np.stack(errors, axis=1).reshape(count, -1).astype(np.float32),
        np.exp(SPREAD_SD * rng.standard_normal((count, 1), np.float32)),
        FIELD_SD * rng.standard_normal((count, 1), np.float32),
    )
    elapsed_s = outlook.progress.elapsed_s
    latest = max((each.curves.max() - elapsed_s[each.rows].min() for each in groups), default=0)
    width = int(np.clip(latest, 0, _LONGEST_S) / step_s) + 3  # the first is for the past, the last for never
    counts = np.zeros((count, width), int)
    for group in groups:
        draws, now = _Draws(outlook, group, bunching), elapsed_s[group.rows].astype(np.float32)
        for chosen in np.array_split(np.arange(count), min(count, -(-count * len(now) // _BLOCK))):
            interval = (
                ((draws.seconds(shared, chosen, rng) - now) / step_s + 1).clip(0, width - 1).astype(int)
            )
            if group.running.min() < 1:
                interval[rng.random(interval.shape) > group.running] = width - 1
            interval += width * np.arange(len(chosen))[:, None]
            counts[chosen] += np.bincount(interval.ravel(), minlength=len(chosen) * width).reshape(-1, width)
    return counts[:, 1:-1], float(counts[:, 0].mean())


def with_misfit(counts: np.ndarray, field: int) -> np.ndarray:
    """Counts of mean m get the further variance MISFIT_SD² · field · m: no model has a field's shape."""
    rng, means = np.random.default_rng(1), counts.mean(axis=0).clip(1e-9)
    counts = np.tile(counts, (-(-_MOST_SIMULATIONS // len(counts)), 1))
    log_variance = np.log1p(MISFIT_SD**2 * field / means.clip(1))
    return np.rint(counts * rng.lognormal(-log_variance / 2, np.sqrt(log_variance), counts.shape))


@dataclass(frozen=True)
class _Shared:
    """By simulation."""

    errors: np.ndarray  # in the runners' scores, by race, last point and speed
    spreads: np.ndarray
    fields: np.ndarray


class _Draws:
    def __init__(self, outlook: Outlook, group: Group, bunching: Bunching) -> None:
        self._group, self._bunching = group, bunching
        speed = speed_weights(outlook.speeds(group.times)).argmax(axis=1)
        self._kind = last_points(group.times) * len(SPEEDS) + speed
        self._race = outlook.race[group.rows] * len(outlook.km) * len(SPEEDS)
        self._curves = np.log(group.curves, dtype=np.float32).ravel()
        self._slopes = np.diff(self._curves, append=np.float32(0))
        sds = np.diff(group.curves[:, abs(SCORES) == 1])[:, 0] / 2
        self._bunched = (sds / BUNCHING_SD_S).clip(0, 1).astype(np.float32)

    def seconds(self, shared: _Shared, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each runner's own time at the point, in the `chosen` simulations."""
        group = self._group
        shape, version = (len(chosen), len(group.rows)), group.first[None]
        if group.count.max() > 1:
            version = version + (rng.random(shape) * group.count).astype(int)
        scores = rng.standard_normal(shape, np.float32) * shared.spreads[chosen]
        scores += shared.errors.take(
            chosen[:, None] * shared.errors.shape[1] + (self._race + self._kind[version])
        )
        place = (scores - np.float32(SCORES[0])) / np.float32(SCORES[1] - SCORES[0])
        node = np.floor(place).clip(0, len(SCORES) - 2)
        at = version * len(SCORES) + node.astype(int)
        logs = self._curves.take(at) + (place - node) * self._slopes.take(at)
        if group.is_guess:
            logs += shared.fields[chosen]
        return np.exp(logs + self._bunched[version] * self._bunching.at(logs))
