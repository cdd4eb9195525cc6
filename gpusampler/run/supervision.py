"""A run: blocks go from the loop into the trace until the target is met or something stops it."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gpusampler.core.errors import SamplingError
from gpusampler.core.protocols import Arrays, Model
from gpusampler.core.settings import Settings
from gpusampler.families.registry import family_of
from gpusampler.mcmc import stability
from gpusampler.mcmc.convergence import ConvergenceCheck, Verdict, next_check, superchain_size
from gpusampler.run.loop import Loop
from gpusampler.trace.records import Header, Progress, Status
from gpusampler.trace.writer import Writer

# What one invocation may spend on reaching convergence, unless it is given a time. A fit that
# can converge needs far less, so these only end one that cannot.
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
    until_converged: bool = False  # being stable does not end the run
    observer: Observer = field(default_factory=Observer)
    device_note: str = ""
    interrupted: Callable[[], bool] | None = None  # None listens for Ctrl-C and SIGTERM
    began: float = field(default_factory=time.monotonic)


def seeks_stability(settings: Settings, progress: Progress) -> bool:
    """Whether the `stable` rule can end this run."""
    enough_chains = stability.can_be_stable(settings.chains, superchain_size(settings))
    return enough_chains and bool(family_of(settings.model).answer_errors) and not progress.until_converged


class Run:
    """Takes a trace from its latest commit to `progress.target`, or to the first rule that it meets."""

    def __init__(self, writer: Writer, progress: Progress, controls: Controls, model: Model) -> None:
        self._writer, self._progress, self._controls, self._model = writer, progress, controls, model
        self._header = header = writer.trace.header
        self._seeks_stability = seeks_stability(header.settings, progress)
        self._convergence = ConvergenceCheck(
            header.variables, header.coords, superchain_size(header.settings), controls.threads
        )
        self._interrupted = controls.interrupted or (lambda: False)
        self._verdict: Verdict | None = None
        self._last_draw: float = progress.target or math.inf
        self._deadline = controls.began + (math.inf if controls.max_time is None else controls.max_time)
        if progress.target is None and controls.max_time is None:
            self._last_draw = progress.draws + min(DEFAULT_DRAWS, model.draw_budget)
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
        if draws == target or draws == self._next_check(draws - 1):
            self._verdict = self._convergence.check(
                self._writer.trace.datasets,
                draws,
                depth="decide" if target is None else "all" if draws == target else "glance",
                sweeping=loop.paused,
            )
            if self._verdict.converged:
                return "converged"
            if self._seeks_stability and target in (None, draws) and draws >= stability.FEWEST_DRAWS:
                found = self._stability(draws)
                if found.stable:
                    return "stable"
                self._verdict = replace(self._verdict, worst=f"{found.worst} at {found.error:.1f} tolerances")
        return "finished" if draws == target else None

    def _stability(self, draws: int) -> stability.Stability:
        header, errors = self._header, family_of(self._header.settings.model).answer_errors
        assert errors is not None
        superchain = superchain_size(header.settings)
        stored = stability.StoredDraws(self._writer.trace.datasets, header.variables, draws, superchain)
        return stability.judge(errors(self._model, stored))

    def _next_check(self, draws: int) -> int:
        if self._seeks_stability:
            return stability.next_check(draws)
        return next_check(draws, self._header.settings.chains)

    def _boundary(self, iteration: int) -> int:
        warmup = self._header.warmup
        check = self._next_check(iteration - warmup - 1)
        return warmup + int(min(check, self._last_draw))

    def _stopped(self) -> bool:
        return self._interrupted() or time.monotonic() > self._deadline

    def _now(self, status: Status) -> Progress:
        seconds = self._progress.seconds + time.monotonic() - self._controls.began
        asked = {name: getattr(self._progress, name) for name in ("target", "until_converged", "device")}
        return replace(self._writer.progress, status=status, seconds=seconds, **asked)
