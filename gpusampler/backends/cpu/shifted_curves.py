"""HMC steps on the curves of the shifted Gaussian likelihood, in NumPy."""

from typing import NamedTuple

import numpy as np

from gpusampler.backends.curves import CurveMass
from gpusampler.backends.shifted_chains import Evaluated, Parameters, Structure


class Point(NamedTuple):
    """Chains as the CPU holds them."""

    parameters: Parameters
    curves: np.ndarray  # (chains, groups, channels)
    warp: np.ndarray  # (chains, groups, coefficients)

    @classmethod
    def of(cls, structure: Structure, parameters: Parameters) -> "Point":
        curves = structure.design.curves(parameters.curve)
        return cls(parameters, curves, structure.warp.coefficients(curves))


class CpuCurveFlight:
    """Momenta are whitened: those of the coefficients, and then those of the spreads."""

    def __init__(
        self, structure: Structure, start: Evaluated, mass: CurveMass, angle: np.ndarray, normals: np.ndarray
    ) -> None:
        self._structure, self._tree, self._mass = structure, structure.design.tree, mass
        self._start, self._prior = start.point.parameters, np.array(self._tree.spread_prior)
        self._kick, self._drift = np.tan(angle / 2)[:, None], np.sin(angle)[:, None]
        self._x, self._log_spread = self._start.curve.reshape(len(angle), -1), self._start.log_spread
        self._log_factor = self._log_x_over_u()
        self._u, self._momentum = self._x * np.exp(-self._log_factor), normals
        self._push = self._force(start)

    def drift(self) -> Point:
        count, start = self._x.shape[1], self._start
        self._momentum = self._momentum + self._kick * self._push
        step = self._drift * self._momentum
        self._u = self._u + self._mass.factor.colour(step[:, :count])
        self._log_spread = self._log_spread + self._mass.spread_sd * step[:, count:]
        self._log_factor = self._log_x_over_u()
        self._x = self._u * np.exp(self._log_factor)
        moved = start._replace(curve=self._x.reshape(start.curve.shape), log_spread=self._log_spread)
        return Point.of(self._structure, moved)

    def kick(self, arrived: Evaluated) -> None:
        self._push = self._force(arrived)
        self._momentum = self._momentum + self._kick * self._push

    def energy(self) -> np.ndarray:
        own = self._tree.by_coefficient(self._log_spread)
        of_coefficients = (self._x * np.exp(-own)) ** 2 / 2 + own - self._log_factor
        standard = np.hstack([self._log_spread / self._prior, self._momentum])
        return of_coefficients.sum(axis=1) + (standard**2).sum(axis=1) / 2

    def _log_x_over_u(self) -> np.ndarray:
        return self._mass.follows * self._tree.by_coefficient(self._log_spread - self._mass.typical)

    def _force(self, at: Evaluated) -> np.ndarray:
        x, tree, mass = self._x, self._tree, self._mass
        pull = self._structure.design.pull_back(self._structure.warp.pull_back(at.point.curves, at.gradient))
        restoring = x * np.exp(-2 * tree.by_coefficient(self._log_spread))
        on_spreads = tree.by_spread(mass.follows * x * pull + (1 - mass.follows) * (x * restoring - 1))
        on_coefficients = mass.factor.whiten((pull - restoring) * np.exp(self._log_factor))
        return np.hstack([on_coefficients, mass.spread_sd * (on_spreads - self._log_spread / self._prior**2)])
