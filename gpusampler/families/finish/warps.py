"""How a group's curves map its times onto the shared mixture.

A group has one value for each of a warp's channels. `coefficients` turns these into the piecewise quadratic
that `backends.shifted` describes, and `pull_back` turns a gradient the other way.
"""

import math
from typing import Protocol

import numpy as np
from scipy.linalg import block_diag

from gpusampler.backends.cpu.piecewise import unwarp_rows, warp_rows
from gpusampler.backends.shifted import WARP_TERMS
from gpusampler.families.finish.curves import eigenbasis, squared_exponential
from gpusampler.families.finish.forms import Priors

# In hours about the group's typical time: 0.52 to 1.9 times it, and closest where most runners finish.
STRETCH_KNOTS = np.array([-2.8, -1.9, -1.2, -0.65, -0.2, 0.25, 0.75, 1.5, 2.8])
BEND_LENGTH = 0.6  # in knots
WAVE_DECAY = 3.0  # in variance: smoother along the knots than a random walk, which overfits growth data
FIELD_SD = 0.75  # hours: the usual spread of a group's times


class Warp(Protocol):
    knots: np.ndarray
    by_slope: np.ndarray  # from the slopes at the knots to the coefficients after the shift
    channels: np.ndarray  # mixes independent curves into the channels
    principal_channels: np.ndarray  # the same prior, turned so that the first few carry the most
    principal_information: np.ndarray  # about what one runner tells of each of those

    def coefficients(self, curves: np.ndarray) -> np.ndarray: ...

    def pull_back(self, curves: np.ndarray, gradient: np.ndarray) -> np.ndarray: ...


class Shift:
    """y = x - θ."""

    knots, by_slope = np.zeros(0), np.zeros((0, WARP_TERMS - 1))
    channels = principal_channels = np.ones((1, 1))
    principal_information = np.ones(1)

    def coefficients(self, curves: np.ndarray) -> np.ndarray:
        coefficients = np.zeros((*curves.shape[:-1], WARP_TERMS))
        coefficients[..., 0], coefficients[..., 2] = curves[..., 0], 1
        return coefficients

    def pull_back(self, curves: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gradient[..., :1]


class Stretch:
    """y = ∫₀^(x - θ) slope, where the slope is exp(-s_b) at knot b, linear between knots and level outside.

    So a group differs by its own scale in every part of the field, and the map always increases.
    """

    def __init__(self, priors: Priors) -> None:
        self.knots = STRETCH_KNOTS
        unit = np.eye(len(self.knots))
        covariance = priors.scale_variance + priors.bend_variance * squared_exponential(
            np.arange(len(unit)), BEND_LENGTH
        )
        self.channels = np.eye(1 + len(unit))
        of_shifts = priors.theta_variance * (1 + priors.omega_ratio / 2) + priors.delta_variance
        self.channels[1:, 1:] = np.linalg.cholesky(covariance / of_shifts).T
        # A runner tells about 1 / sd² of the shift, and 2 of the log slope where they finish.
        near = np.gradient(self.knots) * np.exp(-0.5 * (self.knots / FIELD_SD) ** 2)
        weighted = self.channels[1:, 1:] * np.sqrt(2 * near / near.sum())
        turned = eigenbasis(weighted.T @ weighted, 0.0)
        self.principal_channels = block_diag(1, turned.T / np.sqrt(2 * near / near.sum()))
        self.principal_information = np.append(FIELD_SD**-2, (turned**2).sum(axis=0))
        gradients = np.diff(unit) / np.diff(self.knots)
        bends = np.diff(gradients, prepend=0, append=0)
        self.by_slope = np.column_stack([-bends @ np.maximum(-self.knots, 0) ** 2 / 2, unit[0], bends])

    def coefficients(self, curves: np.ndarray) -> np.ndarray:
        return np.concatenate([curves[..., :1], np.exp(-curves[..., 1:]) @ self.by_slope], axis=-1)

    def pull_back(self, curves: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        by_scale = -np.exp(-curves[..., 1:]) * (gradient[..., 1:] @ self.by_slope.T)
        return np.concatenate([gradient[..., :1], by_scale], axis=-1)


class SmoothStretch(Stretch):
    """Its principal channels are the shift, an even scale, and ever finer waves from one tail to the other.

    So a scale can change many times over and leave the shape alone, and the skew is one channel.
    """

    def __init__(self, priors: Priors) -> None:
        super().__init__(priors)
        order = np.arange(len(self.knots))
        variances = np.append(priors.scale_variance, priors.bend_variance * order[1:] ** -WAVE_DECAY)
        waves = np.cos(np.pi * np.outer(order, order + 0.5) / len(order))
        waves *= np.sqrt(variances / priors.theta_variance)[:, None]
        near = np.gradient(self.knots) * np.exp(-0.5 * (self.knots / FIELD_SD) ** 2)
        self.principal_channels = block_diag(1, waves)
        self.principal_information = np.append(FIELD_SD**-2, waves**2 @ (2 * near / near.sum()))


def warped(coefficients: np.ndarray, knots: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """y and dy/dx, for coefficients (..., terms) and x (..., values)."""
    warps, rows, shape = _as_rows(coefficients, x)
    y, slope = warp_rows(warps, knots, rows)
    return y.reshape(shape), slope.reshape(shape)


def unwarped(coefficients: np.ndarray, knots: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The inverse of `warped`."""
    warps, rows, shape = _as_rows(coefficients, y)
    return unwarp_rows(warps, knots, rows).reshape(shape)


def _as_rows(coefficients: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Both broadcast to one row a warp, and the shape that results have."""
    leading = np.broadcast_shapes(coefficients.shape[:-1], values.shape[:-1])
    warps, rows = (
        np.require(np.broadcast_to(each, (*leading, each.shape[-1])), float, ("C", "W")).reshape(
            math.prod(leading), each.shape[-1]
        )
        for each in (coefficients, values)
    )
    return warps, rows, (*leading, values.shape[-1])
