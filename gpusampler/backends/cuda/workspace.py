"""Sizes for kernels/workspace.cuh."""

FLOAT_BYTES = 4
QUAD = 4  # floats in the widest load
WARP = 32


def workspace_floats(*sizes: int) -> int:
    """The room that arrays of these many floats take, each aligned for the widest load."""
    return sum(round_up(size, QUAD) for size in sizes)


def block_of(items: int, most: int) -> int:
    """The threads of a block that shares out these many items: whole warps, up to `most`."""
    return min(round_up(max(items, 1), WARP), most)


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
