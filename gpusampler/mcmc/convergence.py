"""The convergence rule, and when it is tested."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpusampler.core.protocols import Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.mcmc.quantities import Stored, entry_count, entry_figures, entry_name

MAX_R_HAT = 1.01  # this and the next are the advice of Vehtari et al. (2021)
MIN_ESS = 400
MAX_DISAGREEMENT = 0.02  # in mean log density: two chains' densities differ by 2% at a typical point

_CHECK_GROWTH = 1.08  # so a run overshoots by at most 8%, with nine checks each time that its draws double
_FEWEST_DRAWS = 32  # a chain; each half of a shorter one is too short to show its autocorrelation
_WATCHED = 12  # entries in the first round of a check: cheap, and likely to hold one that fails again
_MANY_CHAINS = 32  # eight superchains, enough to estimate the variance between them
_SUPERCHAIN = 4  # divides the usual numbers of chains
_UNSEEN = 0.95  # the shortfall that an entry is assumed to have until it is measured


def superchain_size(settings: Settings) -> int:
    """How many consecutive chains share a start. Nested R-hat, used if it is above 1, relies on that."""
    divides = settings.chains % _SUPERCHAIN == settings.chains_per_launch % _SUPERCHAIN == 0
    return _SUPERCHAIN if settings.chains >= _MANY_CHAINS and divides else 1


def next_check(draws: int, chains: int) -> int:
    """The first check after `draws`. Checks fall at fixed counts, so a resumed run stops at the same draw."""
    return next_in_series(draws, max(_FEWEST_DRAWS, math.ceil(MIN_ESS / chains)), _CHECK_GROWTH)


def next_in_series(draws: int, check: int, growth: float) -> int:
    while check <= draws:
        check = math.ceil(check * growth)
    return check


@dataclass(frozen=True)
class Verdict:
    """The worst figures met. They cover every judged quantity if `converged`. NaN means undefined."""

    converged: bool = False
    r_hat: float = math.nan
    ess: float = math.nan
    worst: str = ""


def shortfall(figures: np.ndarray) -> np.ndarray:
    """How far each entry is from the rule, which it meets at 1 or less."""
    ratio = np.maximum((figures["r_hat"] - 1) / (MAX_R_HAT - 1), MIN_ESS / figures["ess_bulk"])
    return np.where(figures["varies"], np.nan_to_num(ratio, nan=np.inf), 0)


def disagreement(variable: Stored, draws: int) -> float:
    """The widest gap between two chains' means."""
    means = np.array(
        [variable[chain, :draws].mean(axis=0, dtype=float) for chain in range(variable.shape[0])]
    )
    return float(np.ptp(means, axis=0).max())


class ConvergenceCheck:
    """Applies the rule, to the entries that were worst last time first, so that a failing check is cheap."""

    def __init__(
        self,
        variables: Mapping[str, Variable],
        coords: Mapping[str, np.ndarray],
        superchain: int,
        threads: int,
    ) -> None:
        self._variables, self._coords = variables, coords
        self._superchain, self._threads = superchain, threads
        self._shortfalls: dict[str, np.ndarray] = {}

    def check(
        self,
        stored: Mapping[str, Stored],
        draws: int,
        *,
        depth: Literal["glance", "decide", "all"] = "decide",
        sweeping: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> Verdict:
        """Judge the first `draws` draws.

        "glance" measures only the worst entries, for display; "decide" goes on until one fails; "all"
        measures every entry. `sweeping` is entered around the costly part, which follows the glance.
        """
        rounds = self._rounds(stored)
        measured: list[tuple[str, np.ndarray, np.ndarray]] = []

        def passes(chosen: dict[str, np.ndarray]) -> bool:
            for name, entries in chosen.items():
                figures = entry_figures(stored[name], entries, draws, self._superchain, self._threads)
                self._shortfalls[name][entries] = shortfall(figures)
                if figures["varies"].any():
                    measured.append((name, entries[figures["varies"]], figures[figures["varies"]]))
            return all((self._shortfalls[name][entries] <= 1).all() for name, entries in chosen.items())

        apart = [
            name
            for name in self._named(Role.AGREED)
            if not disagreement(stored[name], draws) <= MAX_DISAGREEMENT
        ]
        converged = passes(next(rounds, {})) and depth != "glance" and not apart
        if converged or depth == "all":
            with sweeping():
                results = map(passes, rounds)
                converged &= all(list(results) if depth == "all" else results)
        if not measured:  # chains that never move have shown nothing
            return Verdict()
        name, entries, figures = max(measured, key=lambda part: shortfall(part[2]).max())
        entry = entries[shortfall(figures).argmax()]
        worst = entry_name(name, self._variables[name].dims, stored[name].shape[2:], self._coords, entry)
        every = np.concatenate([figures for _, _, figures in measured])
        r_hat, ess = float(every["r_hat"].max()), float(every["ess_bulk"].min())
        return Verdict(converged, r_hat, ess, f"chains disagree in {apart[0]}" if apart else worst)

    def _named(self, role: Role) -> list[str]:
        return [name for name, variable in self._variables.items() if variable.role is role]

    def _rounds(self, stored: Mapping[str, Stored]) -> Iterator[dict[str, np.ndarray]]:
        """Every judged entry once, worst first, in rounds of growing size."""
        names = self._named(Role.JUDGED)
        for name in names:
            count = entry_count(stored[name])
            if name not in self._shortfalls or len(self._shortfalls[name]) != count:
                # The slight spread makes the first round take a few scattered entries of every variable:
                # multiples of the golden ratio fall evenly over the unit interval.
                self._shortfalls[name] = _UNSEEN - 1e-3 * (np.arange(count) * 0.618034 % 1)
        if not names:
            return
        offsets = np.cumsum([0] + [len(self._shortfalls[name]) for name in names])
        order = np.argsort(-np.concatenate([self._shortfalls[name] for name in names]), kind="stable")
        start, size = 0, _WATCHED
        while start < len(order):
            chosen = np.sort(order[start : start + size])
            parts = np.split(chosen, np.searchsorted(chosen, offsets[1:-1]))
            yield {
                name: part - at for name, part, at in zip(names, parts, offsets, strict=False) if len(part)
            }
            start, size = start + size, 3 * size
