"""The pacing model, as the commands see it."""

from dataclasses import asdict
from functools import partial

from gpusampler.core.family import Batching, Family
from gpusampler.families.forecasting import log_densities
from gpusampler.families.pacing.answers import answer_errors
from gpusampler.families.pacing.inputs import prepare
from gpusampler.families.pacing.model import PacingModel
from gpusampler.families.pacing.predictions import PacingForecaster
from gpusampler.families.pacing.simulation import simulate
from gpusampler.mcmc.mixture.sampler import batching

# On such a field the rarest pattern has few clusters, whose arrangement a chain keeps and which shows in that
# pattern's answers. More chains average it out, where more draws do not.
MIDDLE_FIELD, MIDDLE_FIELD_CHAINS = range(3000, 60_000), 24


def pacing_batching(device: str, chains: int | None, rows: int) -> Batching:
    return batching(device, chains or (MIDDLE_FIELD_CHAINS if rows in MIDDLE_FIELD else None), rows)


PACING = Family(
    models=("pacing",),
    prepare=prepare,
    build=PacingModel,
    priors=lambda model: asdict(model.priors),
    answer_errors=answer_errors,
    log_densities=partial(log_densities, PacingForecaster),
    observed=("times", "km"),
    simulate=simulate,
    forecaster=PacingForecaster,
    batching=pacing_batching,
)
