"""The prior of the curves as a tree: what all races share, each course's departure, and each race's.

A node's curves are a table of entries, one for each basis function and channel. They are the prior mean plus
the departures of the node and of its ancestors. A departure is sd · coefficient, and a coefficient is
N(0, spread²), where the spread is 1 or is learned. A node with few runners departs only in the entries that
matter most, so the cost is linear in the nodes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

ROOT = 0
UNSEEN = -1  # a race or course outside the fit
FIXED = -1  # in place of a spread's index, where it is 1


class Tier(NamedTuple):
    """Nodes of one depth that depart in the same entries."""

    nodes: np.ndarray
    entries: np.ndarray  # flat, and a multiple of the channels in number
    sd: np.ndarray  # (nodes, entries)
    spread: np.ndarray  # (entries,): which learned spread, or FIXED


@dataclass(frozen=True, kw_only=True)
class CurveTree:
    """Coefficients lie tier by tier and node by node, and are stored as (coefficients, channels)."""

    basis: np.ndarray  # (sexes, ages, functions)
    channels: np.ndarray  # mixes a table's columns into the warp's channels
    tiers: list[Tier]  # parents first
    parent: np.ndarray  # of each node
    course_node: np.ndarray  # followed by UNSEEN
    race_node: np.ndarray  # likewise
    mean: np.ndarray  # (nodes + 1, entries); the last row is for UNSEEN
    unseen_nodes: np.ndarray  # an unseen course takes the average of these
    spread_names: tuple[str, ...] = ()
    spread_prior: tuple[float, ...] = ()  # the standard deviation of each log spread, whose mean is 0

    @cached_property
    def columns(self) -> list[slice]:
        """Each tier's coefficients."""
        ends = np.cumsum([tier.sd.size for tier in self.tiers])
        return [slice(end - tier.sd.size, end) for tier, end in zip(self.tiers, ends, strict=True)]

    @property
    def shape(self) -> tuple[int, int]:
        """Of one draw's coefficients."""
        return self.columns[-1].stop // len(self.channels), len(self.channels)

    @cached_property
    def spread_of(self) -> np.ndarray:
        """Each coefficient's spread."""
        return np.concatenate([np.tile(tier.spread, len(tier.nodes)) for tier in self.tiers])

    @cached_property
    def _members(self) -> sparse.csr_array:
        learned = np.flatnonzero(self.spread_of != FIXED)
        shape = len(self.spread_names), len(self.spread_of)
        return sparse.csr_array((np.ones(len(learned)), (self.spread_of[learned], learned)), shape)

    def by_coefficient(self, by_spread: np.ndarray) -> np.ndarray:
        """(chains, spreads) as (chains, coefficients), with 0 where the spread is fixed."""
        return np.column_stack([by_spread, np.zeros(len(by_spread))])[:, self.spread_of]

    def by_spread(self, by_coefficient: np.ndarray) -> np.ndarray:
        """Sums over each spread's coefficients."""
        return (self._members @ by_coefficient.T).T

    @cached_property
    def ancestry(self) -> sparse.csr_array:
        """(nodes + 1, nodes): how much of each node's departure a node has. The last row is for UNSEEN."""
        count = len(self.parent)
        below = np.arange(1, count)
        step = sparse.csr_array((np.ones(count - 1), (below, self.parent[below])), (count, count))
        lines = sparse.eye_array(count, format="csr") + step + step @ step
        unseen = sparse.csr_array(lines[self.unseen_nodes].mean(axis=0)[None])
        return sparse.vstack([lines, unseen], format="csr")

    def loadings(self, nodes: np.ndarray) -> sparse.csr_array:
        """(nodes × entries, coefficients): from the coefficients to these nodes' tables, less their mean."""
        key = nodes.tobytes()
        if key not in self._loadings:
            identity = sparse.eye_array(self.mean.shape[1])
            self._loadings[key] = sparse.kron(self.ancestry[nodes], identity, "csr") @ self._departures
        return self._loadings[key]

    @cached_property
    def _loadings(self) -> dict[bytes, sparse.csr_array]:
        return {}

    @cached_property
    def _departures(self) -> sparse.csr_array:
        entries = self.mean.shape[1]
        rows = np.concatenate([(tier.nodes[:, None] * entries + tier.entries).ravel() for tier in self.tiers])
        sd = np.concatenate([tier.sd.ravel() for tier in self.tiers])
        return sparse.csr_array((sd, (rows, np.arange(len(sd)))), (len(self.parent) * entries, len(sd)))


class CurveDesign:
    """The linear map from coefficients to the curves of some cohorts, each with a basis row and a node."""

    def __init__(self, tree: CurveTree, rows: np.ndarray, node: np.ndarray) -> None:
        self.rows, self.node, self.tree = rows, node, tree
        nodes, place = np.unique(node, return_inverse=True)
        self._mean = tree.mean[nodes].reshape(-1, 1)
        # The papers' models have one node, whose coefficients are its table.
        plain = (
            len(tree.parent) == 1
            and tree.tiers[0].sd.size == len(self._mean)
            and (tree.tiers[0].sd == 1).all()
        )
        self._loadings = None if plain else tree.loadings(nodes)
        order = np.argsort(place, kind="stable")
        self._members = [_as_slice(own) for own in np.split(order, np.bincount(place).cumsum()[:-1])]

    def curves(self, curve: np.ndarray) -> np.ndarray:
        """(draws, cohorts, channels), from coefficients shaped (draws, coefficients, channels)."""
        draws, _, channels = curve.shape
        tables = curve.reshape(draws, -1).T
        if self._loadings is not None:
            tables = self._loadings @ tables + self._mean
        tables = tables.reshape(-1, channels, draws).mT.reshape(-1, channels) @ self.tree.channels
        tables = tables.reshape(len(self._members), self.rows.shape[1], draws * channels)
        curves = np.empty((len(self.rows), draws * channels))
        for own, table in zip(self._members, tables, strict=True):
            curves[own] = self.rows[own] @ table
        return np.ascontiguousarray(curves.reshape(-1, draws, channels).swapaxes(0, 1))

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in the curves as one in the coefficients, shaped (draws, coefficients × channels)."""
        draws, cohorts, channels = gradient.shape
        by_cohort = gradient.swapaxes(0, 1).reshape(cohorts, -1)
        tables = np.array([self.rows[own].T @ by_cohort[own] for own in self._members])
        tables = tables.reshape(-1, channels) @ self.tree.channels.T
        tables = tables.reshape(-1, draws, channels).mT.reshape(-1, draws)
        return (tables if self._loadings is None else self._transposed @ tables).T

    @cached_property
    def _transposed(self) -> sparse.csc_array:
        """Kept, as SciPy takes longer to transpose a small matrix than to multiply by it."""
        assert self._loadings is not None
        return self._loadings.T


def _as_slice(ascending: np.ndarray) -> np.ndarray | slice:
    """Where the indices have no gaps, since a slice copies nothing."""
    gapless = len(ascending) and ascending[-1] - ascending[0] == len(ascending) - 1
    return slice(ascending[0], ascending[-1] + 1) if gapless else ascending
