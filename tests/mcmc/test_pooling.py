"""The snapshots that are pooled."""

import numpy as np
import pytest

from gpusampler.mcmc.pooling import PARTS, pool_snapshots


@pytest.mark.parametrize(("chains", "rows"), [(4, 2), (4, 101), (6, 7), (24, 3), (64, 2)])
@pytest.mark.parametrize("wanted", [1, 40, 10_000])
def test_a_pool_is_spread_evenly_and_holds_no_snapshot_twice(chains, rows, wanted):
    weights = np.ones((chains, rows + 5, 1, 12))  # a running trace has room for more rows and clusters
    weights[..., 10:] = np.nan
    places = np.stack(np.indices((chains, rows + 5)), axis=2)
    pool = pool_snapshots({"cluster_weight": weights, "place": places}, rows, 10 * wanted)
    chain, row = pool["place"].astype(int).T
    assert (
        len(set(zip(chain, row, strict=True)))
        == len(row)
        == min(max(wanted, 12 if chains == 6 else max(PARTS, chains)), chains * rows)
    )
    assert np.ptp(np.bincount(chain, minlength=chains)) <= 1 and row.max() < rows
    assert set(pool["part"]) == set(range(PARTS))
