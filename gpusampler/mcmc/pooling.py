"""The snapshots of a mixture that are pooled into one predictive distribution.

The commands and the `stable` rule both take them from here, so the rule judges the draws that answers use.
"""

from collections.abc import Mapping

import numpy as np

from gpusampler.core.protocols import Arrays
from gpusampler.mcmc.quantities import Stored

# The most clusters pooled. That is all of a large field's default fit, or hundreds of small draws.
COMPONENTS = 16_000
QUARTERS = 4  # of the chains. With the two halves of the draws, they divide a pool into parts.
PARTS = 2 * QUARTERS


def pool_snapshots(snapshots: Mapping[str, Stored], rows: int, components: int = COMPONENTS) -> Arrays:
    """Each variable along one axis of snapshots, and their `part`: 2 × quarter + half.

    Of the first `rows` of every chain, as many are taken as hold about `components` clusters.
    """
    latest = np.asarray(snapshots["cluster_weight"][:, rows - 1, 0])
    chains, clusters = len(latest), np.count_nonzero(~np.isnan(latest)) / len(latest)
    fewest = 2 * chains if chains < PARTS else chains  # which leaves out no part and no chain
    count = min(max(PARTS * round(components / clusters / PARTS), fewest), chains * rows)
    quarters = np.arange(chains) * QUARTERS // chains
    in_turn = np.argsort(np.arange(chains) - np.searchsorted(quarters, quarters), kind="stable")
    # A row lasts for at most one turn of the chains, so no snapshot is taken twice.
    chain, row = in_turn[np.arange(count) % chains], np.arange(count) * rows // count
    order = np.argsort(chain, kind="stable")
    chain, row, later = chain[order], row[order], 2 * order >= count
    pooled = {
        name: np.concatenate([values[each, row[chain == each]] for each in np.unique(chain)], dtype=float)
        for name, values in snapshots.items()
    }
    return pooled | {"part": 2 * quarters[chain] + later}
