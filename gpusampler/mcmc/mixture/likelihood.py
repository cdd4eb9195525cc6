"""What the mixture sampler needs from a likelihood.

Everything but `sweep` runs on the host in float64, for one chain, batched over clusters:

    parameters   (clusters, P), one row a cluster in a layout of the likelihood's own
    statistics   (clusters, F), sums over a cluster's points; column 0 is their number
    shared       the other unknowns, such as hyperparameters and imputed values; never changed in place
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gpusampler.backends.sweeps import SweepInput, SweepOutput
from gpusampler.core.protocols import Arrays, Iteration


class Likelihood(Protocol):
    """A cluster's density f(x | θ) and the prior p(θ | shared), bound to the data and to a back end."""

    def start(self, rng: np.random.Generator) -> Arrays:
        """A starting value of `shared`."""

    def positions(self, shared: Arrays, points: np.ndarray) -> np.ndarray:
        """Coordinates (points, dimensions) in which near points are likely to share a cluster."""

    def statistics(self, shared: Arrays, points: np.ndarray, labels: np.ndarray, clusters: int) -> np.ndarray:
        """Sums over `points`, where points[i] belongs to cluster labels[i]."""

    def log_density(
        self, shared: Arrays, parameters: np.ndarray, points: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """log f(x of points[i] | parameters[labels[i]]). Called with about 100,000 pairs, so compile it."""

    def prior(self, shared: Arrays, clusters: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws from p(θ | shared)."""

    def estimate(self, shared: Arrays, statistics: np.ndarray) -> np.ndarray:
        """A cheap, deterministic θ that predicts a cluster's next points, from as few as one.

        It only steers split proposals, a dozen times an iteration, so any function of the arguments is valid.
        """

    def propose(self, shared: Arrays, statistics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws from q(θ | statistics), close to the conditional posterior. No cluster is empty."""

    def log_evidence(self, shared: Arrays, statistics: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """log of p(θ | shared) Π f(x | θ) / q(θ | statistics), every constant included as in `log_density`.

        This is the cluster's log marginal likelihood where q is exact.
        """

    def update(
        self,
        shared: Arrays,
        parameters: np.ndarray,
        statistics: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Arrays, np.ndarray]:
        """New `shared` and parameters, by moves that are valid given the labels. No cluster is empty."""

    def sweep(self, chains: Sequence[SweepInput], iteration: Iteration, number: int) -> list[SweepOutput]:
        """Reassign every point in each of the batch's chains, whose numbers of clusters differ.

        `number` counts the fit's sweeps, and takes the iteration's place in the kernel's random key.
        """
