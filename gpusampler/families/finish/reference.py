"""The reference fit that ships with the package. `experiments/build_reference.py` makes it."""

from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np

from gpusampler.core.protocols import Arrays
from gpusampler.data.checkpoints import MARATHON_KM

SEXES = ("M", "F", "X")
AGES = np.arange(5.0, 101.0)  # all that the reader keeps
KNOWN_KM = (10.0, MARATHON_KM)  # a little wider than the reference's races; the curves stay level beyond
UNKNOWN_KM = 16.0  # a race of no known distance is most often 5 km to a half marathon, or a trail
_PREFIX = "reference_"


@dataclass(frozen=True)
class ReferenceCurves:
    """The prior of `fair`'s curves. A fit keeps a copy among its inputs. Tables are (functions, channels)."""

    basis: np.ndarray  # (SEXES, AGES, functions)
    mean: np.ndarray  # the table of an open marathon
    per_halving: np.ndarray  # its change when the distance is halved
    sd: np.ndarray  # three tables: of the mean's own error, between courses, and between a course's years

    @classmethod
    def of(cls, arrays: Arrays) -> Self | None:
        if _PREFIX + "basis" not in arrays:
            return None
        return cls(*(arrays[_PREFIX + field.name] for field in fields(cls)))

    def arrays(self) -> Arrays:
        return {_PREFIX + name: values for name, values in vars(self).items()}

    def basis_at(self, sexes: np.ndarray, ages: np.ndarray) -> np.ndarray:
        index = np.searchsorted(AGES, ages).clip(max=len(AGES) - 1)
        return self.basis[[SEXES.index(sex) for sex in sexes]][:, index].astype(float)

    def mean_at(self, km: np.ndarray) -> np.ndarray:
        """A table for each distance."""
        return self.mean + halvings(km)[:, None, None] * self.per_halving

    @staticmethod
    def course_width(km: np.ndarray) -> np.ndarray:
        """A course's variance grows by as much again for each doubling beyond the known distances."""
        beyond = np.nan_to_num(np.log2(km / km.clip(*KNOWN_KM)), nan=0.5)
        return np.sqrt(1 + np.abs(beyond))


class ReferenceField(NamedTuple):
    """A large open marathon's field as fitted parameters, for grading a few runners against."""

    shares: np.ndarray  # (SEXES, AGES)
    runners: np.ndarray  # in a usual year
    median_s: np.ndarray
    front_s: np.ndarray  # the time that sets its time scale
    location: np.ndarray  # (draws, clusters, 1)
    weights: np.ndarray  # (draws, clusters)
    sigma: np.ndarray  # (draws,)


def halvings(km: np.ndarray) -> np.ndarray:
    """How many times a marathon is halved to give each distance."""
    return np.log2(MARATHON_KM / np.nan_to_num(km, nan=UNKNOWN_KM).clip(*KNOWN_KM))


@cache
def shipped() -> tuple[ReferenceCurves, ReferenceField]:
    with (files(__package__) / "reference.npz").open("rb") as stream, np.load(stream) as archive:
        arrays = dict(archive)
    curves = ReferenceCurves.of(arrays)
    assert curves is not None
    return curves, ReferenceField(*(arrays[name] for name in ReferenceField._fields))
