"""The pacing model's priors and options."""

from dataclasses import dataclass, fields

from gpusampler.core.checks import real_number, whole_number
from gpusampler.core.errors import InputError
from gpusampler.core.limits import MAX_CLUSTERS
from gpusampler.core.settings import Settings

MOST_PATTERNS = 24
TAU_RANGE = (1, 1e6)  # above it, float32 scores lose their accuracy


@dataclass(frozen=True)
class Priors:
    """Those of Pradier et al. (2016), section 6."""

    tau: float = 5000.0
    epsilon: float = 0.2  # per km
    alpha_shape: float = 1.0
    alpha_rate: float = 10.0
    gamma_shape: float = 1.0
    gamma_rate: float = 10.0


@dataclass(frozen=True)
class Options:
    distance: float | None = None  # km
    patterns: int = 6  # the most main patterns of a course
    start_clusters: int | None = None


def choices_of(settings: Settings) -> tuple[Priors, Options]:
    for kind, given, known in (("prior", settings.priors, Priors), ("option", settings.options, Options)):
        names = [field.name for field in fields(known)]
        for name, value in given.items():
            if name not in names:
                raise InputError(f"model pacing has no {kind} {name!r}: choose from {', '.join(names)}")
            if real_number(f"{kind} {name}", value) <= 0:
                raise InputError(f"{kind} {name} must be above 0, not {value:g}")
    priors, options = Priors(**settings.priors), Options(**settings.options)
    if not TAU_RANGE[0] <= priors.tau <= TAU_RANGE[1]:
        raise InputError(f"prior tau must be from {TAU_RANGE[0]} to {TAU_RANGE[1]:,.0f}, not {priors.tau:g}")
    whole_number("option patterns", options.patterns, 1, MOST_PATTERNS)
    whole_number("option start_clusters", options.start_clusters, 1, MAX_CLUSTERS)
    return priors, options
