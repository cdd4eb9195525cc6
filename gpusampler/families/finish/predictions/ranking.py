"""Places in a field under many draws. Each value may stand for several runners, who share their place."""

from collections.abc import Iterable

import numpy as np


def ascending(values: np.ndarray) -> np.ndarray:
    """`np.argsort`, several times as fast, as each index rides in the last bits of its value.

    So values that agree to about nine digits may come in either order.
    """
    last_bits = (1 << len(values).bit_length()) - 1
    keys = (values - values.min()).view(np.int64) & ~last_bits
    keys |= np.arange(len(values))
    keys.sort()
    return keys & last_bits


def places(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One more than the runners who are strictly ahead."""
    distinct = np.unique(values, return_inverse=True)[1]
    runners = np.bincount(distinct, counts)
    return (1 + runners.cumsum() - runners).astype(np.int32)[distinct]


def extreme_places(
    draws: Iterable[np.ndarray], counts: np.ndarray, nth: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `nth` best and the `nth` worst place of each value, with only that many kept at a time."""
    counts = counts.astype(np.int32)
    lowest = np.full((nth, 2, len(counts)), np.iinfo(np.int32).max, np.int32)  # of the place and its negative
    drawn, displaced = np.empty((2, 2, len(counts)), np.int32)
    for values in draws:
        order = ascending(values)
        runners = counts.take(order)
        drawn[0][order] = runners.cumsum(dtype=np.int32) - runners + 1
        np.negative(drawn[0], out=drawn[1])
        for level in lowest:
            np.maximum(level, drawn, out=displaced)
            np.minimum(level, drawn, out=level)
            drawn, displaced = displaced, drawn
    return lowest[-1, 0], -lowest[-1, 1]


def at_places(values: np.ndarray, counts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The order statistics, counted from 1."""
    order = ascending(values)
    return values[order[counts[order].cumsum().searchsorted(wanted)]]
