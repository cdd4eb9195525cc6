"""Reading and adding to a table at sixteen places at once, four floats a place.

Plain loads and a transposition are several times faster than gather instructions, and exist everywhere.
Offsets count floats, and are whole numbers in a float vector. Bounds are not checked.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from gpusampler.backends.cpu.simd import LANES, WORDS, intrinsic, vector

_QUAD = ir.VectorType(ir.FloatType(), 4)
_FOUR_VECTORS = types.UniTuple(vector, 4)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transposes each 4 × 4 block, which is four neighbouring lanes of the four vectors."""

    def mixed(first: Any, second: Any, pattern: tuple[int, ...]) -> Any:
        return _shuffle(builder, first, second, [at + each for at in range(0, LANES, 4) for each in pattern])

    a, b, c, d = vectors
    zipped = [(at, LANES + at, at + 1, LANES + at + 1) for at in (0, 2)]
    paired = [(at, at + 1, LANES + at, LANES + at + 1) for at in (0, 2)]
    return [mixed(mixed(a, b, half), mixed(c, d, half), part) for half in zipped for part in paired]


def _places(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """A pointer for each lane, from a table, a scalar offset and a vector of them."""
    table = context.make_array(signature.args[0])(context, builder, values[0]).data
    start = cgutils.gep(builder, table, context.cast(builder, values[1], signature.args[1], types.intp))
    offsets = builder.fptosi(values[2], WORDS)
    each = (builder.extract_element(offsets, ir.IntType(32)(lane)) for lane in range(LANES))
    return [builder.bitcast(builder.gep(start, [offset]), _QUAD.as_pointer()) for offset in each]


@intrinsic
def look_up(_: Any, table: Any, start: Any, offsets: Any) -> Any:
    """Four vectors, of which the j-th holds table.flat[start + offsets + j]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        quads = [builder.load(place, align=4) for place in _places(context, builder, signature, values)]

        def joined(first: Any, second: Any) -> Any:
            return _shuffle(builder, first, second, list(range(2 * first.type.count)))

        rows = [joined(joined(*quads[row:8:4]), joined(*quads[8 + row :: 4])) for row in range(4)]
        return context.make_tuple(builder, _FOUR_VECTORS, _transposed(builder, rows))

    return _FOUR_VECTORS(table, start, offsets), generate


@intrinsic
def add_at(_: Any, table: Any, start: Any, offsets: Any, terms: Any) -> Any:
    """table.flat[start + offsets + j] += terms[j], lane after lane, so offsets may repeat."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = _transposed(builder, cgutils.unpack_tuple(builder, values[3]))
        for lane, place in enumerate(_places(context, builder, signature, values)):
            row, at = rows[lane % 4], lane - lane % 4
            quad = _shuffle(builder, row, row, list(range(at, at + 4)))
            builder.store(builder.fadd(builder.load(place, align=4), quad), place, align=4)
        return context.get_dummy_value()

    return types.void(table, start, offsets, _FOUR_VECTORS), generate
