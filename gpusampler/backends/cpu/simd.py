"""Sixteen-lane float32 vectors for Numba kernels.

LLVM lowers them to whatever the machine has (AVX-512, AVX2, NEON), so a kernel's speed does not hang on the
auto-vectoriser. `+ - * /` work lane by lane, and a scalar on either side is broadcast. Products and sums
may fuse; nothing is reordered, so a kernel gives the same bits on every run.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from gpusampler.backends.cpu.kernel_cache import KernelCache

LANES = 16
LOWEST_EXPONENT = -100.0  # exp2 clamps here, which keeps clear of slow denormals

FLOATS = ir.VectorType(ir.FloatType(), LANES)
WORDS = ir.VectorType(ir.IntType(32), LANES)
_ROUNDER = FLOATS(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
Vec: TypeAlias = Any  # for annotations

intrinsic: Callable[..., Any] = numba.extending.intrinsic

# Minimax fits, highest power first: (2^f - 1)/f on [-1/2, 1/2], and log2(1 + f)/f on [√½ - 1, √2 - 1].
_EXP2 = (0.00132647269, 0.00967151266, 0.0555073374, 0.240222421, 0.693146978)
_LOG2 = (
    0.129264207,
    -0.208933778,
    0.215212268,
    -0.238675687,
    0.287939094,
    -0.360716264,
    0.48091028,
    -0.721347199,
    1.442695,
)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, to run without the GIL, and keep the machine code for later runs."""
    dispatcher = _compiled(function, nogil=True)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A part of kernels, which Python cannot call."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Numba would compile a function again for each constant that a kernel passes to it."""
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(types.unliteral, args)), kws)
    return dispatcher


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, FLOATS)


def broadcast(builder: Any, scalar: Any) -> Any:
    """IR for a vector with `scalar` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, WORDS(0))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == vector else broadcast(builder, context.cast(builder, value, kind, types.float32))


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = vector) -> tuple[Any, Any]:
    """Signature and code of an intrinsic that applies `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, kind) for value, kind in pairs))

    return result(*kinds), generate


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract",))

    return emit


_add, _subtract, _multiply, _divide = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))


def _define_operators(emit: Callable[..., Any], *operators: Callable[..., Any]) -> None:
    """Lowered in place, as `overload` would compile a function for each pair of types."""
    for each in operators:
        type_callable(each)(lambda _: lambda a, b: vector if vector in (a, b) else None)
        for kinds in ((VectorType, VectorType), (VectorType, types.Any), (types.Any, VectorType)):
            lower_builtin(each, *kinds)(_lanewise(emit)[1])


_define_operators(_add, operator.add, operator.iadd)
_define_operators(_subtract, operator.sub, operator.isub)
_define_operators(_multiply, operator.mul, operator.imul)
_define_operators(_divide, operator.truediv, operator.itruediv)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _horner(builder: Any, coefficients: tuple[float, ...], x: Any) -> Any:
    value = FLOATS(coefficients[0])
    for coefficient in coefficients[1:]:
        value = _add(builder, _multiply(builder, value, x), FLOATS(coefficient))
    return value


def _fold(builder: Any, combine: Callable[..., Any], value: Any) -> Any:
    while (count := value.type.count) > 1:
        indices = ir.VectorType(ir.IntType(32), count // 2)
        halves = (indices(list(range(start, start + count // 2))) for start in (0, count // 2))
        value = combine(builder, *(builder.shuffle_vector(value, value, half) for half in halves))
    return builder.extract_element(value, ir.IntType(32)(0))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(cgutils.gep(builder, array.data, offset), FLOATS.as_pointer())


def _holds_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Lanes `offset` onwards of a C-ordered float32 array, seen as flat. Bounds are not checked."""
    if not _holds_floats(array):
        return None
    return vector(array, offset), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """The inverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return (types.void(array, offset, value), generate) if _holds_floats(array) and value == vector else None


@inlined
def add(array: Any, offset: int, value: Vec) -> None:
    """Add to the lanes `offset` onwards."""
    store(array, offset, load(array, offset) + value)


@kernel
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """They start on a cache line's edge, so that no whole vector straddles two."""
    memory = np.zeros(rows * columns + LANES, np.float32)
    skip = LANES - np.int64(memory.ctypes.data) // 4 % LANES
    return memory[skip : skip + rows * columns].reshape(rows, columns)


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    return _lanewise(lambda builder, value: value, scalar)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., 15."""
    return _lanewise(lambda builder: FLOATS([float(lane) for lane in range(LANES)]))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Gives b where either is NaN."""
    return _lanewise(_larger, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Gives b where either is NaN."""
    return _lanewise(_smaller, a, b)


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, else `otherwise`."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def nearest_whole(_: Any, a: Any) -> Any:
    """For |a| < 2²²."""
    return _lanewise(lambda builder, a: builder.fsub(builder.fadd(a, _ROUNDER), _ROUNDER), a)


@intrinsic
def total(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, a: _fold(builder, _add, a), a, result=types.float32)


@intrinsic
def largest(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, a: _fold(builder, _larger, a), a, result=types.float32)


@intrinsic
def smallest(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, a: _fold(builder, _smaller, a), a, result=types.float32)


@intrinsic
def exp2(_: Any, a: Any) -> Any:
    """2^max(a, LOWEST_EXPONENT), for a < 127, within 2e-7 relative."""

    def emit(builder: Any, a: Any) -> Any:
        a = _larger(builder, a, FLOATS(LOWEST_EXPONENT))
        shifted = builder.fadd(a, _ROUNDER)
        power = _horner(builder, (*_EXP2, 1.0), builder.fsub(a, builder.fsub(shifted, _ROUNDER)))
        exponent = builder.shl(builder.bitcast(shifted, WORDS), WORDS(23))
        return builder.bitcast(builder.add(builder.bitcast(power, WORDS), exponent), FLOATS)

    return _lanewise(emit, a)


@intrinsic
def log2(_: Any, a: Any) -> Any:
    """For positive normal numbers, within 2e-7 relative."""

    def emit(builder: Any, a: Any) -> Any:
        bits = builder.bitcast(a, WORDS)
        root_half = builder.bitcast(FLOATS(math.sqrt(0.5)), WORDS)
        exponent = builder.ashr(builder.sub(bits, root_half), WORDS(23))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, WORDS(23))), FLOATS)
        excess = builder.fsub(mantissa, FLOATS(1.0))
        series = _multiply(builder, excess, _horner(builder, _LOG2, excess))
        return _add(builder, series, builder.sitofp(exponent, FLOATS))

    return _lanewise(emit, a)
