"""Chains of the shifted Gaussian likelihood on the CPU: NumPy arrays, around the passes of `shifted`."""

from functools import partial
from typing import Any

import numpy as np

from gpusampler.backends.cpu import shifted_jumps
from gpusampler.backends.cpu.piecewise import warp_rows
from gpusampler.backends.cpu.shifted import CpuShifted
from gpusampler.backends.cpu.shifted_conjugates import means_given_assignments, sigma_given_residuals
from gpusampler.backends.cpu.shifted_curves import CpuCurveFlight, Point
from gpusampler.backends.curves import CurveMass
from gpusampler.backends.shifted import Field, ShiftedKernels, ShiftedMixture
from gpusampler.backends.shifted_chains import (
    Conjugates,
    Evaluated,
    Leapfrog,
    Parameters,
    Proposal,
    Structure,
)
from gpusampler.core.protocols import Iteration


class CpuChains:
    def __init__(self, structure: Structure, field: Field) -> None:
        self.structure, self.field = structure, field
        self.passes: ShiftedKernels = CpuShifted(field)
        self.ends = group_ends(field)

    def hold(self, parameters: Parameters) -> Point:
        return Point.of(self.structure, parameters)

    def hold_numbers(self, by_chain: np.ndarray) -> np.ndarray:
        return by_chain

    def fetch(self, point: Point, *by_chain: np.ndarray) -> tuple[Parameters, list[np.ndarray]]:
        return point.parameters, list(by_chain)

    def evaluate(self, point: Point, *, gradient: bool) -> Evaluated:
        found = self.passes.likelihood(point.warp, self.mixture(point.parameters), gradient=gradient)
        return Evaluated(point, found.value, found.gradient if gradient else None)

    def accept(
        self,
        current: Evaluated,
        proposed: Evaluated,
        before: np.ndarray,
        after: np.ndarray,
        uniforms: np.ndarray,
    ) -> tuple[Evaluated, np.ndarray]:
        log_ratio = before - after + proposed.value - current.value
        chance = np.where(np.isfinite(log_ratio), np.exp(np.minimum(log_ratio, 0)), 0)
        taken = uniforms < chance
        if taken.all() or not taken.any():
            return proposed if taken[0] else current, chance
        return _chosen(taken, proposed, current), chance

    def conjugates(self, parameters: Parameters, iteration: Iteration) -> Conjugates:
        structure, rng = self.structure, iteration.rng
        tallies = self.passes.sweep(self.hold(parameters).warp, self.mixture(parameters), iteration)
        sigma = sigma_given_residuals(structure, tallies, rng)
        normals = self.normals((len(sigma), structure.tally_rows.shape[1] + parameters.location[0].size), rng)
        location, curve = means_given_assignments(
            structure, parameters._replace(sigma=sigma), tallies, normals
        )
        return Conjugates(tallies.counts, None, sigma, location, curve)

    def propose_mixture(self, point: Point, leapfrog: Leapfrog, rng: np.random.Generator) -> Proposal:
        moved, before, after = shifted_jumps.propose(
            self.structure,
            point.parameters,
            shifted_jumps.draw_auxiliary(self.structure, point.parameters, rng),
            leapfrog,
            extent(point.warp, self.field.knots, self.ends),
            partial(self.passes.trajectory, point.warp),
        )
        return Proposal(point._replace(parameters=moved), before, after)

    def propose_swap(self, point: Point, projections: np.ndarray, uniforms: np.ndarray) -> Proposal:
        given, chain = point.parameters, np.arange(len(uniforms))
        large = np.count_nonzero(given.log_top > -np.log(self.structure.set_sizes.sum()), axis=1)
        rank = (uniforms[:, 0] * np.maximum(large - 1, 1)).astype(int)
        order, held = np.argsort(-given.log_top, axis=1, kind="stable"), (given.log_top > -np.inf).sum(axis=1)
        first, second = order[chain, rank], order[chain, np.minimum(rank + 1, held - 1)]
        location, projection = (
            given.location.copy(),
            projections[(uniforms[:, 1] * len(projections)).astype(int)],
        )
        exchange = (projection @ (location[chain, second] - location[chain, first])[..., None])[..., 0]
        location[chain, first] += exchange
        location[chain, second] -= exchange
        before, after = ((each**2).sum(axis=(1, 2)) / 2 for each in (given.location, location))
        return Proposal(point._replace(parameters=given._replace(location=location)), before, after)

    def curve_flight(
        self, current: Evaluated, mass: CurveMass, angle: np.ndarray, rng: np.random.Generator
    ) -> CpuCurveFlight:
        normals = self.normals((len(angle), len(mass.follows) + mass.typical.size), rng)
        return CpuCurveFlight(self.structure, current, mass, angle, normals)

    def curvature(self, point: Point, nudge: float) -> np.ndarray:
        warp, mixture = self.structure.warp, self.mixture(point.parameters)

        def gradient(curves: np.ndarray) -> np.ndarray:
            found = self.passes.likelihood(warp.coefficients(curves), mixture, gradient=True)
            return warp.pull_back(curves, found.gradient).mean(axis=0)

        nudged = [gradient(point.curves + each) for each in nudge * np.eye(point.curves.shape[2])]
        return (gradient(point.curves)[..., None] - np.stack(nudged, axis=-1)) / nudge

    def mixture(self, parameters: Parameters) -> ShiftedMixture:
        means = self.field.mean_centre + self.field.mean_basis @ parameters.location.mT
        return ShiftedMixture(parameters.log_weights, means, parameters.sigma)

    def normals(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(shape)


def group_ends(field: Field) -> np.ndarray:
    """(warps, 2): the lowest and highest value under each."""
    ends = np.tile([np.inf, -np.inf], (field.cell_warp.max() + 1, 1))
    np.minimum.at(ends[:, 0], field.cell_warp, field.values[field.cell_start[:-1]])
    np.maximum.at(ends[:, 1], field.cell_warp, field.values[field.cell_start[1:] - 1])
    return ends


def extent(warp: np.ndarray, knots: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each chain's lowest and highest warped value."""
    chains, warps, coefficients = warp.shape
    every = np.empty((chains, warps, 2))
    every[...] = ends
    y = warp_rows(warp.reshape(-1, coefficients), knots, every.reshape(-1, 2))[0].reshape(every.shape)
    return y[..., 0].min(axis=1), y[..., 1].max(axis=1)


def _chosen(taken: np.ndarray, new: Any, old: Any) -> Any:
    """Of arrays by chain, or of named tuples of them."""
    if new is old:
        return new
    if isinstance(new, np.ndarray):
        return np.where(taken.reshape(-1, *[1] * (new.ndim - 1)), new, old)
    return new._make(_chosen(taken, *pair) for pair in zip(new, old, strict=True))
