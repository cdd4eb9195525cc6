"""Chains of the shifted Gaussian likelihood, held on a GPU. Each step queues launches, and does not wait."""

import math
from functools import cached_property

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, DeviceArray, queued
from gpusampler.backends.cuda.shifted import CudaShifted
from gpusampler.backends.cuda.shifted_curves import CudaCurveFlight, CudaDesign, upload_mass
from gpusampler.backends.cuda.shifted_points import Mixtures, Point, as_rows, pack, unpack
from gpusampler.backends.cuda.shifted_trajectory import SETTINGS_FLOATS, Constants, Trajectories
from gpusampler.backends.cuda.workspace import WARP, block_of, round_up
from gpusampler.backends.curves import CurveMass
from gpusampler.backends.shifted import GRID_BLOCK, GRID_WINDOW, Field
from gpusampler.backends.shifted_chains import (
    GRID_MARGIN,
    MOST_POINTS,
    Conjugates,
    Evaluated,
    Leapfrog,
    Parameters,
    Proposal,
    Structure,
)
from gpusampler.core.protocols import Iteration

THREADS = 256
PULL_THREADS, WIDE_THREADS = 384, 512  # the launch bounds of `pull_back`, and of the kernels in float64
COPIED_A_BLOCK = 4096  # floats that a block restores after a rejection
ACCEPTED_ARRAYS = 4
SPAN_ROOM = 1.3  # a chain's data may span this much more than usual before its grid is coarsened


class CudaChains:
    def __init__(self, backend: CudaBackend, structure: Structure, field: Field) -> None:
        self._backend, self.structure, self.passes = (
            backend,
            structure,
            CudaShifted(backend, field, len(structure.set_sizes)),
        )
        self._design, self._tree = (
            CudaDesign(backend, [structure.design], structure.warp),
            structure.design.tree,
        )
        self._runners = float(structure.set_sizes.sum())
        self._mass: tuple[CurveMass, tuple[DeviceArray, ...]] | None = None

    @queued
    def hold(self, parameters: Parameters) -> Point:
        (_, sets, slots), dimensions = parameters.log_weights.shape, parameters.location.shape[2]
        rows, curves = self._backend.upload(
            pack(parameters), as_rows(parameters.curve, parameters.log_spread)
        )
        return Point(Mixtures(rows, sets, dimensions, slots), curves, self._design.warps(curves))

    def hold_numbers(self, by_chain: np.ndarray) -> DeviceArray:
        return self._backend.upload(by_chain.astype(float, copy=False))[0]

    def fetch(self, point: Point, *by_chain: DeviceArray) -> tuple[Parameters, list[np.ndarray]]:
        mixtures, curves, *numbers = self._backend.download(point.mixtures.rows, point.curves, *by_chain)
        return unpack(point.mixtures, mixtures, curves, self._tree.shape), [each.copy() for each in numbers]

    @queued
    def evaluate(self, point: Point, *, gradient: bool) -> Evaluated:
        design, chains = self._design, len(point.warps)
        nodes = len(design.nodes) if gradient and design.table_size else 0
        rows = self.passes.likelihood(point.warps, point.mixtures, gradient=bool(nodes))
        values, tables = self._backend.empty(
            (chains, np.float64), ((chains, design.table_size if nodes else 0), np.float32)
        )
        threads = block_of(max(self._tree.mean.shape[1], rows.shape[1] // 4), PULL_THREADS)
        design.kernel("pull_back")(
            (1 + nodes, chains), threads, *self._by_group(rows, point.warps), *point.mixtures,
            self._runners, *design.by_node, design.functions, design.mixing, rows.shape[2],
            values, tables,
        )  # fmt: skip
        return Evaluated(point, values, tables if nodes else None)

    @queued
    def accept(
        self,
        current: Evaluated,
        proposed: Evaluated,
        before: DeviceArray,
        after: DeviceArray,
        uniforms: np.ndarray,
    ) -> tuple[Evaluated, DeviceArray]:
        chains, pairs, widest = len(uniforms), [], 1
        for new, old in zip(_arrays(proposed), _arrays(current), strict=True):
            if new is not old:
                width = new.nbytes // (4 * chains)
                pairs += [new, old, width]
                widest = max(widest, width)
        pairs += [None, None, 0] * (ACCEPTED_ARRAYS - len(pairs) // 3)
        values, chances = self._backend.empty((chains, np.float64), (chains, np.float64))
        self._backend.kernel("shifted_metropolis", "accept")(
            (-(-widest // COPIED_A_BLOCK), chains), block_of(widest // 4, THREADS), current.value,
            proposed.value, before, after, self.hold_numbers(uniforms), values, chances, *pairs,
        )  # fmt: skip
        return proposed._replace(value=values), chances

    @queued
    def conjugates(self, parameters: Parameters, iteration: Iteration) -> Conjugates:
        backend, rng, (chains, slots, dimensions) = self._backend, iteration.rng, parameters.location.shape
        (tallies, count), (shape, scale) = self.structure.tally_rows.shape, self.structure.sigma_prior
        design, gram, spread_of = self._tally_design
        width = dimensions + count + 1
        point = self.hold(parameters)
        counts, sums = self.passes.sweep(point.warps, point.mixtures, iteration)
        variates = self.hold_numbers(rng.standard_gamma(np.full(chains, shape + self._runners / 2)))
        factors, scratch = backend.empty(
            ((chains, slots, dimensions, width), np.float64),
            ((chains, count * (count + 1) + tallies), np.float64),
        )
        sigma, *drawn = backend.empty(
            (chains, np.float64),
            (parameters.location.shape, np.float32),
            ((chains, count, 1), np.float32),
        )
        common = *point.mixtures, count, sums, tallies, design, factors, sigma
        backend.kernel("shifted_conjugates", "factor_clusters")(
            (slots, chains), block_of(dimensions * width, THREADS), *common, variates, scale
        )
        backend.kernel("shifted_conjugates", "draw_means")(
            chains, block_of(max(count * (count + 1), slots), WIDE_THREADS), *common, gram, point.curves,
            point.curves.shape[1], spread_of, self.normals((chains, count + slots * dimensions), rng),
            scratch, *drawn,
        )  # fmt: skip
        seated = self.draw_tables(point.mixtures, counts, rng) if point.mixtures.sets > 1 else (counts,)
        found = [each.astype(float) for each in backend.download(sigma, *drawn, *seated)]
        tables = found[4].astype(np.int64) if len(seated) > 1 else None
        return Conjugates(found[3], tables, found[0], found[1], found[2] if count else parameters.curve)

    @queued
    def propose_mixture(self, point: Point, leapfrog: Leapfrog, rng: np.random.Generator) -> Proposal:
        backend, structure, mixtures = self._backend, self.structure, point.mixtures
        chains, (_, sets, dimensions, slots) = len(point.warps), mixtures
        # It follows from the tuning alone, so that the way back has the same grid.
        usual = min(SPAN_ROOM * leapfrog.usual_span / leapfrog.spacing, MOST_POINTS)
        points = max(round_up(int(usual) + GRID_MARGIN + 1, GRID_BLOCK), GRID_WINDOW)
        team = min(1 << (max(sets, dimensions) - 1).bit_length(), WARP)
        priors = [leapfrog.floor, *structure.sigma_prior, *structure.alpha_prior, self._runners]
        constants, tuning, information = backend.upload(
            np.concatenate([priors, structure.set_sizes]),
            np.concatenate([leapfrog.information, leapfrog.step_size]),
            leapfrog.information.astype(np.float32),
        )
        phases, ranks, settings, before, after, scratch = backend.empty(
            ((chains, 2, sets + dimensions + 2, slots), np.float32),
            ((chains, slots), np.int32),
            ((chains, SETTINGS_FLOATS), np.float32),
            (chains, np.float64),
            (chains, np.float64),
            ((chains, sets + 1, slots), np.float64),
        )
        totals = self.draw_totals(mixtures, rng)
        launch = chains, block_of(slots * team, WIDE_THREADS), *mixtures, team, constants, tuning, totals
        ends = backend.kernel("shifted_jumps", "open_trajectory", KNOTS=len(self.passes.knots))
        ends(
            *launch, phases, ranks, settings, before, self.normals((chains, *phases.shape[2:]), rng),
            *self.passes.data, self._cells, len(self._cells), point.warps, point.warps.shape[1],
            leapfrog.spacing, points,
        )  # fmt: skip
        fixed = Constants(information, self._runners, *structure.sigma_prior, leapfrog.floor, leapfrog.steps)
        self._trajectories(point.warps, phases, settings, points, fixed)
        (moved,) = backend.empty((mixtures.rows.shape, np.float32))
        ends = backend.kernel("shifted_jumps", "close_trajectory", KNOTS=len(self.passes.knots))
        ends(*launch, phases, ranks, settings, after, scratch, moved)
        return Proposal(point._replace(mixtures=mixtures._replace(rows=moved)), before, after)

    @queued
    def propose_swap(self, point: Point, projections: np.ndarray, uniforms: np.ndarray) -> Proposal:
        chains, mixtures = len(uniforms), point.mixtures
        given, chosen = self._backend.upload(projections, uniforms)
        moved, before, after = self._backend.empty(
            (mixtures.rows.shape, np.float32), *[(chains, np.float64)] * 2
        )
        self._backend.kernel("shifted_metropolis", "propose_swap")(
            chains, block_of(mixtures.slots, THREADS), *mixtures, -math.log(self._runners),
            given, len(given), chosen, moved, before, after,
        )  # fmt: skip
        return Proposal(point._replace(mixtures=mixtures._replace(rows=moved)), before, after)

    @queued
    def curve_flight(
        self, current: Evaluated, mass: CurveMass, angle: np.ndarray, rng: np.random.Generator
    ) -> CudaCurveFlight:
        if self._mass is None or self._mass[0] is not mass:
            self._mass = mass, upload_mass(self._backend, self._tree, mass)
        normals = self.normals(current.point.curves.shape, rng)
        return CudaCurveFlight(
            self._backend, self._design, current, self._mass[1], angle, normals, self._tree
        )

    @queued
    def curvature(self, point: Point, nudge: float) -> np.ndarray:
        (chains, groups, _), channels = point.warps.shape, self._tree.shape[1]
        (means,) = self._backend.empty(((1 + channels, groups, channels), np.float32))
        for channel in range(-1, channels):
            warps = self._design.warps(point.curves, channel, nudge)
            rows = self.passes.likelihood(warps, point.mixtures, gradient=True)
            self._design.kernel("average_gradients")(
                groups, WARP, *self._by_group(rows, warps), chains, 1 + channel, means
            )
        gradients = self._backend.download(means)[0].astype(float)
        return np.moveaxis(gradients[0] - gradients[1:], 0, -1) / nudge

    def normals(self, shape: tuple[int, ...], rng: np.random.Generator) -> DeviceArray:
        (out,), count = self._backend.empty((shape, np.float32)), math.prod(shape)
        self._backend.kernel("shifted_draws", "draw_normals")(
            -(-count // THREADS), THREADS, _key(rng), count, out
        )
        return out

    def draw_totals(self, mixtures: Mixtures, rng: np.random.Generator) -> DeviceArray:
        """(chains, sets, 2): the log of each set's jumps in all, and its part of the tilt."""
        (out,) = self._backend.empty(((len(mixtures.rows), mixtures.sets, 2), np.float64))
        self._backend.kernel("shifted_draws", "draw_totals")(
            len(out), block_of(mixtures.sets, THREADS), _key(rng), *mixtures, self._set_sizes, out
        )
        return out

    def draw_tables(
        self, mixtures: Mixtures, counts: DeviceArray, rng: np.random.Generator
    ) -> tuple[DeviceArray, ...]:
        """The counts as integers, and the tables."""
        outputs = self._backend.empty((counts.shape, np.int32), ((len(counts), mixtures.slots), np.int32))
        self._backend.kernel("shifted_draws", "draw_tables")(
            (mixtures.slots, len(counts)), block_of(int(self.structure.set_sizes.max()) // 64, THREADS),
            _key(rng), *mixtures, counts, *outputs,
        )  # fmt: skip
        return outputs

    def _by_group(self, rows: DeviceArray, warps: DeviceArray) -> tuple[object, ...]:
        """`Likelihood` of shifted_curves.cu."""
        passes = self.passes
        return (
            rows,
            rows.shape[1],
            *passes.chunks_by_warp,
            warps,
            passes.knots,
            self._design.by_slope,
            warps.shape[1],
        )

    @cached_property
    def _trajectories(self) -> Trajectories:
        return Trajectories(self._backend, self.passes)

    @cached_property
    def _set_sizes(self) -> DeviceArray:
        return self.hold_numbers(self.structure.set_sizes)

    @cached_property
    def _cells(self) -> DeviceArray:
        field = self.passes.field
        cells = np.column_stack([field.cell_start[:-1], field.cell_start[1:] - 1, field.cell_warp])
        return self._backend.upload(cells.astype(np.int32))[0]

    @cached_property
    def _tally_design(self) -> tuple[DeviceArray, ...]:
        rows, sizes = self.structure.tally_rows, self.structure.tally_sizes
        design = np.hstack([self.structure.tally_basis, rows])
        return self._backend.upload(design, rows.T * sizes @ rows, self._tree.spread_of.astype(np.int32))


def _arrays(evaluated: Evaluated) -> tuple[DeviceArray, ...]:
    return evaluated.point.mixtures.rows, evaluated.point.curves, evaluated.point.warps, evaluated.gradient


def _key(rng: np.random.Generator) -> int:
    return int(rng.bit_generator.random_raw())
