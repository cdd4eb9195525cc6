"""The forecast model: its points, and the probe runners whose forecasts must converge."""

from collections.abc import Iterator

import numpy as np

from gpusampler.core.protocols import Arrays, Draws, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.data.segments import point_names
from gpusampler.families.dpcluster.draws import GaussianMixture
from gpusampler.families.dpcluster.model import SNAPSHOT_EVERY, DPClusterModel, Reported
from gpusampler.families.forecast.conditioning import Conditional, Gaussians
from gpusampler.families.forecast.gaps import RunnerGaps
from gpusampler.families.forecast.inputs import SEXES, age_ranges, groups_of
from gpusampler.mcmc import stability

LEVELS = np.array([0.05, 0.5, 0.95])
PROBE_SPEEDS = np.array([0.25, 0.5, 0.75])  # quantiles of the time at a mat
PROBE_STAGES = np.array([0.25, 0.5, 0.75])  # shares of the distance
PANEL = 100
TYPICAL_AGE, AGE_SD = 40.0, 11.0


def build(inputs: Arrays, settings: Settings) -> DPClusterModel:
    groups, races, sexes = groups_of(inputs)
    order = np.argsort(groups, kind="stable")  # the kernels are fastest on runs of one group
    rows, km = np.flatnonzero(~inputs["held_out"])[order], inputs["km"]
    rng = np.random.default_rng(0)
    times = _dequantised(inputs["times"][rows], inputs["race"][rows], rng)
    low, high = inputs["age_low"][rows], inputs["age_high"][rows]
    ranges = age_ranges(low, high)
    ages = _ages_within(ranges, rng)
    banded = (low != high) & (low == high).any()
    open_rows = np.flatnonzero(banded | np.isnan(times).any(axis=1))
    gaps = RunnerGaps(
        open_rows, (ranges * banded[:, None])[open_rows], times[open_rows], np.diff(km, prepend=0)
    )

    probes = _Probes(times, ages, km, np.bincount(groups))
    reported = Reported(
        variables={
            "forecast_min": Variable(Role.JUDGED, ("probe", "level"), "finishes of probe runners"),
            "log_density": Variable(Role.AGREED, description="of the log time left, given one split"),
        },
        coords={
            "axis": np.array(["age", *point_names(km)]),
            "group": np.array(
                [f"{inputs['race_names'][r]} {SEXES[s]}" for r, s in zip(races, sexes, strict=True)]
            ),
            "probe": probes.names,
            "level": LEVELS,
        },
        of=probes.forecast,
    )
    return DPClusterModel(
        values=np.column_stack([ages, _log_paces(times, km)]),
        groups=groups[order],
        gaps=gaps if len(open_rows) else None,
        settings=settings,
        reported=reported,
        warmup=100,
        # About as many as real fields settle at. Their number drifts for hundreds of iterations otherwise.
        start_clusters=round(min(len(rows) ** 0.72 / 4, 600)),
        draw_budget=max(200, 20_000_000 // len(rows)),  # a few minutes' worth
    )


def answer_errors(model: DPClusterModel, draws: Draws) -> Iterator[tuple[str, float]]:
    yield "the density", stability.recorded_density_error(draws)
    # `predict` pools the snapshots alone.
    yield "a forecast", stability.forecast_error(draws.read("forecast_min", most=2000, step=SNAPSHOT_EVERY))


def _dequantised(times: np.ndarray, races: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each time spread over the second, or the coarser step, that its race was timed to."""
    steps = np.zeros(races.max() + 1, np.int64)
    np.gcd.at(steps, races, np.gcd.reduce(np.rint(np.nan_to_num(times[:, :-1])).astype(np.int64), axis=1))
    shortest = np.nanmin(times - np.fmax.accumulate(np.pad(times, ((0, 0), (1, 0))), axis=1)[:, :-1], axis=1)
    widths = np.minimum(steps[races].clip(1, 60), 0.99 * shortest)
    return times + widths[:, None] * rng.uniform(-0.5, 0.5, times.shape)


def _ages_within(ranges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws from a typical field's ages, each within its range, so that a band has no sharp edges."""
    years = np.arange(131.0)
    shares = np.cumsum(np.exp(-0.5 * ((years - TYPICAL_AGE) / AGE_SD) ** 2) + 1e-6)
    return np.interp(rng.uniform(*np.interp(ranges, years, shares).T), shares, years)


def _log_paces(times: np.ndarray, km: np.ndarray) -> np.ndarray:
    """Log seconds a km. The segments around a missed mat start out at their common pace."""
    edges, seconds = np.r_[0, km], np.pad(times, ((0, 0), (1, 0)))
    index, seen = np.arange(len(edges)), ~np.isnan(seconds)
    before = np.maximum.accumulate(np.where(seen, index, 0), axis=1)[:, :-1]
    after = np.minimum.accumulate(np.where(seen, index, len(km))[:, ::-1], axis=1)[:, ::-1][:, 1:]
    taken = np.take_along_axis(seconds, after, axis=1) - np.take_along_axis(seconds, before, axis=1)
    return np.log(taken / (edges[after] - edges[before]))


class _Probes:
    """Runners of the median age with one split, at a quartile of the field's times at that mat.

    A panel of real runners gives the log density of the time that they had left at the same mats.
    """

    def __init__(self, times: np.ndarray, ages: np.ndarray, km: np.ndarray, group_sizes: np.ndarray) -> None:
        self._km, self._age, self._shares = km, np.median(ages), group_sizes / group_sizes.sum()
        crossed = np.flatnonzero(~np.isnan(times[:, :-1]).all(axis=0))
        self._mats = np.unique(crossed[np.abs(km[crossed, None] / km[-1] - PROBE_STAGES).argmin(axis=0)])
        self._elapsed = np.nanquantile(times[:, self._mats], PROBE_SPEEDS, axis=0).T
        names = point_names(km)
        self.names = np.array([f"{names[mat]} {speed:.0%}" for mat in self._mats for speed in PROBE_SPEEDS])
        self._panels = []
        for mat in self._mats:
            rows = np.random.default_rng(mat).permutation(np.flatnonzero(~np.isnan(times[:, mat])))[:PANEL]
            stretches = np.diff(times[rows][:, [mat, -1]], prepend=0)
            self._panels.append(np.column_stack([ages[rows], np.log(stretches)]))

    def forecast(self, mixture: GaussianMixture) -> Arrays:
        segments, finishes, densities = np.arange(len(self._km)), [], []
        gaussians = Gaussians.of_paces(mixture.means, mixture.covariances, self._km)
        log_weights = np.log(self._shares @ mixture.weights + 1e-300)
        for mat, elapsed, panel in zip(self._mats, self._elapsed, self._panels, strict=True):
            conditional = Conditional(gaussians.merged(np.array([segments <= mat, segments > mat]), 0.0), 2)
            known = np.column_stack([np.full(len(elapsed), self._age), np.log(elapsed)])
            remaining, _ = conditional.forecast(known, log_weights, LEVELS, np.zeros(len(known)))
            finishes.append(elapsed[:, None] + np.exp(remaining[:, 0]))
            densities.append(conditional.target_log_densities(panel[:, :2], panel[:, 2], log_weights).mean())
        return {"forecast_min": np.vstack(finishes) / 60, "log_density": np.mean(densities)}
