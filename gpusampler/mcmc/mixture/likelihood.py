"""What the mixture sampler needs from a likelihood.

Everything but `sweep` runs on the host in float64, batched over the clusters of all chains:

    parameters   (clusters, P), one row a cluster in a layout of the likelihood's own
    statistics   (clusters, features), sums over a cluster's points; column 0 is their number
    shared       the hyperparameters, with a row for each cluster unless said otherwise
"""

from typing import Protocol

import numpy as np

from gpusampler.backends.labelled import Key, Labelled, Mixtures, Points, Swept
from gpusampler.core.protocols import Arrays
from gpusampler.mcmc.mixture.chains import Chains


class Likelihood(Protocol):
    """A cluster's density f(x | θ) and the prior p(θ | shared), bound to the data and to a back end."""

    @property
    def points(self) -> Points: ...

    @property
    def labelled(self) -> Labelled:
        """The points as the latest sweep left them."""

    def start(self) -> Arrays:
        """One chain's starting hyperparameters."""

    def guess(self, points: np.ndarray) -> np.ndarray:
        """The values of some points, with anything that is unknown filled in."""

    def natural(self, parameters: np.ndarray) -> np.ndarray:
        """η(θ), for which log f(x | θ) = φ(x) · η(θ)."""

    def prior(self, shared: Arrays, clusters: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws from p(θ | shared)."""

    def estimate(self, shared: Arrays, statistics: np.ndarray) -> np.ndarray:
        """A cheap, deterministic θ that predicts a cluster's next points, from as few as one.

        It only steers split proposals, so any function of the arguments is valid.
        """

    def propose(self, shared: Arrays, statistics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws from q(θ | statistics), close to the conditional posterior. No cluster is empty."""

    def log_evidence(self, shared: Arrays, statistics: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """log of p(θ | shared) Π f(x | θ) / q(θ | statistics), with every constant of `natural`.

        This is the cluster's log marginal likelihood where q is exact.
        """

    def update(self, chains: Chains, rng: np.random.Generator) -> Chains:
        """New parameters and hyperparameters, by moves that are valid given the labels."""

    def sweep(self, mixtures: Mixtures, key: Key, rng: np.random.Generator) -> Swept:
        """Draw every label of every chain, and whatever the points leave unknown."""
