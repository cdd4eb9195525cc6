"""Checks of numeric options."""

import math
import operator
from numbers import Real
from typing import Any

from gpusampler.core.errors import InputError


def whole_number(name: str, value: Any, low: int, high: int = 10**9) -> int | None:
    """A checked integer option. None passes."""
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return operator.index(value)


def real_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)
