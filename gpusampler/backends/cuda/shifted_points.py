"""Chains of the shifted Gaussian likelihood as a GPU holds them: rows of float32."""

from typing import NamedTuple

import numpy as np

from gpusampler.backends.cuda.device import DeviceArray
from gpusampler.backends.shifted_chains import Parameters

SCALARS = 4  # as in shifted_mixture.cuh


class Mixtures(NamedTuple):
    """In the order in which kernels take them."""

    rows: DeviceArray
    sets: int
    dimensions: int
    slots: int


class Point(NamedTuple):
    mixtures: Mixtures
    curves: DeviceArray  # (chains, coefficients and then log spreads)
    warps: DeviceArray  # (chains, groups, a warp's coefficients)


def pack(given: Parameters) -> np.ndarray:
    """The mixtures' rows."""
    parts = (
        given.sigma,
        given.alpha,
        given.gamma,
        given.log_rest,
        given.log_top,
        given.log_weights,
        given.location,
    )
    return as_rows(*parts)


def as_rows(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)


def unpack(layout: Mixtures, mixtures: np.ndarray, curves: np.ndarray, shape: tuple[int, int]) -> Parameters:
    """From downloaded rows. `shape` is that of one chain's coefficients."""
    (_, sets, dimensions, slots), chains, count = layout, len(mixtures), shape[0] * shape[1]
    sigma, alpha, gamma, log_rest = mixtures[:, :SCALARS].T.astype(float, order="C")
    locations_at = SCALARS + (1 + sets) * slots
    return Parameters(
        log_weights=mixtures[:, SCALARS + slots : locations_at].astype(float).reshape(chains, sets, slots),
        log_top=mixtures[:, SCALARS : SCALARS + slots].astype(float),
        log_rest=log_rest,
        alpha=alpha,
        gamma=gamma,
        location=mixtures[:, locations_at:].astype(float).reshape(chains, slots, dimensions),
        curve=curves[:, :count].astype(float).reshape(chains, *shape),
        sigma=sigma,
        log_spread=curves[:, count:].astype(float),
    )
