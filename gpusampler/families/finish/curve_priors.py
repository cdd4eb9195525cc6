"""The tree of curves that each model gives a set of results."""

import math
from typing import NamedTuple

import numpy as np

from gpusampler.core.protocols import Arrays
from gpusampler.families.finish.ages import AgeGrid
from gpusampler.families.finish.curve_tree import FIXED, ROOT, UNSEEN, CurveTree, Tier
from gpusampler.families.finish.curves import curve_basis
from gpusampler.families.finish.forms import Form
from gpusampler.families.finish.pooled_curves import pooled_curves
from gpusampler.families.finish.reference import ReferenceCurves
from gpusampler.families.finish.warps import Warp

# The fewest runners of a node, and the entries in which it then departs. With fewer runners the other entries
# would keep their prior, and are too small to matter.
COURSE_RANKS = {0: 10, 100: 60, 5000: 1_000_000}
RACE_RANKS = {0: 10, 100: 20, 5000: 50}
RACE_SHARE = 0.02  # of the curves' variance; about what the years of the reference's courses show
TIER_SPREAD_PRIOR = 0.5  # courses and years may differ twice or half as much as expected, and seldom more


class _Tables(NamedTuple):
    """What a tree is made from. Tables are (functions, channels)."""

    basis: np.ndarray
    mean: np.ndarray  # a table for each course
    sd: np.ndarray  # a table each for the root, a course and a race
    course_width: np.ndarray  # multiplies each course's sd
    local_spread: np.ndarray  # of each function, or each entry, at the root
    local_priors: dict[str, float]  # the learned spreads at the root


def curve_tree(form: Form, warp: Warp, ages: AgeGrid, inputs: Arrays) -> CurveTree:
    stretched, courses = form.curves == "stretch", len(inputs["course_names"])
    if stretched and not has_race_curves(inputs):
        return _course_tree(form, warp, ages, inputs)
    reference = ReferenceCurves.of(inputs)
    tables = _from_reference(reference, ages, inputs) if reference else _vague(form, warp, ages, inputs)
    channels, races = warp.principal_channels, len(inputs["race_names"])
    functions = tables.basis.shape[2]
    importance = np.outer(_variances(tables.basis, ages, inputs), warp.principal_information)
    spread = np.broadcast_to(tables.local_spread.T, (len(channels), functions)).T.ravel()

    def tier(
        nodes: np.ndarray, sd: np.ndarray, rank: int, spread: np.ndarray | int, width: np.ndarray
    ) -> Tier:
        rank = min(rank, math.ceil(np.count_nonzero(sd) / len(channels)) * len(channels))
        # Rounded, so that the order is the same on every processor.
        entries = np.sort(
            np.argsort(-(importance * sd**2).astype(np.float32), axis=None, kind="stable")[:rank]
        )
        return Tier(
            nodes, entries, np.outer(width, sd.flat[entries]), np.broadcast_to(spread, sd.size)[entries]
        )

    tiers = [tier(np.array([ROOT]), tables.sd[0], functions * len(channels), spread, np.ones(1))]
    local_names, local_prior = tuple(tables.local_priors), tuple(tables.local_priors.values())
    if not stretched or "outcome_scale" in inputs:
        return CurveTree(
            basis=tables.basis,
            channels=channels,
            tiers=tiers,
            parent=np.array([ROOT]),
            course_node=np.zeros(2, int),
            race_node=np.zeros(races + 1, int),
            mean=np.zeros((2, functions * len(channels))),
            unseen_nodes=np.array([ROOT]),
            spread_names=local_names,
            spread_prior=local_prior,
        )
    course_node, race_node, course = (
        1 + np.arange(courses),
        1 + courses + np.arange(races),
        inputs["race_course"],
    )
    race_sizes = np.bincount(inputs["race"], minlength=races)
    for depth, (nodes, sizes, ranks, width) in enumerate(
        [
            (course_node, np.bincount(course, race_sizes), COURSE_RANKS, tables.course_width),
            (race_node, race_sizes, RACE_RANKS, np.ones(races)),
        ]
    ):
        step = np.searchsorted(list(ranks), sizes, side="right") - 1
        for index, rank in enumerate(ranks.values()):
            if (own := step == index).any():
                learned = len(local_names) + depth
                tiers.append(tier(nodes[own], tables.sd[1 + depth], rank, learned, width[own]))
    means = tables.mean.reshape(courses, -1)
    return CurveTree(
        basis=tables.basis,
        channels=channels,
        tiers=tiers,
        parent=np.concatenate([np.full(1 + courses, ROOT), course_node[course]]),
        course_node=np.append(course_node, UNSEEN),
        race_node=np.append(race_node, UNSEEN),
        mean=np.vstack([means.mean(axis=0), means, means[course], means.mean(axis=0)]),
        unseen_nodes=course_node,
        spread_names=(*local_names, "courses", "races"),
        spread_prior=(*local_prior, TIER_SPREAD_PRIOR, TIER_SPREAD_PRIOR),
    )


def has_race_curves(inputs: Arrays) -> bool:
    """A trace of release 0.1.0 records no distances. Its model has curves by course, of fixed smoothness."""
    return "course_km" in inputs


def has_pooled_curves(inputs: Arrays) -> bool:
    """True where the user chose the outcome, the covariate or the groups, except in release 0.1.0."""
    return "signal" in inputs


def _from_reference(reference: ReferenceCurves, ages: AgeGrid, inputs: Arrays) -> _Tables:
    basis = reference.basis_at(inputs["sex_names"], ages.points)
    used, km = basis.any(axis=(0, 1)), inputs["course_km"]
    mean, sd = reference.mean_at(km)[:, used], reference.sd[:, used].astype(float)
    return _Tables(basis[..., used], mean, sd, reference.course_width(km), np.full(used.sum(), FIXED), {})


def _vague(form: Form, warp: Warp, ages: AgeGrid, inputs: Arrays) -> _Tables:
    """Gaussian processes about zero, or over axes of the user's choice the pooled terms."""
    courses, channels = len(inputs["course_names"]), len(warp.channels)
    share = form.priors.course_share if form.curves == "stretch" else 0.0
    shares = np.sqrt([1 - share, share, RACE_SHARE])[:, None, None]
    if has_pooled_curves(inputs):
        basis, root, spread, names, by_race = pooled_curves(form, channels, ages, inputs)
        sd = np.concatenate([root[None], shares[1:] * root * by_race[:, None]])
    else:
        basis, names = curve_basis(form, len(inputs["sex_names"]), ages.years), {}
        sd, spread = shares * np.ones((basis.shape[2], channels)), np.full(basis.shape[2], FIXED)
    return _Tables(basis, np.zeros((courses, *sd.shape[1:])), sd, np.ones(courses), spread, names)


def _variances(basis: np.ndarray, ages: AgeGrid, inputs: Arrays) -> np.ndarray:
    """Of each function, over the runners."""
    shares = np.outer(np.bincount(inputs["sex"], minlength=len(basis)), ages.frequency).ravel()
    rows = basis.reshape(len(shares), basis.shape[2])
    return shares @ (rows - shares @ rows / shares.sum()) ** 2 / shares.sum()


def _course_tree(form: Form, warp: Warp, ages: AgeGrid, inputs: Arrays) -> CurveTree:
    """`fair` without race curves: every course departs in every entry, by a fixed amount."""
    basis, courses = curve_basis(form, len(inputs["sex_names"]), ages.years), len(inputs["course_names"])
    entries, share = np.arange(basis.shape[2] * len(warp.channels)), form.priors.course_share * (courses > 1)
    course_node = np.arange(courses) + (courses > 1)
    tiers = [
        Tier(nodes, entries, np.full((len(nodes), len(entries)), variance**0.5), np.full(len(entries), FIXED))
        for nodes, variance in ((np.array([ROOT]), 1 - share), (course_node, share))
        if variance
    ]
    return CurveTree(
        basis=basis,
        channels=warp.channels,
        tiers=tiers,
        parent=np.full(course_node[-1] + 1, ROOT),
        course_node=np.append(course_node, UNSEEN),
        race_node=np.append(course_node[inputs["race_course"]], UNSEEN),
        mean=np.zeros((course_node[-1] + 2, len(entries))),
        unseen_nodes=np.array([ROOT]),
    )
