"""The compiled piecewise maps against their formulas."""

import numpy as np
from numpy.testing import assert_allclose

from gpusampler.backends.cpu.piecewise import interpolate_rows, unwarp_rows, warp_rows


def test_a_warp_is_its_formula_and_has_an_inverse():
    rng, knots = np.random.default_rng(0), np.linspace(-1, 1, 5)
    bends = rng.normal(0, 0.1, (6, 5))
    warps = np.column_stack([rng.normal(size=(6, 2)), np.ones(6), bends - bends.mean(axis=1, keepdims=True)])
    x = rng.normal(0, 3, (6, 200))
    z = x - warps[:, :1]
    past = np.maximum(z[..., None] - knots, 0)
    y, slopes = warp_rows(warps, knots, x)
    assert_allclose(y, warps[:, 1:2] + z + (past**2 * warps[:, None, 3:]).sum(axis=2) / 2, atol=1e-12)
    assert_allclose(slopes, 1 + (past * warps[:, None, 3:]).sum(axis=2))
    assert_allclose(unwarp_rows(warps, knots, y), x, atol=1e-10)


def test_interpolation_is_numpys_at_ties_and_beyond_the_ends():
    rng = np.random.default_rng(1)
    known_x, known_y = np.sort(rng.integers(0, 20, (4, 30))).astype(float), rng.normal(size=(4, 30))
    x = np.column_stack([rng.uniform(-3, 23, (4, 100)), known_x, np.tile([np.nan, np.inf, -np.inf], (4, 1))])
    expected = [np.interp(*row) for row in zip(x, known_x, known_y, strict=True)]
    assert_allclose(interpolate_rows(x, known_x, known_y), expected, atol=1e-12)
