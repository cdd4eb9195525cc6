"""One batch of chains, advanced by a stretch of iterations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded for a thread limit to reach it)

from gpusampler.core import limits
from gpusampler.core.errors import SamplingError
from gpusampler.core.settings import Settings
from gpusampler.sampling.convergence import superchain_size
from gpusampler.sampling.interface import Arrays, Backend, Model, Role, Sampler, Tick


@dataclass(frozen=True)
class Leg:
    """A batch's state after some iterations, and its draws among them, shaped (chain, draw, ...)."""

    state: Arrays
    draws: Arrays


def batches_of(settings: Settings) -> list[range]:
    size = settings.chains_per_launch
    return [range(first, min(first + size, settings.chains)) for first in range(0, settings.chains, size)]


def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack along a new first axis, padding with NaN where lengths differ."""
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.stack(arrays)
    stacked = np.full((len(arrays), *np.max(list(shapes), axis=0)), np.nan)
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked


class Batch:
    """Steps one batch with a sampler of its own."""

    def __init__(
        self, model: Model, backend: Backend, settings: Settings, chains: range, warmup: int
    ) -> None:
        self._model, self._backend, self._settings = model, backend, settings
        self.chains, self._warmup = chains, warmup
        self._variables = model.variables
        self._sampler: Sampler | None = None

    def advance(self, state: Arrays, iterations: range, pause: Callable[[], None] = lambda: None) -> Leg:
        """Run `iterations`, of which 0 is the start. `pause` comes before each, and may wait or raise."""
        records: dict[str, list[np.ndarray]] = {name: [] for name in self._variables}
        try:
            sampler = self._sampler = self._sampler or self._model.sampler(self._backend)
            for iteration in iterations:
                pause()
                tick = Tick(self._settings.seed, self.chains, iteration, self._warmup)
                state = sampler.step(state, tick) if iteration else self._share_starts(sampler.start(tick))
                self._require_finite(state, iteration)
                self._require_few_clusters(state, iteration)
                if not tick.tuning:
                    record = sampler.record(state)
                    for name, variable in self._variables.items():
                        if (iteration - self._warmup - 1) % variable.every == 0:
                            records[name].append(np.array(record[name], ndmin=1))
        except MemoryError as error:
            raise SamplingError(
                f"out of memory on {self._backend.name} ({error}): "
                "use fewer --threads or start again with fewer --chains-per-launch"
            ) from error
        except (np.linalg.LinAlgError, FloatingPointError) as error:
            raise SamplingError(f"numerical failure in {self._name()}: {error}") from error
        draws = {name: stack_padded(rows).swapaxes(0, 1) for name, rows in records.items() if rows}
        for name, values in draws.items():
            if self._variables[name].role in (Role.JUDGED, Role.AGREED) and np.isinf(values).any():
                raise SamplingError(f"{name} became infinite in {self._name()} by iteration {iterations[-1]}")
        return Leg(state, draws)

    def _share_starts(self, state: Arrays) -> Arrays:
        size, count = superchain_size(self._settings), len(self.chains)
        if size == 1:
            return state
        leaders = np.arange(count) // size * size
        return {name: x[leaders] if np.shape(x)[:1] == (count,) else x for name, x in state.items()}

    def _require_finite(self, state: Mapping[str, np.ndarray], iteration: int) -> None:
        for name, values in state.items():
            values = np.asarray(values)
            # -inf is the log of a zero weight. A NaN makes the maximum NaN.
            if values.dtype.kind == "f" and values.size and not values.max() < np.inf:
                raise SamplingError(f"{name} became non-finite in {self._name()} at iteration {iteration}")

    def _require_few_clusters(self, state: Arrays, iteration: int) -> None:
        if (clusters := int(np.max(state.get("clusters", 0)))) > limits.MAX_CLUSTERS:
            raise SamplingError(
                f"too many clusters: {self._name()} reached {clusters:,} at iteration {iteration}, and the "
                f"limit is {limits.MAX_CLUSTERS:,}: start again with priors that favour fewer"
            )

    def _name(self) -> str:
        first, last = self.chains[0], self.chains[-1]
        return f"chain {first}" if first == last else f"chains {first}-{last}"
