"""Whether the chains of a places fit find the same places."""

from collections.abc import Iterator

import numpy as np
import scipy

from gpusampler.core.protocols import Draws
from gpusampler.data.geodesy import to_space
from gpusampler.families.dpcluster.draws import GaussianMixture, density_error, mixtures_by_chain
from gpusampler.families.places.inputs import Thresholds
from gpusampler.families.places.model import PlacesModel
from gpusampler.families.places.pruning import DRAWS, find_places

FEWEST_FOR_A_DENSITY = 30  # stay points; a handful leave it vague for thousands of draws


def answer_errors(model: PlacesModel, draws: Draws) -> Iterator[tuple[str, float]]:
    limits, chains = Thresholds.of(model.settings), mixtures_by_chain(draws, DRAWS)

    def centres(mixtures: list[GaussianMixture]) -> np.ndarray:
        table = find_places(model.inputs, mixtures[:: -(-len(mixtures) // DRAWS)], limits)[2]
        return to_space(table[["lat", "lon"]].to_numpy())

    by_time = [mixture for at_once in zip(*chains, strict=True) for mixture in at_once]
    pooled, half = centres([mixture for chain in chains for mixture in chain]), len(by_time) // 2
    for mixtures in (*chains, by_time[:half], by_time[half:]):
        yield "a place", farthest_match(pooled, centres(mixtures)) / limits.accuracy_m
    if len(model.values) >= FEWEST_FOR_A_DENSITY:
        yield "the density", density_error(draws)


def farthest_match(first: np.ndarray, second: np.ndarray) -> float:
    """The longest distance when places are paired off, which is infinite if their numbers differ."""
    if len(first) != len(second):
        return np.inf
    distances = scipy.spatial.distance.cdist(first, second)
    return distances[scipy.optimize.linear_sum_assignment(distances)].max(initial=0)
