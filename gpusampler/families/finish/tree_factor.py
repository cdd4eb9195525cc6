"""A Cholesky factor of the precision of a tree of curves, found by eliminating the nodes from the leaves up.

With H a node's information in its table, counting its descendants, and U its loadings, the node's own
precision is LLᵀ = prior + UᵀHU. It couples to its ancestors' table by K = L⁻¹UᵀH, and hands H - KᵀK upwards.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gpusampler.families.finish.curve_tree import ROOT, CurveDesign


class TreeFactor:
    """Vectors are (chains, coefficients).

    `design` is of groups in the order of their nodes. `information` is each group's, in the warp's channels,
    and `prior` each coefficient's precision.
    """

    def __init__(self, design: CurveDesign, information: np.ndarray, prior: np.ndarray) -> None:
        tree = design.tree
        information = tree.channels @ information @ tree.channels.T
        self._tree, nodes, entries = tree, len(tree.parent), tree.mean.shape[1]
        self.inverses = [np.empty((*tier.sd.shape, len(tier.entries))) for tier in tree.tiers]
        self.couplings = [np.empty((*tier.sd.shape, entries)) for tier in tree.tiers]
        self._to_parents = [
            sparse.csr_array(
                (np.ones(len(tier.nodes)), (tree.parent[tier.nodes], np.arange(len(tier.nodes)))),
                (nodes, len(tier.nodes)),
            )
            for tier in tree.tiers
        ]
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

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """L⁻¹ gradient."""
        tree, chains, white = self._tree, len(gradient), np.empty(gradient.shape)
        handed_up = np.zeros((len(tree.parent), tree.mean.shape[1], chains))
        for at, tier in reversed(list(enumerate(tree.tiers))):
            below, own = (
                handed_up[tier.nodes],
                gradient[:, tree.columns[at]].T.reshape(*tier.sd.shape, chains),
            )
            own = self.inverses[at] @ (own + tier.sd[..., None] * below[:, tier.entries])
            white[:, tree.columns[at]] = own.reshape(-1, chains).T
            if at:
                below -= self.couplings[at].mT @ own
                handed_up += (self._to_parents[at] @ below.reshape(len(below), -1)).reshape(handed_up.shape)
        return white

    def colour(self, white: np.ndarray) -> np.ndarray:
        """L⁻ᵀ white, which has the Gaussian's covariance if `white` is standard normal."""
        tree, chains, coloured = self._tree, len(white), np.empty(white.shape)
        tables = np.zeros((len(tree.parent), tree.mean.shape[1], chains))
        for at, tier in enumerate(tree.tiers):
            above, own = (
                tables[tree.parent[tier.nodes]],
                white[:, tree.columns[at]].T.reshape(*tier.sd.shape, chains),
            )
            own = self.inverses[at].mT @ (own - self.couplings[at] @ above if at else own)
            coloured[:, tree.columns[at]] = own.reshape(-1, chains).T
            above[:, tier.entries] += tier.sd[..., None] * own
            tables[tier.nodes] = above
        return coloured


def _in_entries(rows: np.ndarray, information: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Σ over groups of (row rowᵀ) ⊗ information, filled in only among the wanted entries."""
    channels = information.shape[1]
    function, channel = np.divmod(wanted, channels)
    total, loadings = np.zeros((rows.shape[1] * channels,) * 2), rows[:, function]
    for each in range(channels if len(rows) else 0):
        own = channel == each
        total[np.ix_(wanted[own], wanted)] = loadings[:, own].T @ (loadings * information[:, each, channel])
    return total
