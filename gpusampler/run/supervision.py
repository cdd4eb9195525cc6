"""A run: blocks go from the loop into the trace until the target is met or something stops it."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from gpusampler.core.errors import SamplingError
from gpusampler.core.protocols import Arrays
from gpusampler.mcmc.convergence import ConvergenceCheck, Verdict, next_check, superchain_size
from gpusampler.run.loop import Loop
from gpusampler.trace.records import Header, Progress, Status
from gpusampler.trace.writer import Writer

if TYPE_CHECKING:
    from gpusampler.run.dask_workers import Workers

# What one invocation may spend on reaching convergence, unless it is given a time.
DEFAULT_DRAWS = 20_000
DEFAULT_SECONDS = 6 * 3600.0


class Observer:
    """Hears how a run goes. This one is silent."""

    def remark(self, line: str) -> None:
        """Called with anything else that the user should know."""

    def begin(self, header: Header, progress: Progress, device_note: str) -> None:
        """Called once the inputs have been accepted."""

    def update(self, header: Header, progress: Progress, verdict: Verdict | None) -> None:
        """Called after each commit, the last time with a status other than "running"."""

    def close(self) -> None:
        """Called however the run ends."""


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How one invocation runs. Nothing here changes a draw."""

    threads: int
    max_time: float | None = None
    observer: Observer = field(default_factory=Observer)
    device_note: str = ""
    workers: "Workers | None" = None
    interrupted: Callable[[], bool] | None = None  # None listens for Ctrl-C and SIGTERM
    began: float = field(default_factory=time.monotonic)


class Run:
    """Takes a trace from its latest commit to `progress.target`. `draw_budget` may lower DEFAULT_DRAWS."""

    def __init__(self, writer: Writer, progress: Progress, controls: Controls, draw_budget: float) -> None:
        self._writer, self._progress, self._controls = writer, progress, controls
        self._header = header = writer.trace.header
        self._convergence = ConvergenceCheck(
            header.variables, header.coords, superchain_size(header.settings), controls.threads
        )
        self._interrupted = controls.interrupted or (lambda: False)
        self._verdict: Verdict | None = None
        self._last_draw: float = progress.target or math.inf
        self._deadline = controls.began + (math.inf if controls.max_time is None else controls.max_time)
        if progress.target is None and controls.max_time is None:
            self._last_draw = progress.draws + min(DEFAULT_DRAWS, draw_budget)
            self._deadline = controls.began + DEFAULT_SECONDS

    def complete(self, loop: Loop, states: Sequence[Arrays]) -> None:
        self._controls.observer.begin(self._header, self._progress, self._controls.device_note)
        try:
            status = self._sample(loop, states)
        except BaseException:
            loop.cancel()
            if self._writer.is_open:
                with suppress(SamplingError):  # the first failure is the one to tell
                    self._writer.finish(self._now("failed"))
            raise
        loop.cancel()
        self._writer.finish(self._now(status))
        self._controls.observer.update(self._header, self._writer.progress, self._verdict)

    def _sample(self, loop: Loop, states: Sequence[Arrays]) -> Status:
        # A run that was killed between a commit and its check has that check still to make.
        if status := self._check(loop):
            return status
        for block in loop.blocks(states, self._progress.iterations, self._boundary, self._stopped):
            draws = max(0, block.iterations[-1] - self._header.warmup)
            progress = replace(self._now("running"), iterations=block.iterations.stop, draws=draws)
            self._writer.commit(
                progress,
                [result.state for result in block.results],
                [result.draws for result in block.results],
            )
            if status := self._check(loop):
                return status
            self._controls.observer.update(self._header, progress, self._verdict)
        return "interrupted" if self._interrupted() else "out of budget"

    def _check(self, loop: Loop) -> Status | None:
        """The final status, if the committed draws end the run."""
        draws, target = self._writer.progress.draws, self._progress.target
        if draws == target or draws == next_check(draws - 1, self._header.settings.chains):
            self._verdict = self._convergence.check(
                self._writer.trace.datasets,
                draws,
                depth="decide" if target is None else "all" if draws == target else "glance",
                sweeping=loop.paused,
            )
            if self._verdict.converged:
                return "converged"
        return "finished" if draws == target else None

    def _boundary(self, iteration: int) -> int:
        warmup = self._header.warmup
        check = next_check(iteration - warmup - 1, self._header.settings.chains)
        return warmup + int(min(check, self._last_draw))

    def _stopped(self) -> bool:
        return self._interrupted() or time.monotonic() > self._deadline

    def _now(self, status: Status) -> Progress:
        seconds = self._progress.seconds + time.monotonic() - self._controls.began
        target, device = self._progress.target, self._progress.device
        return replace(self._writer.progress, status=status, seconds=seconds, target=target, device=device)
