"""Every family of models. A new one is added to `FAMILIES`, and nowhere else."""

from collections.abc import Callable

from gpusampler.core.errors import InputError
from gpusampler.core.family import Family
from gpusampler.families.dpcluster.family import DPCLUSTER
from gpusampler.families.finish.family import FINISH
from gpusampler.families.forecast.family import FORECAST
from gpusampler.families.pacing.family import PACING
from gpusampler.families.places.family import PLACES

FAMILIES: list[Family] = [FINISH, PACING, FORECAST, PLACES, DPCLUSTER]


def models_with(part: Callable[[Family], object]) -> tuple[str, ...]:
    """The models whose family has some optional part."""
    return tuple(model for family in FAMILIES if part(family) for model in family.models)


def file_models() -> tuple[str, ...]:
    """The models that `fit` takes."""
    return models_with(lambda family: family.prepare)


def family_of(model: str) -> Family:
    for family in FAMILIES:
        if model in family.models:
            return family
    raise InputError(f"unknown model {model!r}: choose from {', '.join(file_models())}")


def extension(model: str, status: str) -> list[str]:
    """The flags with which `resume` takes a fit of this status on to its model's usual end."""
    flag = (
        "--until-stable" if model in models_with(lambda family: family.answer_errors) else "--until-converged"
    )
    return [flag] * (status == "finished")
