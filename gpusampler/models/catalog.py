"""The named models, and the module that provides each.

A provider has two functions:

    prepare(sources, settings, columns) -> Prepared     reads the files; refuses unknown priors and options
    build(inputs, settings) -> Model                    needs no file, so a trace alone can be resumed
"""

from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gpusampler.core.errors import InputError

if TYPE_CHECKING:
    from gpusampler.sampling.interface import Arrays

FINISH_MODELS = ("fair", "addp", "h-addp", "interaction", "cluster-shifts", "gaussian-hdp")
PROVIDERS = dict.fromkeys(FINISH_MODELS, "finish") | {name: name for name in ("pacing", "forecast", "places")}


@dataclass(frozen=True)
class Prepared:
    """A model's inputs, as stored in the trace: numbers, and labels of races and groups, but no names."""

    inputs: "Arrays"
    # JSON for the trace: "rows", "used", "skipped" (reason -> count) and "notes" (lines for the user)
    reading: dict[str, Any] = field(default_factory=dict)


def provider(model: str) -> ModuleType:
    if model == "dpcluster":  # the estimator's, which has no files to read
        return import_module("gpusampler.models.numbers")
    if model not in PROVIDERS:
        raise InputError(f"unknown model {model!r}: choose from {', '.join(PROVIDERS)}")
    return import_module(f"gpusampler.models.{PROVIDERS[model]}")
