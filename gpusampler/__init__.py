"""Fast MCMC for Dirichlet-process models of marathon results, on CUDA and CPU."""

from importlib import import_module
from typing import Any

from gpusampler.core.errors import InputError

# Names load on first use, so that the command line starts without the scientific stack.
_HOMES = {
    "DPCluster": "estimator",
    "batch": "jobs.batch",
    "check": "data.checking",
    "demo": "demonstration",
    "fit": "fitting",
    "grade": "analysis.grading",
    "open_fit": "trace.reading",
    "patterns": "analysis.patterns",
    "places": "analysis.places",
    "predict": "analysis.prediction",
    "report": "reporting.page",
    "resume": "fitting",
    "score": "analysis.scoring",
    "standards": "analysis.standards",
    "summary": "analysis.summary",
    "table": "analysis.age_table",
}
__all__ = ["InputError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpusampler' has no attribute {name!r}")
    return getattr(import_module(f"gpusampler.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
