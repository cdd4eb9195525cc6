"""What a user asks of `fit`: checked, and turned into settings."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from gpusampler.core.checks import real_number, whole_number
from gpusampler.core.errors import InputError
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.data.distances import parse_distance

MAX_CHAINS = MAX_THREADS = 4096  # beyond any machine, so that a slip such as a number of draws is caught
SAMPLERS = ("full", "gibbs")


def time_limit(seconds: Any) -> float | None:
    if seconds is not None and real_number(option("max_time"), seconds) <= 0:
        raise InputError(f"{option('max_time')} must be above 0 seconds, not {seconds:g}")
    return seconds


def thread_count(threads: Any) -> int | None:
    return whole_number("threads", threads, 1, MAX_THREADS)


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
    distance: str | float | None = None  # becomes the option of that name, in km
    reference: bool = True  # likewise, if it is false
    weights: str | None = None  # likewise

    def settings(self, device: str, stored: Settings | None = None, rows: int = 0) -> Settings:
        """`stored` are those of a run that is being resumed. `rows` is the size of the data, once known."""
        from gpusampler.families.registry import family_of  # here, as a plain `check` needs no model

        batching = family_of(self.model).batching
        chains = whole_number("chains", self.chains, 1, MAX_CHAINS)
        default = stored or batching(device, chains, rows)
        launch = whole_number(option("chains_per_launch"), self.chains_per_launch, 1, MAX_CHAINS)
        chains, launch = chains or default.chains, launch or default.chains_per_launch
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
        for name, usual in (("distance", None), ("reference", True), ("weights", None)):
            if getattr(self, name) is not usual and name in options:
                raise InputError(f"{name} is given twice: by itself, and in {option('options')}")
        if self.weights is not None:
            options["weights"] = (
                self.weights if isinstance(self.weights, str) else type(self.weights).__name__
            )
        if (distance := options.get("distance", self.distance)) is not None:
            options["distance"] = parse_distance(distance)
        if self.reference is not True:
            options["reference"] = self.reference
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


def differences(stored: Settings, wanted: Settings) -> list[str]:
    old, new = asdict(stored), asdict(wanted)
    names = [field.name for field in fields(Settings) if old[field.name] != new[field.name]]
    return [f"{name} is {new[name]} and was {old[name]}" for name in names]
