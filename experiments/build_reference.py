"""Rebuilds the reference fit that ships with the package.

    python experiments/build_reference.py DATA CACHE

Each course is fitted by itself under a vague prior, and each race is reduced to a Gaussian likelihood of its
curves. Those are then pooled: an open marathon's curves, their change with distance, and the variation
between courses and between years, whose sizes maximise the marginal likelihood. CACHE keeps the first step.
"""

import argparse
import pickle
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from threadpoolctl import threadpool_limits

from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.core.settings import Settings
from gpusampler.families.finish import reference
from gpusampler.families.finish.ages import typical_frequency
from gpusampler.families.finish.curves import curve_basis
from gpusampler.families.finish.family import FinishFit
from gpusampler.families.finish.forms import FORMS
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.moves.state import State
from gpusampler.families.finish.reference import AGES, ReferenceCurves, ReferenceField, halvings
from gpusampler.families.finish.time_scale import FRONT, TYPICAL_HOURS

# Each course's files and distance. Left out are Boston 2013 and New York 2014, whose fields are partial, and
# Berlin 2014, which has no ages.
COURSES = {
    "berlin": (["races/berlin-201[01].*"], 42.195),
    "boston": (["races/boston-2009.*", "races/boston-201[0124578].*", "races/boston-2023.*"], 42.195),
    "honolulu": (["races/honolulu-*"], 42.195),
    "london": (["races/london-*"], 42.195),
    "nyc": (["races/nyc-200*", "races/nyc-201[01].*", "races/nyc-2021.*"], 42.195),
    "cherry-blossom": (["shorter/cherry-blossom-*"], 16.09344),
    "wroclaw": (["shorter/wroclaw-*"], 21.0975),
}
FIELD = "nyc"  # the largest open race with exact ages
# Some courses are given more room to depart, so that they move the mean less. Boston's runners qualify by age
# and sex, which steepens its curves. Honolulu and London give only bands, which blur them.
WIDTHS = {"boston": 4.0, "honolulu": 2.0, "london": 2.0}
DISTANCE_SD = 0.25  # of the change with a halving, against a course's departure: only two courses show it
OWN_X = 4  # functions by which sex X departs from the middle of men and women
CHAINS, DRAWS, ROUNDS = 2, 50, 10
# Too few courses are known to give each entry its own variance. These start the bins that share a factor.
FUNCTION_BINS, CHANNEL_BINS = [0, 2, 4, 8, 14], [0, 1, 2, 4]


class Gaussian(NamedTuple):
    """The log-likelihood of a flat table w is pull · w - wᵀ information w / 2."""

    information: np.ndarray
    pull: np.ndarray


class Course(NamedTuple):
    km: float
    races: list[Gaussian]
    field: ReferenceField


def vague_prior() -> ReferenceCurves:
    """`fair`'s Gaussian processes around a plain curve of ageing, which carries on where nobody ran.

    The functions are turned so that they are uncorrelated over a typical field, the largest first.
    """
    form = FORMS["fair"]
    both = curve_basis(form, 2, AGES)
    rows, shares = both.reshape(2 * len(AGES), -1), np.outer([0.6, 0.4], typical_frequency(AGES)).ravel()
    centred = rows - shares @ rows
    both = both @ np.linalg.eigh(centred.T @ (centred * shares[:, None]))[1][:, ::-1]
    ageing = TYPICAL_HOURS * (2e-4 * np.maximum(AGES - 35, 0) ** 2 + 1.1e-3 * np.maximum(26 - AGES, 0) ** 2)
    shared = np.dstack([np.concatenate([both, both.mean(axis=0)[None]]), np.tile(ageing, (3, 1))])
    of_x = curve_basis(replace(form, curves="by sex"), 1, AGES)[0, :, :OWN_X] / 2
    basis = np.dstack([shared, np.stack([0 * of_x, 0 * of_x, of_x])])
    mean, sd = np.zeros((basis.shape[2], 10)), np.ones((3, basis.shape[2], 10))
    mean[-OWN_X - 1, 0], sd[:, -OWN_X - 1] = 1, 0
    return ReferenceCurves(basis, mean, 0 * mean, sd * np.array([0.8, 0.4, 0.15])[:, None, None])


def files_of(data: Path, course: str) -> list[Path]:
    return [file for pattern in COURSES[course][0] for file in sorted(data.glob(pattern))]


def summarise(data: Path, course: str, prior: ReferenceCurves) -> Course:
    km = COURSES[course][1]
    settings = Settings(options={"distance": km, "reference": False})
    inputs = prepare(files_of(data, course), settings, {}).inputs
    # The few runners of sex X would show nothing, so that sex keeps its prior.
    inputs |= {"held_out": inputs["sex"] > 1, "sex_names": inputs["sex_names"][:2]} | prior.arrays()
    inputs["sex"] = inputs["sex"].clip(max=1)
    fit = FinishFit(inputs, settings)
    model, sampler = fit.model, fit.sampler(CpuBackend())
    tree, design, nodes = model.tree, model.group_cohorts.design, model.tree.race_node[:-1]
    arrays, states, tables, gradients = sampler.start(Iteration(0, range(CHAINS), 0, fit.warmup)), [], [], []
    for number in range(1, fit.warmup + DRAWS + 1):
        arrays = sampler.step(arrays, Iteration(0, range(CHAINS), number, fit.warmup))
        if number > fit.warmup:
            states.append(state := State.of(arrays))
            likelihood = sampler.exact.evaluate(state).likelihood
            gradients.append(model.warp.pull_back(sampler.exact.curves(state), likelihood.gradient))
            tables.append(tree.loadings(nodes) @ state.curve.reshape(CHAINS, -1).T)
    table = np.mean(tables, axis=(0, 2)).reshape(len(nodes), -1) + tree.mean[nodes]
    gradient = np.mean(gradients, axis=(0, 1)) @ tree.channels.T
    values, vectors = np.linalg.eigh(tree.channels @ arrays["curvature"][0] @ tree.channels.T)
    curvature, races = (vectors * values.clip(0)[:, None]) @ vectors.mT, []
    for node, at in zip(nodes, table, strict=True):
        own = design.node == node
        rows = design.rows[own]
        information = np.einsum("gf,gh,gab->fahb", rows, rows, curvature[own], optimize=True).reshape(
            at.size, -1
        )
        races.append(Gaussian(information, (rows.T @ gradient[own]).ravel() + information @ at))
    return Course(km, races, field_of(model, states))


def field_of(model, states: list[State]) -> ReferenceField:
    """The course's years as one mixture, and its ages as a smooth curve for each sex."""
    width = max(state.location.shape[1] for state in states)

    def stacked(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in arrays])

    weights = stacked([np.average(np.exp(s.weights.log_weights), 1, model.set_sizes) for s in states])
    location = stacked([(state.location @ model.rotation.T)[..., 0] for state in states])
    inputs = model.inputs
    counts = [
        np.bincount(inputs["age_low"][inputs["sex"] == sex].astype(int), minlength=101) for sex in (0, 1)
    ]
    shares = np.array(counts)[:, AGES.astype(int)] @ np.exp(-0.5 * ((AGES[:, None] - AGES) / 2) ** 2)
    shares = np.vstack([shares, 0.001 * shares.sum(axis=0)])
    runners, times = len(inputs["sex"]) // model.races, np.quantile(inputs["finish_s"], [0.5, FRONT])
    sigma = np.concatenate([state.sigma for state in states])
    return ReferenceField(
        shares / shares.sum(), np.round(runners, -3), *times, location[..., None], weights, sigma
    )


class Node:
    """A departure sd · x, with x standard normal, under the sum of some likelihoods."""

    def __init__(self, below: list[Gaussian], sd: np.ndarray) -> None:
        information, pull = (sum(parts) for parts in zip(*below, strict=True))
        across = sd[:, None] * information
        self.sd, self.covariance = sd, np.linalg.inv(np.eye(len(sd)) + across * sd)
        self.slope, self.intercept = self.covariance @ across, self.covariance @ (sd * pull)
        self.above = Gaussian(information - across.T @ self.slope, pull - across.T @ self.intercept)

    def posterior(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, ...]:
        """From the parent's table: x's squared mean and its lost variance, then this node's table."""
        x, kept = self.intercept - self.slope @ mean, np.eye(len(mean)) - self.sd[:, None] * self.slope
        variance = self.covariance.diagonal() + ((self.slope @ covariance) * self.slope).sum(axis=1)
        own = kept @ covariance @ kept.T + self.sd[:, None] * self.covariance * self.sd
        return np.array([x**2, 1 - variance]), mean + self.sd * x, own


def pooled(courses: dict[str, Course], prior: ReferenceCurves) -> ReferenceCurves:
    known = prior.basis[:2].any(axis=(0, 1))
    sd, start = prior.sd[:, known].copy(), prior.mean[known].ravel()
    identity, zeros = np.eye(len(start)), np.zeros(len(start))
    for turn in range(ROUNDS):
        of_races = {
            name: [Node([race], sd[2].ravel()) for race in course.races] for name, course in courses.items()
        }
        of_courses = {
            name: Node([node.above for node in nodes], sd[1].ravel() * WIDTHS.get(name, 1))
            for name, nodes in of_races.items()
        }
        # The top holds the marathon's table, and then its change with each halving.
        maps = {
            name: np.hstack([identity, halvings(np.array(x.km)) * identity]) for name, x in courses.items()
        }
        below = [
            Gaussian(maps[name].T @ node.above.information @ maps[name], maps[name].T @ node.above.pull)
            for name, node in of_courses.items()
        ]
        top = Node(below, np.append(sd[0], DISTANCE_SD * sd[1]))
        _, mean, covariance = top.posterior(np.append(start, zeros), block_diag(0 * identity, 0 * identity))
        evidence = np.zeros((2, 2, len(start)))
        for name, node in of_courses.items():
            own, *table = node.posterior(maps[name] @ mean, maps[name] @ covariance @ maps[name].T)
            evidence[0] += own
            evidence[1] += sum(race.posterior(*table)[0] for race in of_races[name])
        # MacKay's update, by bins of functions and of channels in turn.
        axis, bins = (2, FUNCTION_BINS) if turn % 2 else (3, CHANNEL_BINS)
        sums = evidence.reshape(2, 2, *sd.shape[1:]).sum(axis=5 - axis, keepdims=True)
        squares, freedom = (np.add.reduceat(sums, bins, axis) + 1).swapaxes(0, 1)
        sd[1:] *= np.repeat(np.sqrt(squares / freedom), np.diff(bins, append=sd.shape[axis - 1]), axis - 1)
    sd[0] = np.sqrt(covariance.diagonal()[: len(start)].clip(0)).reshape(sd[0].shape)
    found = ReferenceCurves(*(values.astype(np.float32) for values in vars(prior).values()))
    found.mean[known], found.per_halving[known] = mean.reshape(2, *sd.shape[1:])
    found.sd[:, known] = sd
    return found


def summaries(data: Path, cache: Path) -> dict[str, Course]:
    cache.mkdir(parents=True, exist_ok=True)
    for course in COURSES:
        if not (path := cache / f"{course}.pickle").exists():
            print(f"Fitting {course}", flush=True)
            path.write_bytes(pickle.dumps(tuple(plain(summarise(data, course, vague_prior())))))
    loaded = {course: pickle.loads((cache / f"{course}.pickle").read_bytes()) for course in COURSES}
    return {
        name: Course(km, [Gaussian(*x) for x in races], field) for name, (km, races, field) in loaded.items()
    }


def plain(course: Course) -> Course:
    """Without this script's own classes, so that another script can load it."""
    return course._replace(races=list(map(tuple, course.races)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    options = parser.parse_args()
    courses = summaries(options.data, options.cache)
    target = Path(reference.__file__).with_suffix(".npz")
    field = {name: np.asarray(values, np.float32) for name, values in courses[FIELD].field._asdict().items()}
    np.savez_compressed(target, **pooled(courses, vague_prior()).arrays(), **field)
    print(f"Wrote {target}, {target.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
