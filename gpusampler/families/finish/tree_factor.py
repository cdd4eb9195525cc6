"""A Cholesky factor of the precision of a tree of curves, found by eliminating the nodes from the leaves up.

With H a node's information in its table, counting its descendants, and U its loadings, the node's own
precision is LLᵀ = prior + UᵀHU. It couples to its ancestors' table by K = L⁻¹UᵀH, and hands H - KᵀK upwards.
"""

import numpy as np
from scipy.linalg import lapack

from gpusampler.families.finish.curve_tree import ROOT, CurveDesign


class TreeFactor:
    """Vectors are (chains, coefficients).

    `design` is of groups in the order of their nodes. `information` is each group's, in the warp's channels,
    and `prior` each coefficient's precision.
    Applying the factor is bound by memory, so a mass keeps it in float32.
    """

    def __init__(
        self,
        design: CurveDesign,
        information: np.ndarray,
        prior: np.ndarray,
        dtype: type[np.floating] = np.float64,
    ) -> None:
        tree = design.tree
        information = tree.channels @ information @ tree.channels.T
        self._tree, entries = tree, tree.mean.shape[1]
        self.inverses = [np.empty((*tier.sd.shape, len(tier.entries))) for tier in tree.tiers]
        self.couplings = [np.empty((*tier.sd.shape, entries)) for tier in tree.tiers]
        # A tier's nodes are in the order of their parents, or nearly: each run of siblings is summed at once.
        self._siblings = [np.flatnonzero(np.diff(tree.parent[tier.nodes], prepend=-1)) for tier in tree.tiers]
        # The prior's share of each coefficient's precision, given its ancestors.
        self.prior_share = np.empty(len(prior))
        place = {node: (at, row) for at, tier in enumerate(tree.tiers) for row, node in enumerate(tier.nodes)}

        wanted = np.unique(np.concatenate([tier.entries for tier in tree.tiers]))  # no node departs in others

        def eliminate(node: int) -> np.ndarray:
            groups = slice(*np.searchsorted(design.node, [node, node + 1]))
            at, row = place[node]
            chosen, sd = tree.tiers[at].entries, tree.tiers[at].sd[row]
            total = _in_entries(design.rows[groups], information[groups], wanted)
            for child in 1 + np.flatnonzero(tree.parent[1:] == node):
                total += eliminate(int(child))
            own = tree.columns[at].start + row * len(sd) + np.arange(len(sd))
            across = sd[:, None] * total[chosen]
            precision = across[:, chosen] * sd + np.diag(prior[own])
            self.prior_share[own] = prior[own] / precision.diagonal()
            self.inverses[at][row] = lapack.dtrtri(np.linalg.cholesky(precision), lower=True)[0]
            if node == ROOT:
                return total
            self.couplings[at][row] = coupling = self.inverses[at][row] @ across
            total[np.ix_(wanted, wanted)] -= coupling[:, wanted].T @ coupling[:, wanted]
            return total

        eliminate(ROOT)
        self.inverses = [each.astype(dtype, copy=False) for each in self.inverses]
        self.couplings = [each.astype(dtype, copy=False) for each in self.couplings]
        self._sds, self._dtype = [tier.sd.astype(dtype) for tier in tree.tiers], dtype

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """L⁻¹ gradient."""
        tree, chains, white = self._tree, len(gradient), gradient.astype(self._dtype)
        handed_up = np.zeros((chains, len(tree.parent), tree.mean.shape[1]), self._dtype)
        for at, tier in reversed(list(enumerate(tree.tiers))):
            below, own = handed_up[:, tier.nodes], white[:, tree.columns[at]].reshape(chains, *tier.sd.shape)
            own = _products(self.inverses[at], own + self._sds[at] * below[..., tier.entries])
            white[:, tree.columns[at]] = own.reshape(chains, -1)
            if at:
                below -= _products(self.couplings[at].mT, own)
                firsts = self._siblings[at]
                for parent, total in zip(
                    tree.parent[tier.nodes[firsts]],
                    np.add.reduceat(below, firsts, 1).swapaxes(0, 1),
                    strict=True,
                ):
                    handed_up[:, parent] += total
        return white

    def colour(self, white: np.ndarray) -> np.ndarray:
        """L⁻ᵀ white, which has the Gaussian's covariance if `white` is standard normal."""
        tree, chains, coloured = self._tree, len(white), white.astype(self._dtype)
        tables = np.zeros((chains, len(tree.parent), tree.mean.shape[1]), self._dtype)
        for at, tier in enumerate(tree.tiers):
            above = tables[:, tree.parent[tier.nodes]]
            own = coloured[:, tree.columns[at]].reshape(chains, *tier.sd.shape)
            own = _products(self.inverses[at].mT, own - _products(self.couplings[at], above) if at else own)
            coloured[:, tree.columns[at]] = own.reshape(chains, -1)
            above[..., tier.entries] += self._sds[at] * own
            tables[:, tier.nodes] = above
        return coloured


def _products(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """By (chain, node). One chain at a time, since BLAS would copy a whole matrix for a few columns."""
    by_node = np.ascontiguousarray(vectors.swapaxes(0, 1))
    return (matrices[:, None] @ by_node[..., None])[..., 0].swapaxes(0, 1)


def _in_entries(rows: np.ndarray, information: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Σ over groups of (row rowᵀ) ⊗ information, filled in only among the wanted entries."""
    channels = information.shape[1]
    function, channel = np.divmod(wanted, channels)
    total, loadings = np.zeros((rows.shape[1] * channels,) * 2), rows[:, function]
    for each in range(channels if len(rows) else 0):
        own = channel == each
        total[np.ix_(wanted[own], wanted)] = loadings[:, own].T @ (loadings * information[:, each, channel])
    return total
