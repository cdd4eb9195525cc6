"""What a move may know of the labels that a sweep left in the back end."""

from dataclasses import dataclass

import numpy as np

from gpusampler.backends.labelled import Blocks, Key
from gpusampler.mcmc.mixture.candidates import Candidates
from gpusampler.mcmc.mixture.likelihood import Likelihood


@dataclass(frozen=True)
class Assignment:
    """It serves one move, which changes the clusters' counts and statistics and leaves the labels stale."""

    likelihood: Likelihood
    candidates: Candidates
    hierarchical: bool
    key: Key  # of the sweep
    rows: np.ndarray  # each label's row among the occupied clusters

    def look_up(self, chains: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clusters and the features of some points."""
        labels, values = self.likelihood.labelled.look_up(chains, points)
        return self.rows[labels], self.likelihood.points.features(values)

    def by_label(self, blocks: Blocks) -> Blocks:
        """Blocks of occupied clusters, as the back end numbers them."""
        return blocks._replace(of_cluster=blocks.of_cluster[self.rows], sides=blocks.sides[self.rows])
