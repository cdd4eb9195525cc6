"""How well a pacing fit knows what `patterns`, `predict` and `score` report."""

from collections.abc import Iterator

import numpy as np

from gpusampler.core.protocols import Draws
from gpusampler.families.pacing.model import SNAPSHOT_EVERY, PacingModel
from gpusampler.mcmc import stability

MOST_DRAWS = 2000  # a chain; more would cost memory, and change no verdict


def answer_errors(model: PacingModel, draws: Draws) -> Iterator[tuple[str, float]]:
    yield "the density", stability.recorded_density_error(draws)
    # `predict` pools the snapshots alone.
    forecasts = draws.read("probe_forecast", most=MOST_DRAWS, step=SNAPSHOT_EVERY)
    yield "a forecast", stability.forecast_error(forecasts)
    yield "a pattern's share", stability.share_error(draws.read("pattern_share", most=MOST_DRAWS))
    yield "a pattern's segment", stability.segment_error(draws.read("pattern_profile", most=MOST_DRAWS))
    by_group, courses = draws.read("group_profile", most=MOST_DRAWS), model.inputs["group_course"]
    for course in np.unique(courses):
        own = courses == course
        field = np.average(by_group[:, :, own], axis=2, weights=model.groups["runners"][own])
        yield "a segment of the field", stability.segment_error(field)
