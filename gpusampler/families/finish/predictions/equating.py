"""Percentiles, equivalent times and ranks for the runners of one race.

A runner's score is the posterior mean of the normal quantile of F(time). The graded time is the one at
which the reference runner has that score, so percentile, graded time and rank always agree in order.
"""

import numpy as np
from scipy.special import ndtr

from gpusampler.families.finish.predictions.conditions import Standing
from gpusampler.families.finish.predictions.lattice import Lattice, spanning
from gpusampler.families.finish.predictions.posterior import INTERVAL, Kinds, interval
from gpusampler.families.finish.predictions.ranking import extreme_places, places

Columns = dict[str, np.ndarray]

_FINE = 10  # parts of a lattice step in the reference runner's table
_RANKED_DRAWS = 100


class Equating:
    """`centre` gives the results themselves, where `standing` has noise that is only for intervals."""

    def __init__(
        self, standing: Standing, lattice: Lattice, reference: Kinds, centre: Standing | None = None
    ) -> None:
        self.lattice = lattice
        self.node_scores = lattice.apply(standing.scores, lattice.seconds)  # (draws, nodes)
        self._graded = standing.times(reference, self.node_scores[:, None])[:, 0]
        seconds = spanning(self._graded.min(), self._graded.max(), _FINE)
        table = (centre or standing).scores(reference, seconds[None]).mean(axis=0)[0]
        scores = lattice.apply(centre.scores, lattice.seconds) if centre else self.node_scores
        self._node_graded = np.interp(scores.mean(axis=0), table, seconds)
        self.graded_s = lattice.at_runners(self._node_graded)
        self.score = np.interp(self.graded_s, seconds, table)

    def percentiles(self) -> Columns:
        low, high = 100 * ndtr(self._ends(self.score, self.node_scores.mean(axis=0), self.node_scores))
        return {"percentile": 100 * ndtr(self.score), "percentile_low": low, "percentile_high": high}

    def graded_times(self) -> Columns:
        low, high = self._ends(self.graded_s, self._node_graded, self._graded)
        return {"graded_s": self.graded_s, "graded_low_s": low, "graded_high_s": high}

    def upsets(self, runners: np.ndarray) -> np.ndarray:
        """For each of these: the greatest chance of the opposite order with another of them."""
        graded = self.lattice.at_some(self._graded, runners)
        ahead = np.asarray(sum(drawn[:, None] < drawn for drawn in graded)) / len(graded)
        return np.minimum(ahead, ahead.T).max(axis=1)

    def equivalent_times(self, other: Standing) -> Columns:
        """The time at which a runner of the same sex and age has the same percentile in another race."""
        draws = self.lattice.apply(other.times, self.node_scores)
        nodes = draws.mean(axis=0)
        seconds = self.lattice.at_runners(nodes)
        low, high = self._ends(seconds, nodes, draws)
        return {"equivalent_s": seconds, "equivalent_low_s": low, "equivalent_high_s": high}

    def ranks(self, counts: np.ndarray) -> Columns:
        """The field, with `counts` runners of each time, is ranked afresh under each draw."""
        rank, draws = (
            places(self.graded_s, counts),
            self._graded[:: max(1, len(self._graded) // _RANKED_DRAWS)],
        )
        nth = max(1, int(INTERVAL[0] * (len(draws) + 1)))
        low, high = extreme_places(map(self.lattice.at_runners, draws), counts, nth)
        low, high = np.minimum(low, rank), np.maximum(high, rank)
        return {"graded_rank": rank, "graded_rank_low": low, "graded_rank_high": high}

    def _ends(self, runners: np.ndarray, nodes: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, ...]:
        """Interpolates the distances to an interval's ends, which vary more slowly than the ends do."""
        below, above = interval(draws) - nodes
        return tuple(runners + self.lattice.at_runners(x) for x in (below.clip(max=0), above.clip(min=0)))
