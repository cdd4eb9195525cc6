"""The forecast model: its points, its clusters and what it is judged on."""

from dataclasses import dataclass

import numpy as np

from gpusampler.core.protocols import Arrays, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.data.segments import point_names
from gpusampler.families.dpcluster.model import SNAPSHOT_EVERY, DPClusterModel, Reported
from gpusampler.families.forecast.gaps import log_paces
from gpusampler.families.forecast.inputs import SEXES, age_ranges, groups_of
from gpusampler.families.forecast.probes import LEVELS, Probes
from gpusampler.families.forecasting import snapshot_every

# For the same cost, more chains forecast as well as more clusters, and lower the Monte Carlo error.
# With fewer than 16, a small field's chains have no room to leave their first arrangement.
CLUSTERS_BY_RUNNERS = {3000: 16, 8000: 22, 20_000: 44, 150_000: 58, 1_000_000: 120}
WARMUP = 40  # sweeps, by which the probe forecasts on Boston have settled
TYPICAL_AGE, AGE_SD = 40.0, 11.0


@dataclass(frozen=True, kw_only=True)
class ForecastModel(DPClusterModel):
    inputs: Arrays


def build(inputs: Arrays, settings: Settings) -> ForecastModel:
    groups, races, sexes = groups_of(inputs)
    order = np.argsort(groups, kind="stable")  # the kernels are fastest on runs of one group
    rows, km = np.flatnonzero(~inputs["held_out"])[order], inputs["km"]
    rng = np.random.default_rng(0)
    times = _dequantised(inputs["times"][rows], inputs["race"][rows], rng)
    ages = _ages_within(age_ranges(inputs["age_low"][rows], inputs["age_high"][rows]), rng)
    paces = log_paces(times, km, inputs["race_course"][inputs["race"][rows]], rng)
    clusters = settings.options.get("max_clusters") or _cluster_bound(len(rows))

    probes = Probes(times, ages, km, np.bincount(groups))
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
    return ForecastModel(
        inputs=inputs,
        values=np.column_stack([ages, paces]),
        groups=groups[order],
        settings=settings,
        reported=reported,
        warmup=WARMUP,
        sweeps=1,
        snapshot_every=snapshot_every(inputs, SNAPSHOT_EVERY),
        bound=clusters,
        start_clusters=clusters,
        draw_budget=max(400, 100_000_000 // len(rows)),  # a few minutes' worth
    )


def _cluster_bound(runners: int) -> int:
    return round(
        np.interp(np.log(runners), np.log(list(CLUSTERS_BY_RUNNERS)), list(CLUSTERS_BY_RUNNERS.values()))
    )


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
