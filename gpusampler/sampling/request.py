"""What a user asks of `fit`: checked, and turned into settings."""

import json
import math
import operator
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any

from gpusampler.core.errors import InputError
from gpusampler.core.settings import Settings
from gpusampler.models.catalog import FINISH_MODELS, PROVIDERS

MAX_CHAINS = 4096
SAMPLERS = ("full", "gibbs")
_CUDA_LAUNCH = 64
_FEW_ROWS = 20_000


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


def time_limit(seconds: Any) -> float | None:
    if seconds is not None and real_number("max time", seconds) <= 0:
        raise InputError(f"max time must be above 0 seconds, not {seconds:g}")
    return seconds


def thread_count(threads: Any) -> int | None:
    return whole_number("threads", threads, 1, 4096)


@dataclass(frozen=True, kw_only=True)
class Request:
    """Settings as given. None leaves the choice to the back end, or to the run that is being resumed."""

    model: str = Settings.model
    seed: int = Settings.seed
    chains: int | None = None
    chains_per_launch: int | None = None
    warmup: int | None = None
    sampler: str = Settings.sampler
    holdout: float = Settings.holdout
    fold: int = Settings.fold
    priors: Mapping[str, float] | None = None
    options: Mapping[str, Any] | None = None

    def settings(self, device: str, stored: Settings | None = None, rows: int = 0) -> Settings:
        """`stored` are those of a run that is being resumed. `rows` is the size of the data, once known."""
        if not (isinstance(self.model, str) and self.model in PROVIDERS):
            raise InputError(f"unknown model {self.model!r}: choose from {', '.join(PROVIDERS)}")
        chains = whole_number("chains", self.chains, 1, MAX_CHAINS)
        chains = chains or (stored.chains if stored else self._default_chains(device))
        launch = whole_number("chains per launch", self.chains_per_launch, 1, MAX_CHAINS)
        launch = launch or (
            stored.chains_per_launch if stored else self._default_launch(device, chains, rows)
        )
        if self.sampler not in SAMPLERS:
            raise InputError(f"unknown sampler {self.sampler!r}: choose from {', '.join(SAMPLERS)}")
        holdout, fold = real_number("holdout", self.holdout), whole_number("fold", self.fold, 0) or 0
        if not 0 <= holdout < 1:
            raise InputError(f"holdout must be a share of at least 0 and below 1, not {holdout:g}")
        if fold and not 0 < (fold + 1) * holdout <= 1 + 1e-9:
            raise InputError(f"there is no fold {fold} with a holdout of {holdout:g}: folds count from 0")
        try:
            options = json.loads(json.dumps(dict(self.options or {})))
        except TypeError as error:
            raise InputError(f"options must be numbers, text or lists of them: {error}") from error
        return Settings(
            model=self.model,
            seed=whole_number("seed", self.seed, 0, 2**63 - 1) or 0,
            chains=chains,
            chains_per_launch=min(launch, chains),
            warmup=whole_number("warmup", self.warmup, 0),
            sampler=self.sampler,
            holdout=holdout,
            fold=fold,
            priors={name: real_number(f"prior {name}", x) for name, x in (self.priors or {}).items()},
            options=options,
        )

    def _default_chains(self, device: str) -> int:
        """A GPU takes more chains almost free, if the host's share of an iteration is batched too."""
        return 32 if device == "cuda" and self.model in FINISH_MODELS else 4

    def _default_launch(self, device: str, chains: int, rows: int) -> int:
        """NumPy's share of an iteration holds the GIL and is paid once a launch, so it sets the best size.

        The number of cores plays no part, or it would change the draws.
        """
        if self.model not in FINISH_MODELS:
            return 1
        if device == "cuda":  # two batches of whole superchains: one's NumPy overlaps the other's kernels
            return min(4 * math.ceil(chains / 8), _CUDA_LAUNCH)
        return 4 if rows <= _FEW_ROWS else 2


def differences(stored: Settings, wanted: Settings) -> list[str]:
    old, new = asdict(stored), asdict(wanted)
    names = [field.name for field in fields(Settings) if old[field.name] != new[field.name]]
    return [f"{name} is {new[name]} and was {old[name]}" for name in names]
