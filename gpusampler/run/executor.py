"""What runs a fit's chains: this machine (`pool`) or a Dask cluster (`dask_workers`)."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from gpusampler.core.protocols import Arrays, Model
from gpusampler.core.settings import Settings
from gpusampler.run.loop import Loop


@dataclass(frozen=True)
class Work:
    """A fit's chains. The model stays in this process: another builds its own from the rest."""

    model: Model
    inputs: Arrays
    settings: Settings
    warmup: int


class Executor(Protocol):
    """A stretch of iterations depends only on its arguments, so every executor gives the same draws."""

    @property
    def device(self) -> str:
        """Where kernels run: "cpu" or "cuda"."""

    def loop(self, work: Work, threads: int) -> AbstractContextManager[Loop]:
        """A loop over the work's batches, using at most `threads` of this machine's cores."""
