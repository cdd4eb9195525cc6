"""Durations as results lists and people write them."""

import re

from gpusampler.errors import InputError


def parse_time(text: str) -> float:
    """Seconds in one typed time, h:mm:ss or mm:ss."""
    match = re.fullmatch(r"(?:(\d+):(?=[0-5]\d:))?(\d+):([0-5]\d(?:\.\d+)?)", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a time: write h:mm:ss, such as 1:45:00")
    return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3])
