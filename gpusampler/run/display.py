"""A run's progress on standard error: one live line in a terminal, plain lines in a log."""

import math
import sys
import time
from typing import Any

from gpusampler.core.errors import note
from gpusampler.mcmc.convergence import MAX_R_HAT, MIN_ESS, Verdict
from gpusampler.run.supervision import Observer, seeks_stability
from gpusampler.trace.records import Header, Progress

_ENDINGS = {
    "converged": "Converged",
    "stable": "Stable, with the judged answers within their tolerances",
    "finished": "Not converged",
    "interrupted": "Interrupted and saved, not converged",
    "out of budget": "Out of budget and saved, not converged",
}


def account_lines(reading: dict[str, Any]) -> list[str]:
    """The reader's notes, and the rows that it used and skipped."""
    lines = list(reading.get("notes", ()))
    if "used" in reading:
        skipped = ", ".join(f"{reason} {count:,}" for reason, count in reading.get("skipped", {}).items())
        lines.append(
            f"Using {reading['used']:,} of {reading['rows']:,} rows" + f"; skipped: {skipped}" * bool(skipped)
        )
    return lines


def describe(header: Header, progress: Progress, verdict: Verdict | None) -> str:
    if progress.draws == 0:
        text = f"warm-up {max(progress.iterations - 1, 0)}/{header.warmup}"
    else:
        goal = f"/{progress.target}" if progress.target not in (None, progress.draws) else ""
        text = f"{progress.draws}{goal} draws in each of {header.settings.chains} chains"
    if verdict and not math.isnan(verdict.ess):
        text += f", R-hat {verdict.r_hat:.3f}, ESS {verdict.ess:.0f}"
        text += "" if verdict.converged or progress.status == "stable" else f" (worst: {verdict.worst})"
    return f"{text}, {progress.seconds:.1f} s"


class Display(Observer):
    def __init__(self) -> None:
        self._spinner: Any = None
        self._next_line = time.monotonic()

    def remark(self, line: str) -> None:
        note(line)

    def begin(self, header: Header, progress: Progress, device_note: str) -> None:
        lines = [] if progress.iterations else account_lines(header.reading)
        rule = "stable, or " * seeks_stability(header.settings, progress)
        rule += f"R-hat <= {MAX_R_HAT} and ESS >= {MIN_ESS}"
        goal = f"to {progress.target} draws" if progress.target else f"until {rule}"
        verb = "Resuming" if progress.iterations else "Fitting"
        for line in [*lines, device_note, f"{verb} {header.settings.model} {goal}"]:
            note(line)
        if sys.stderr.isatty():
            from rich.console import Console

            self._spinner = Console(stderr=True).status("starting (the first run compiles kernels)")
            self._spinner.start()

    def update(self, header: Header, progress: Progress, verdict: Verdict | None) -> None:
        text = describe(header, progress, verdict)
        if progress.status != "running":
            self.close()
            note(f"{_ENDINGS[progress.status]}: {text}")
        elif self._spinner:
            from rich.text import Text

            self._spinner.update(Text(text))
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + min(max(2, progress.seconds / 5), 60)
            note(text)

    def close(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None
