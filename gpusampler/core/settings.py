"""What decides a fit's draws, besides its data."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Stored in the trace as JSON.

    Chains advance in batches of `chains_per_launch`. A batch shares its kernel launches, tuning and random
    stream, and nothing with other batches, so the draws do not depend on which thread or worker runs it.
    """

    model: str = "fair"
    seed: int = 0
    chains: int = 4
    chains_per_launch: int = 1
    warmup: int | None = None  # None takes the model's own length
    sampler: str = "full"  # or "gibbs", the plain blocked baseline
    holdout: float = 0.0  # share of each race and group that is kept back for `score`
    fold: int = 0  # which of the disjoint hold-out sets
    priors: dict[str, float] = field(default_factory=dict)  # only those that the user set
    options: dict[str, Any] = field(default_factory=dict)  # the model's own, only those that the user set
