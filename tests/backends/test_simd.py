import numba
import numpy as np
import pytest

from gpusampler.backends.cpu import simd
from gpusampler.backends.cpu.philox import uniforms
from gpusampler.backends.cpu.threads import kernel_threads, run_split


@numba.njit
def exp_and_log(x):
    powers, logs = np.empty_like(x), np.empty_like(x)
    for at in range(0, len(x), simd.LANES):
        simd.store(powers, at, simd.exp2(simd.load(x, at)))
        simd.store(logs, at, simd.log2(simd.load(powers, at)))
    return powers, logs


@numba.njit
def folds(x):
    value = 2 * simd.load(x, 1) - simd.lane_numbers()
    value += 1.0
    return simd.total(value), simd.largest(value), simd.smallest(simd.where_less(value, 0, 9, value))


@numba.njit
def sixteen_uniforms(seed, runner, iteration, chain, stream):
    out = np.empty(simd.LANES, np.float32)
    simd.store(out, 0, uniforms(seed, runner, iteration, chain, stream))
    return out


def test_exp2_and_log2_match_float64():
    x = np.linspace(-130, 120, 160_000, dtype=np.float32)
    powers, logs = exp_and_log(x)
    np.testing.assert_allclose(powers, np.exp2(np.maximum(x, simd.LOWEST_EXPONENT).astype(float)), rtol=2e-7)
    np.testing.assert_allclose(logs, np.log2(powers.astype(float)), rtol=2e-7)


def test_arithmetic_and_folds():
    x = np.random.default_rng(0).integers(20, size=17).astype(np.float32)
    value = 2 * x[1:] - np.arange(16) + 1
    assert folds(x) == (value.sum(), value.max(), np.where(value < 0, 9, value).min())


@pytest.mark.parametrize(
    ("seed", "counter", "word"),  # Random123's known answers
    [
        (0, (0, 0, 0, 0), 0x6627E8D5),
        (0x299F31D0A4093822, (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344), 0xD16CFE09),
    ],
)
def test_philox_known_answers(seed, counter, word):
    assert sixteen_uniforms(seed, *counter)[0] == np.float32(word * 2.0**-32)
    assert sixteen_uniforms(seed, counter[0] - 5, *counter[1:])[5] == np.float32(word * 2.0**-32)


def test_threads_cover_every_part_once():
    with kernel_threads(3):
        assert run_split(range, 7) == [range(2), range(2, 4), range(4, 7)]
    assert run_split(range, 7) == [range(7)]
