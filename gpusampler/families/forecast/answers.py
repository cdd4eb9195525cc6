"""How well a forecast fit knows what `predict` and `score` report."""

from collections.abc import Iterator

import numpy as np

from gpusampler.core.family import Question
from gpusampler.core.protocols import Arrays, Draws
from gpusampler.families.dpcluster.draws import GaussianMixture, mixtures_of
from gpusampler.families.forecast.conditioning import Gaussians
from gpusampler.families.forecast.inputs import age_ranges, groups_of
from gpusampler.families.forecast.model import ForecastModel
from gpusampler.families.forecast.predictions import forecast_arrivals, freedom_of
from gpusampler.families.panel import panel_error
from gpusampler.mcmc import stability


def answer_errors(model: ForecastModel, draws: Draws) -> Iterator[tuple[str, float]]:
    yield "the density", stability.recorded_density_error(draws)
    # `predict` pools the snapshots alone.
    yield (
        "a forecast",
        stability.forecast_error(draws.read("forecast_min", most=2000, step=model.snapshot_every)),
    )
    yield "the runners' forecasts", _runners_error(model.inputs, draws.pooled())


def _runners_error(inputs: Arrays, snapshots: Arrays) -> float:
    each, fitted, km = mixtures_of(snapshots), ~inputs["held_out"], inputs["km"]
    pooled, parts = GaussianMixture.pooled(each), snapshots["part"].repeat([len(one.means) for one in each])
    gaussians = Gaussians.of_paces(pooled.means, pooled.covariances, km)
    ages = age_ranges(inputs["age_low"][fitted], inputs["age_high"][fitted])

    def forecast(
        rows: np.ndarray, times: np.ndarray, sets: np.ndarray, chosen: np.ndarray, question: Question
    ) -> tuple[np.ndarray, np.ndarray]:
        weighting = np.log(sets + 1e-300), chosen
        return forecast_arrivals(gaussians, freedom_of(inputs), ages[rows], times, weighting, question)

    return panel_error(forecast, inputs["times"][fitted], km, groups_of(inputs)[0], pooled.weights, parts)
