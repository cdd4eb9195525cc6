"""Scattered starting points."""

import numpy as np

from gpusampler.models.weights import even_weights
from gpusampler.sampling.finish.state import State, Target

# Ranges of the number of clusters, per runners^0.11, and of σ. Under an HDP a cluster is shed far more easily
# than gained, since every set must take it up at once, so those chains start with too many.
ATOMS = {"dp": (6, 13), "hdp": (17, 23)}
SIGMAS = {"dp": (0.12, 0.36), "hdp": (0.08, 0.18)}


def scattered_start(target: Target, chains: int, rng: np.random.Generator) -> State:
    """Chains differ in σ by a factor of up to two or three, in their curves, and in their number of clusters.

    Clusters start all along the field, since the prior would take long to propose one in a far tail.
    """
    model, field = target.model, target.field
    design, sizes = model.group_cohorts.design, np.diff(field.cell_start)
    cell_means = np.add.reduceat(field.values, field.cell_start[:-1], dtype=float) / sizes
    rows, excess = design[field.cell_warp], cell_means - np.average(cell_means, weights=sizes)
    curve = np.zeros((chains, design.shape[1], len(model.warp.channels)))
    curve[..., 0] = np.linalg.solve(
        np.eye(design.shape[1]) + (rows.T * sizes) @ rows, (rows.T * sizes) @ excess
    )
    curve += 0.2 * rng.standard_normal(curve.shape)

    kind = "hdp" if model.hierarchical else "dp"
    atoms = int(rng.integers(*ATOMS[kind]) * len(field.values) ** 0.11)
    state = State(
        even_weights(chains, model.weight_sets, atoms, 5 * atoms),
        np.zeros(0),
        curve,
        rng.uniform(*SIGMAS[kind], chains),
    )
    low, high = target.extent(target.warp(state))
    places = (np.arange(atoms) + rng.random((chains, atoms))) / atoms
    means = low[:, None] + (high - low)[:, None] * places
    level = (means - field.mean_centre) / np.sqrt(model.priors.mu_variance)
    return state._replace(location=level[..., None] * model.rotation[0])
