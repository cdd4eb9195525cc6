"""How well a pacing fit knows what `patterns`, `predict` and `score` report."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from gpusampler.core.family import Question
from gpusampler.core.protocols import Arrays, Draws
from gpusampler.families.pacing.model import PacingModel
from gpusampler.families.pacing.predictions import clusters_of
from gpusampler.families.panel import panel_error
from gpusampler.mcmc import stability

MOST_DRAWS = 2000  # a chain; more would cost memory, and change no verdict
MOST_NEW_RUNNERS = 50_000  # the noise of a chain's mean is then a fifth of the tolerance
FEW_RUNNERS = 1000  # with so few, their own log density shows how a draw overfits, and not how it predicts


def answer_errors(model: PacingModel, draws: Draws) -> Iterator[tuple[str, float]]:
    # `predict` pools the snapshots alone.
    forecasts = draws.read("probe_forecast", most=MOST_DRAWS, step=model.variables["cluster_weight"].every)
    yield "a forecast", stability.forecast_error(forecasts)
    yield "a pattern's share", stability.share_error(draws.read("pattern_share", most=MOST_DRAWS))
    yield "a pattern's segment", stability.segment_error(draws.read("pattern_profile", most=MOST_DRAWS))
    by_group, courses = draws.read("group_profile", most=MOST_DRAWS), model.inputs["group_course"]
    for course in np.unique(courses):
        own = courses == course
        field = np.average(by_group[:, :, own], axis=2, weights=model.groups["runners"][own])
        yield "a segment of the field", stability.segment_error(field)
    yield "the density", _density_error(model, draws)
    yield "the runners' forecasts", _runners_error(model, draws.pooled())


def _runners_error(model: PacingModel, snapshots: Arrays) -> float:
    profiles, weights = clusters_of(snapshots)
    mixture = model.mixture(profiles, weights)
    parts = snapshots["part"].repeat(
        np.count_nonzero(~np.isnan(snapshots["cluster_profile"][:, :, 0]), axis=1)
    )

    def forecast(
        rows: np.ndarray, times: np.ndarray, sets: np.ndarray, chosen: np.ndarray, question: Question
    ) -> tuple[np.ndarray, np.ndarray]:
        return replace(mixture, weights=sets).forecast(times, chosen, question)

    # The slight last component, for new clusters, counts with the first part.
    return panel_error(
        forecast, model.inputs["times"], model.km, model.inputs["group"], mixture.weights, np.append(parts, 0)
    )


def _density_error(model: PacingModel, draws: Draws) -> float:
    """On new runners, from the predictive distribution of all chains together.

    The fitted runners' own density is free, and on a large field its agreement settles the matter. It also
    rises with every cluster of one outlier, so its disagreement does not.
    """
    sizes = model.groups["runners"].to_numpy()
    if sizes.sum() > FEW_RUNNERS and (error := stability.recorded_density_error(draws)) <= 1:
        return error
    count = int(np.clip(2 * sizes.sum(), stability.NEW_POINTS, MOST_NEW_RUNNERS))
    profiles, weights = (
        draws.read(f"cluster_{name}", most=stability.DENSITY_DRAWS, apart=True)
        for name in ("profile", "weight")
    )
    weights, held = sizes / sizes.sum() @ weights, ~np.isnan(profiles[..., 0])
    rng = np.random.default_rng(0)
    patterns = rng.choice(profiles[held], count, p=weights[held] / weights[held].sum())
    times = rng.gamma(model.priors.tau * patterns).clip(1e-9).cumsum(axis=1)

    def log_densities(chain: int, rows: np.ndarray) -> np.ndarray:
        own = held[chain, rows]
        mixture = model.mixture(profiles[chain, rows][own], weights[chain, rows][own][None] / len(rows))
        return mixture.log_densities(times, np.zeros(len(times), int))

    halves = np.array_split(np.arange(profiles.shape[1]), 2)
    parts = np.array([[log_densities(chain, rows) for rows in halves] for chain in range(len(profiles))])
    shares = np.array([len(rows) for rows in halves])[:, None] / profiles.shape[1]
    by_chain, by_half = logsumexp(parts, axis=1, b=shares), logsumexp(parts, axis=0, b=1 / len(parts))
    return stability.predictive_density_error(by_chain, by_half)
