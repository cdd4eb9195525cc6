"""For `cluster-shifts`: a field whose clusters are placed at only a few ages.

A trajectory costs as much for each distinct set of means as a whole `addp` step. Curves are smooth, so a
runner's log density is a cubic interpolation of those that it would have with the means of four nearby ages.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpusampler.backends.shifted import Field

if TYPE_CHECKING:
    from gpusampler.models.finish.model import FinishModel

SPACING = 0.4  # between nodes, in length scales of the curves
STENCIL = 4


def on_age_nodes(model: "FinishModel", field: Field) -> Field:
    """Each cell of an exact age is shared out among the nodes around it. Bands keep their own means."""
    _, sex, first, last = model.groups
    shares = np.eye(len(sex))  # (groups, nodes): a node is a group whose means others borrow
    for each in range(model.sexes):
        own = np.flatnonzero((sex == each) & (first == last))
        if len(own) > STENCIL:
            years = model.ages.years[first[own]]
            shares[np.ix_(own, own)] = _interpolation(years, SPACING * model.priors.nu)
    nodes = np.flatnonzero(shares.any(axis=0))
    if 1.5 * len(nodes) > len(sex):
        return field

    cell, node = np.nonzero(shares[:, nodes][field.cell_warp])
    sets = field.row_weights[field.cell_row[cell]]
    order = np.lexsort((sets, node))
    cell, node, sets = cell[order], node[order], sets[order]
    rows, cell_row = np.unique(np.column_stack([node, sets]), axis=0, return_inverse=True)
    sizes = np.diff(field.cell_start)[cell]
    cell_start = np.append(0, sizes.cumsum())
    source = np.arange(cell_start[-1]) + np.repeat(field.cell_start[cell] - cell_start[:-1], sizes)
    weights = np.repeat(shares[field.cell_warp[cell], nodes[node]], sizes)
    return replace(
        field,
        values=field.values[source],
        weights=(weights if field.weights is None else weights * field.weights[source]).astype(np.float32),
        cell_start=cell_start,
        cell_warp=field.cell_warp[cell],
        cell_tally=field.cell_tally[cell],
        cell_row=cell_row,
        row_weights=rows[:, 1],
        row_means=rows[:, 0],
        mean_basis=field.mean_basis[nodes],
    )


def _interpolation(points: np.ndarray, spacing: float) -> np.ndarray:
    """(points, points): Lagrange weights on those of the ascending points that lie about `spacing` apart."""
    even = np.linspace(points[0], points[-1], max(int(np.ceil(np.ptp(points) / spacing)) + 1, STENCIL))
    nodes = np.unique(abs(points - even[:, None]).argmin(axis=1))
    size = min(STENCIL, len(nodes))
    start = np.clip(np.searchsorted(points[nodes], points) - size // 2, 0, len(nodes) - size)
    stencil = nodes[start[:, None] + np.arange(size)]
    weights = np.zeros((len(points), len(points)))
    for node in range(size):
        own, others = points[stencil[:, node, None]], points[np.delete(stencil, node, axis=1)]
        weights[np.arange(len(points)), stencil[:, node]] = (
            (points[:, None] - others) / (own - others)
        ).prod(1)
    return weights
