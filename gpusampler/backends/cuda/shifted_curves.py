"""Launches the maps between the curves' coefficients and the warps, and HMC steps on them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from gpusampler.backends.cuda.device import CudaBackend, DeviceArray, Kernel, queued
from gpusampler.backends.cuda.shifted_points import Point
from gpusampler.backends.cuda.sum_rows import members_by_target
from gpusampler.backends.cuda.workspace import block_of
from gpusampler.backends.curves import CurveMass, Design, Tree, Warp
from gpusampler.backends.shifted import WARP_TERMS
from gpusampler.backends.shifted_chains import Evaluated

THREADS = 128
MOST_THREADS = 512  # the launch bound in shifted_flight.cu; more would spill registers
TIER_FIELDS = 6  # as in shifted_flight.cu


class CudaDesign:
    """The cohorts of some designs of one tree, one after another."""

    def __init__(self, backend: CudaBackend, designs: Sequence[Design], warp: Warp) -> None:
        self._backend, self._knots, tree = backend, len(warp.knots), designs[0].tree
        self._rows = np.vstack([design.rows for design in designs]).astype(np.float32)
        self.nodes, self._table_of = np.unique(np.concatenate([x.node for x in designs]), return_inverse=True)
        self.cohorts, self.functions = self._rows.shape
        self.table_size = len(self.nodes) * tree.mean.shape[1]
        self._loadings = tree.loadings(self.nodes) if self.table_size else sparse.csr_array((0, 0))
        *self._to_tables, self._tables_of, self._columns, self.mixing, self.by_slope = backend.upload(
            *_compressed(self._loadings),
            tree.mean[self.nodes].astype(np.float32),
            self._table_of.astype(np.int32),
            self._rows.T,
            tree.channels.astype(np.float32),
            warp.by_slope.astype(np.float32),
        )

    def kernel(self, name: str) -> Kernel:
        return self._backend.kernel("shifted_curves", name, KNOTS=self._knots)

    def warps(self, curves: DeviceArray, nudged: int = -1, nudge: float = 0.0) -> DeviceArray:
        """With `nudge` added to one channel of every cohort."""
        chains, size = len(curves), self.table_size
        tables, warps = self._backend.empty(
            ((chains, size), np.float32), ((chains, self.cohorts, WARP_TERMS + self._knots), np.float32)
        )
        self.kernel("fill_tables")(
            (-(-size // THREADS), chains), THREADS, curves, curves.shape[1], *self._to_tables, size, tables
        )
        self.kernel("fill_warps")(
            (-(-self.cohorts // THREADS), chains), THREADS, tables, size, self._tables_of, self._columns,
            self.functions, self.cohorts, self.mixing, self.by_slope, nudged, nudge, warps,
        )  # fmt: skip
        return warps

    @cached_property
    def by_node(self) -> tuple[DeviceArray, ...]:
        """Where each node's cohorts start, and their rows. They must be in the order of their nodes."""
        return self._backend.upload(members_by_target(self._table_of)[0], self._rows)

    @cached_property
    def from_tables(self) -> tuple[DeviceArray, ...]:
        return self._backend.upload(*_compressed(self._loadings.T.tocsr()))


def upload_mass(backend: CudaBackend, tree: Tree, mass: CurveMass) -> tuple[DeviceArray, ...]:
    """The first four arrays of `Flight` in shifted_flight.cu."""
    nodes, entries, count = len(tree.parent), tree.mean.shape[1], len(mass.follows)
    children = 1 + np.argsort(tree.parent[1:], kind="stable")
    lists = [
        tree.parent,
        np.searchsorted(tree.parent[children], np.arange(nodes + 1)),
        children,
        tree.spread_of,
    ]
    header = [len(tree.tiers), nodes, entries, count, mass.typical.size]
    lists_at, first = len(header) + TIER_FIELDS * len(tree.tiers), 0
    matrices: list[np.ndarray] = []
    for at, tier in enumerate(tree.tiers):
        column = np.full(entries, -1)
        column[tier.entries] = np.arange(len(tier.entries))
        start = lists_at + sum(map(len, lists))
        header += [*tier.sd.shape, first, start, start + len(tier.nodes), sum(x.size for x in matrices)]
        lists += [tier.nodes, column]
        matrices += [mass.factor.inverses[at], mass.factor.couplings[at]][: 2 if at else 1]
        first += tier.sd.size
    numbers = *(tier.sd for tier in tree.tiers), mass.follows, mass.typical, mass.spread_sd
    singles = [each.astype(np.float32) for each in matrices]
    return backend.upload(
        np.concatenate([header, *lists]).astype(np.int32),
        np.concatenate([*numbers, np.array(tree.spread_prior)], axis=None).astype(np.float32),
        np.concatenate(singles, axis=None),
        np.concatenate([each.mT for each in singles], axis=None),
    )


class CudaCurveFlight:
    def __init__(
        self,
        backend: CudaBackend,
        design: CudaDesign,
        start: Evaluated,
        mass: tuple[DeviceArray, ...],
        angle: np.ndarray,
        normals: DeviceArray,
        tree: Tree,
    ) -> None:
        self._backend, self._design = backend, design
        self._point: Point = start.point
        (chains, width), entries = normals.shape, tree.mean.shape[1]
        (scratch,) = backend.empty(((chains, 3 * width + len(tree.parent) * entries), np.float32))
        (turns,) = backend.upload(np.array([np.tan(angle / 2), np.sin(angle)], np.float32).T)
        self._launch: tuple = chains, block_of(width, MOST_THREADS), *mass, normals, scratch, turns
        self._kick(start, opening=True)

    @queued
    def drift(self) -> Point:
        (curves,) = self._backend.empty((self._point.curves.shape, np.float32))
        self._backend.kernel("shifted_flight", "drift")(*self._launch, self._point.curves, curves)
        self._point = Point(self._point.mixtures, curves, self._design.warps(curves))
        return self._point

    def kick(self, arrived: Evaluated) -> None:
        self._kick(arrived, opening=False)

    def energy(self) -> DeviceArray:
        return self._energy

    @queued
    def _kick(self, at: Evaluated, *, opening: bool) -> None:
        (self._energy,) = self._backend.empty((len(at.value), np.float64))
        self._backend.kernel("shifted_flight", "kick")(
            *self._launch, self._point.curves, at.gradient, self._design.table_size,
            *self._design.from_tables, opening, self._energy,
        )  # fmt: skip


def _compressed(matrix: sparse.csr_array) -> tuple[np.ndarray, ...]:
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
