"""The curves over a covariate and groups of the user's choice: a sum of terms that each learn their size.

A term is some functions of the cell times some functions of the covariate. Its coefficients share a learned
spread, so wavelets vanish where nothing changes fast, and small groups are drawn towards the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from gpusampler.core.protocols import Arrays
from gpusampler.families.finish.ages import AgeGrid
from gpusampler.families.finish.curve_tree import FIXED
from gpusampler.families.finish.curves import curve_basis
from gpusampler.families.finish.factors import FEW_LABELS, Factors
from gpusampler.families.finish.forms import Form
from gpusampler.families.finish.wavelets import smooth_curves, wavelets

ASPECTS = ("shift", "scale", "shape")  # the first channel, the second, and all the others
# Of each log spread. A shift may be all but absent, or twenty times the usual. The others are exponents.
SPREAD_PRIORS = (1.4, 0.8, 0.8)
# Each level of wavelets: its size before it is learned, against the smooth curve's; the least share that it
# is expected to have of a large signal; and the parts of the range that each learn a size of their own.
LEVELS = ((0.2, 0.05, 2), (0.07, 0.015, 4), (0.02, 0.004, 4))
COARSE_LEVELS = 2  # the scale, and a group's departure, do not change any faster
FEW_POINTS = 20  # up to here any value of the covariate may stand out, as a hot year does
POSITION_YEARS = 25  # the range of the positions in the units of ν
OWN_CURVE_ROWS, OWN_CURVES, OWN_FUNCTIONS = 100, 20, 3  # of many labels, only large ones have a curve


class Term(NamedTuple):
    name: str
    by_cell: np.ndarray  # (cells, functions)
    by_age: np.ndarray  # (points, functions)
    sd: tuple[float, ...]  # of the first few ASPECTS
    fixed: bool = False
    by_race: bool = False  # courses and races may depart in it


class PooledCurves(NamedTuple):
    """Tables are (functions, channels)."""

    basis: np.ndarray
    sd: np.ndarray
    spread: np.ndarray
    spread_priors: dict[str, float]  # by name, in the order of their indices
    by_race: np.ndarray  # (functions,)


def pooled_curves(form: Form, channels: int, ages: AgeGrid, inputs: Arrays) -> PooledCurves:
    """A paper's model keeps its own curves for the first group, and gains the terms that it lacks."""
    factors, names = Factors.of(inputs), dict[str, int]()
    bases, rows = [], list[tuple[np.ndarray, np.ndarray, bool]]()
    if form.curves != "stretch":
        bases.append(curve_basis(form, factors.shape[0], ages.years)[factors.codes[0]])
        rows += [(np.ones(1), np.array([FIXED]), False)] * bases[0].shape[2]
    aspect = np.minimum(np.arange(channels), len(ASPECTS) - 1)
    for term in _terms(form, ages, factors, inputs) if form.curves != "none" else ():
        if not (term.by_cell.size and term.by_age.size):
            continue
        basis = np.kron(term.by_cell, term.by_age).reshape(len(term.by_cell), len(term.by_age), -1)
        sd = np.array([*term.sd, 0, 0])[aspect]
        spread = [
            FIXED if term.fixed or not own else names.setdefault(f"{ASPECTS[at]}: {term.name}", len(names))
            for at, own in zip(aspect, sd, strict=True)
        ]
        bases.append(basis * sd[0])  # the conjugate draw of the shifts reads the basis alone
        rows += [(sd / sd[0], np.array(spread), term.by_race)] * basis.shape[2]
    sd, spread_of = (np.reshape([row[at] for row in rows], (-1, channels)) for at in (0, 1))
    by_race = np.array([row[2] for row in rows], bool)
    basis = np.dstack([np.zeros((factors.codes.shape[1], len(ages.points), 0)), *bases])
    priors = {name: SPREAD_PRIORS[ASPECTS.index(name.partition(":")[0])] for name in names}
    return PooledCurves(basis, sd, spread_of.astype(int), priors, by_race)


def _terms(form: Form, ages: AgeGrid, factors: Factors, inputs: Arrays) -> Iterator[Term]:
    priors, position = form.priors, ages.position
    usual, level_sd = np.sqrt([priors.theta_variance, priors.delta_variance])
    of_covariate, of_groups, _ = inputs["signal"]
    everyone, level = np.ones((factors.codes.shape[1], 1)), np.ones((len(position), 1))
    smooth = smooth_curves(position, priors.nu / POSITION_YEARS)
    is_local = inputs["axis_fields"][1] == "covariate" and len(position) > 1
    complete = form.curves == "stretch" or "outcome_scale" in inputs
    if complete or (is_local and len(position) > FEW_POINTS):
        yield Term("curve", everyone, smooth, (max(usual, of_covariate), usual, usual), by_race=True)
    if is_local:
        line = ages.points.clip(*ages.points[[1, -2]]) if len(position) > 10 else ages.points  # no strays
        line = ((line - line.mean()) / line.std())[:, None]
        yield Term("line", everyone, line, (max(usual, of_covariate),), fixed=True)
        # A paper's own curve is stiffer than `smooth`, so its details must span more.
        spanned = smooth if complete else smooth[:, :0]
        yield from _details("", everyone, position, spanned, (usual, of_covariate))
    for column, codes in list(zip(factors.columns, factors.codes, strict=True))[not complete :]:
        labels, shift = codes.max() + 1, max(level_sd, of_groups)
        curve_sd = np.sqrt(priors.omega_ratio) * np.array([max(usual, of_groups), usual, usual])
        if labels > FEW_LABELS:
            own, sizes = np.eye(labels)[codes], np.bincount(codes[inputs["sex"]], minlength=labels)
            large = np.argsort(-sizes, kind="stable")[: min(OWN_CURVES, (sizes >= OWN_CURVE_ROWS).sum())]
            yield Term(column, own, level, (shift, level_sd))
            yield Term(f"curve by {column}", own[:, large], smooth[:, :OWN_FUNCTIONS], (curve_sd[0],))
        elif labels > 1:
            contrasts = helmert(labels).T[codes]
            yield Term(column, contrasts, level, (shift, level_sd, level_sd), by_race=True)
            yield Term(f"curve by {column}", contrasts, smooth, tuple(curve_sd), by_race=True)
            if is_local:
                yield from _details(
                    f" by {column}", contrasts, position, smooth, (usual / 2, of_covariate / 2)
                )


def _details(
    whose: str, by_cell: np.ndarray, position: np.ndarray, smooth: np.ndarray, sizes: tuple[float, float]
) -> Iterator[Term]:
    """What the smooth curve cannot follow. `sizes` are its usual one, and the pilot's."""
    usual, signal = sizes
    if len(position) <= FEW_POINTS:
        known = np.column_stack([np.ones(len(position)), smooth])
        rest = np.eye(len(position)) - known @ np.linalg.pinv(known)
        if len(position) > known.shape[1]:
            yield Term(f"each value{whose}", by_cell, rest, (max(usual, signal) / 2, usual / 4))
        return
    for level, (size, share, parts) in enumerate(LEVELS[: COARSE_LEVELS if whose else None], 1):
        functions = wavelets(position, level)
        sd = (max(size * usual, share * signal), size * usual * (level <= COARSE_LEVELS and not whose))
        for part, own in enumerate(np.array_split(functions, 1 if whose else parts, axis=1), 1):
            yield Term(f"detail {level}{whose or f', part {part}'}", by_cell, own, sd)
