"""Philox4x32-10 for sixteen runners at once; the twin of the CUDA header."""

from typing import Any

from llvmlite import ir
from numba.core import types

from gpusampler.backends.cpu.simd import FLOATS, LANES, WORDS, broadcast, intrinsic, vector

_WIDE = ir.VectorType(ir.IntType(64), LANES)
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_BELOW_ONE = 1 - 2.0**-24


def _multiply_wide(builder: Any, words: Any, multiplier: int) -> tuple[Any, Any]:
    """Words ride in the low halves of 64-bit lanes, whose high halves hold junk. That saves all shuffles."""
    product = builder.mul(builder.and_(words, _WIDE(0xFFFFFFFF)), _WIDE(multiplier))
    return builder.lshr(product, _WIDE(32)), product


@intrinsic
def uniforms(_: Any, seed: Any, first_runner: Any, iteration: Any, chain: Any, stream: Any) -> Any:
    """A uniform in (0, 1) for each of the runners `first_runner` onwards.

    The key is the seed, and the counter is (runner, iteration, chain, stream).
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        seed, *rest = (context.cast(builder, *each, types.uint64) for each in zip(values, signature.args))  # noqa: B905
        halves = (seed, builder.lshr(seed, seed.type(32)))
        key, counter = ([broadcast(builder, word) for word in words] for words in (halves, rest))
        counter[0] = builder.add(counter[0], _WIDE(list(range(LANES))))
        for _round in range(10):
            high0, low0 = _multiply_wide(builder, counter[0], _MULTIPLIERS[0])
            high1, low1 = _multiply_wide(builder, counter[2], _MULTIPLIERS[1])
            mixed0 = builder.xor(builder.xor(high1, counter[1]), key[0])
            mixed1 = builder.xor(builder.xor(high0, counter[3]), key[1])
            counter = [mixed0, low1, mixed1, low0]
            key = [builder.add(word, _WIDE(step)) for word, step in zip(key, _KEY_STEPS, strict=True)]
        word = builder.uitofp(builder.trunc(counter[0], WORDS), FLOATS)
        uniform = builder.fmul(builder.fadd(word, FLOATS(0.5)), FLOATS(2.0**-32))
        return builder.select(builder.fcmp_ordered("<", uniform, FLOATS(1.0)), uniform, FLOATS(_BELOW_ONE))

    return vector(seed, first_runner, iteration, chain, stream), generate
