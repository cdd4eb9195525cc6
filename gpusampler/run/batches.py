"""One batch of chains, advanced by a stretch of iterations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded for a thread limit to reach it)

from gpusampler.core import limits
from gpusampler.core.errors import SamplingError
from gpusampler.core.protocols import Arrays, Backend, Iteration, Model, Role, Sampler, stack_padded
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.mcmc.convergence import superchain_size


@dataclass(frozen=True)
class BatchResult:
    """A batch's state after some iterations, and its draws among them, shaped (chain, draw, ...)."""

    state: Arrays
    draws: Arrays


def batches_of(settings: Settings) -> list[range]:
    size = settings.chains_per_launch
    return [range(first, min(first + size, settings.chains)) for first in range(0, settings.chains, size)]


class Batch:
    """Steps one batch with a sampler of its own."""

    def __init__(
        self, model: Model, backend: Backend, settings: Settings, chains: range, warmup: int
    ) -> None:
        self._model, self._backend, self._settings = model, backend, settings
        self.chains, self._warmup = chains, warmup
        self._variables = model.variables
        self._sampler: Sampler | None = None

    def advance(
        self, state: Arrays, iterations: range, pause: Callable[[], None] = lambda: None
    ) -> BatchResult:
        """Run `iterations`, of which 0 is the start. `pause` comes before each, and may wait or raise."""
        records: dict[str, list[np.ndarray]] = {name: [] for name in self._variables}
        try:
            sampler = self._sampler = self._sampler or self._model.sampler(self._backend)
            for number in iterations:
                pause()
                iteration = Iteration(self._settings.seed, self.chains, number, self._warmup)
                state = (
                    sampler.step(state, iteration) if number else self._share_starts(sampler.start(iteration))
                )
                self._require_finite(state, number)
                self._require_few_clusters(state, number)
                if not iteration.tuning:
                    record = sampler.record(state)
                    for name, variable in self._variables.items():
                        if (number - self._warmup - 1) % variable.every == 0:
                            records[name].append(np.array(record[name], ndmin=1))
        except MemoryError as error:
            raise SamplingError(
                f"out of memory on {self._backend.name} ({error}): "
                f"use fewer {option('threads')} or start again with fewer {option('chains_per_launch')}"
            ) from error
        except (np.linalg.LinAlgError, FloatingPointError) as error:
            raise SamplingError(f"numerical failure in {self._name()}: {error}") from error
        draws = {name: stack_padded(rows).swapaxes(0, 1) for name, rows in records.items() if rows}
        for name, values in draws.items():
            if self._variables[name].role in (Role.JUDGED, Role.AGREED) and np.isinf(values).any():
                raise SamplingError(f"{name} became infinite in {self._name()} by iteration {iterations[-1]}")
        return BatchResult(state, draws)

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
