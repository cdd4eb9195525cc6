"""CUDA chains that check each step against the CPU's, given the same random numbers.

Whole chains would drift apart, as trajectories magnify rounding.
"""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from gpusampler.backends.cpu import shifted_jumps
from gpusampler.backends.cpu.shifted_chains import CpuChains, extent
from gpusampler.backends.cpu.shifted_summaries import CpuSummariser
from gpusampler.backends.cuda.shifted_chains import CudaChains
from gpusampler.backends.cuda.shifted_summaries import CudaSummariser


class ShadowedChains(CudaChains):
    def __init__(self, backend, structure, field):
        super().__init__(backend, structure, field)
        self.twin, self.drawn = CpuChains(structure, field), {}
        self.twin.normals = lambda shape, rng: self.drawn["normals"].astype(float)

    def down(self, array):
        return self._backend.download(array)[0].copy()

    def on_cpu(self, point):
        return self.twin.hold(self.fetch(point)[0])

    def check(self, point, twin, tolerance, chains=slice(None)):
        own = self.on_cpu(point)
        for name, *pair in zip(own.parameters._fields, own.parameters, twin.parameters, strict=True):
            assert_allclose(*(x[chains] for x in pair), rtol=tolerance, atol=tolerance, err_msg=name)
        assert_allclose(self.down(point.warps)[chains], twin.warp[chains], rtol=tolerance, atol=tolerance)

    def check_energies(self, own, twin, tolerance):
        assert_allclose(
            self.down(own.before) - self.down(own.after), twin.before - twin.after, 1e-3, tolerance
        )

    def normals(self, *arguments):
        self.drawn["normals"] = self.down(normals := super().normals(*arguments))
        return normals

    def draw_totals(self, *arguments):
        self.drawn["totals"] = self.down(totals := super().draw_totals(*arguments))
        return totals

    def evaluate(self, point, *, gradient):
        own, twin = (
            super().evaluate(point, gradient=gradient),
            self.twin.evaluate(self.on_cpu(point), gradient=False),
        )
        sound = np.abs(twin.value) < 1e4  # not a diverged proposal
        assert_allclose(self.down(own.value)[sound], twin.value[sound], atol=0.01)
        return own

    def accept(self, current, proposed, before, after, uniforms):
        ends = [x._make([self.on_cpu(x.point), self.down(x.value), None]) for x in (current, proposed)]
        twin, twin_chance = self.twin.accept(*ends, self.down(before), self.down(after), uniforms)
        own, chance = super().accept(current, proposed, before, after, uniforms)
        assert_allclose(self.down(chance), twin_chance, atol=1e-12)
        assert_allclose(self.down(own.value), twin.value)
        self.check(own.point, twin.point, 1e-5)
        return own, chance

    def conjugates(self, parameters, iteration):
        vars(same := replace(iteration))["rng"] = deepcopy(iteration.rng)
        own, twin = super().conjugates(parameters, iteration), self.twin.conjugates(parameters, same)
        apart = np.abs(own.counts - twin.counts).sum(axis=(1, 2))
        assert apart.sum() <= 2  # a uniform may fall on a boundary
        for got, expected in zip(own[2:], twin[2:], strict=True):
            assert_allclose(got[apart == 0], expected[apart == 0], atol=1e-4)
        return own

    def propose_mixture(self, point, leapfrog, rng):
        # A grid that is too short for a chain is coarsened, which the CPU's need not be.
        short, start = leapfrog._replace(steps=2, usual_span=2 * leapfrog.usual_span), self.on_cpu(point)
        own = super().propose_mixture(point, short._replace(step_size=short.step_size / 4), rng)
        totals = self.drawn["totals"]
        twin = shifted_jumps.propose(
            self.structure,
            start.parameters,
            shifted_jumps.Auxiliary(totals[..., 0], totals[..., 1].sum(axis=1), self.drawn["normals"]),
            short._replace(step_size=short.step_size / 4),
            extent(start.warp, self.twin.field.knots, self.twin.ends),
            partial(self.twin.passes.trajectory, start.warp),
        )
        self.check(own.point, start._replace(parameters=twin.point), 1e-3)
        self.check_energies(own, twin, 0.01)
        return super().propose_mixture(point, leapfrog, rng)

    def propose_swap(self, point, *choices):
        own, twin = (
            super().propose_swap(point, *choices),
            self.twin.propose_swap(self.on_cpu(point), *choices),
        )
        self.check(own.point, twin.point, 1e-5)
        self.check_energies(own, twin, 1e-6)
        return own

    def curve_flight(self, current, mass, angle, rng):
        own, start = super().curve_flight(current, mass, angle / 4, rng), self.on_cpu(current.point)
        twin = self.twin.curve_flight(self.twin.evaluate(start, gradient=True), mass, angle / 4, rng)
        for _ in range(2):
            assert_allclose(self.down(own.energy()), twin.energy(), rtol=1e-3)
            point, twin_point = own.drift(), twin.drift()
            self.check(point, twin_point, 2e-3)
            own.kick(self.evaluate(point, gradient=True))
            twin.kick(self.twin.evaluate(twin_point, gradient=True))
        return super().curve_flight(current, mass, angle, rng)

    def curvature(self, point, nudge):
        own, twin = super().curvature(point, nudge), self.twin.curvature(self.on_cpu(point), nudge)
        assert_allclose(own, twin, atol=0.02 * np.abs(twin).max())
        return own


class ShadowedSummariser(CudaSummariser):
    def __call__(self, *draws):
        own = super().__call__(*draws)
        for got, expected in zip(own, CpuSummariser(self._probes)(*draws), strict=True):
            if expected is not None:
                assert_allclose(got, expected, rtol=1e-4, atol=1e-3)
        return own
