"""The finishing-time models, as the commands see them."""

import math

from gpusampler.core.family import GPU_ROWS, Batching, Family
from gpusampler.core.protocols import Arrays, Backend
from gpusampler.core.settings import Settings
from gpusampler.families.finish.forms import CURVE_PRIORS, FINISH_MODELS, prior_names
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves.sampler import FinishSampler
from gpusampler.families.finish.predictions.pointwise import FinishPointwise, simulate
from gpusampler.families.finish.predictions.scores import log_densities
from gpusampler.families.finish.reference import ReferenceCurves
from gpusampler.families.finish.reported import Reported

WARMUP, LONG_WARMUP = 60, 120  # many mixtures shed their first clusters slowly
GPU_CHAINS = 32  # the fewest that nested R-hat judges; a GPU takes them almost free
LARGEST_GPU_BATCH = 64  # beyond it, one core's share of an iteration outlasts the kernels
GPU_ROWS_BY_MODEL = {"cluster-shifts": 1000, "gaussian-hdp": 1000}  # a grid for each age and sex costs more


class FinishFit:
    """A finishing-time model with its moves and what it records."""

    draw_budget = math.inf

    def __init__(self, inputs: Arrays, settings: Settings) -> None:
        self.model = FinishModel(inputs, settings)
        self.reported = Reported(self.model)
        self.warmup = LONG_WARMUP if self.model.many_mixtures else WARMUP
        self.coords, self.variables = self.reported.coords, self.reported.variables

    def sampler(self, backend: Backend) -> FinishSampler:
        return FinishSampler(self.model, self.reported, backend)


def priors(fit: FinishFit) -> dict[str, float]:
    """The reference's curves, where a fit starts from them, are among its inputs."""
    model = fit.model
    names = [name for name in prior_names(model.form) if model.hierarchical or not name.startswith("gamma")]
    unused = CURVE_PRIORS if ReferenceCurves.of(model.inputs) else ()
    return {name: float(getattr(model.priors, name)) for name in names if name not in unused}


def batching(device: str, chains: int | None, rows: int) -> Batching:
    """NumPy's share of an iteration holds the GIL and is paid once a launch, so it sets the best size."""
    if device == "cuda":  # as few batches as may be, of whole superchains
        chains = chains or GPU_CHAINS
        return Batching(chains, 4 * math.ceil(chains / math.ceil(chains / LARGEST_GPU_BATCH) / 4))
    return Batching(chains or 4, 4)


FINISH = Family(
    models=FINISH_MODELS,
    prepare=prepare,
    build=FinishFit,
    priors=priors,
    log_densities=log_densities,
    observed=("finish_s",),
    pointwise=FinishPointwise,
    simulate=simulate,
    batching=batching,
    gpu_rows=lambda model: GPU_ROWS_BY_MODEL.get(model, GPU_ROWS),
)
