"""Limits, each far above real use. Input past one is refused, and a run that grows past one is stopped."""

from gpusampler.core.errors import InputError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000
MAX_RACES = 2_000
MAX_CHECKPOINTS = 128
MAX_CLUSTERS = 8_192


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"too many {what}: found {count:,}, and the limit is {limit:,}")
