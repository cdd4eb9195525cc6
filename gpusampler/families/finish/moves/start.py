"""Scattered starting points."""

import numpy as np

from gpusampler.families.finish.moves.state import State, Target
from gpusampler.mcmc.weights import even_weights

# Per runners^0.11, which grows about as slowly as the number of clusters that a field supports.
ATOMS, ATOMS_IF_MANY_MIXTURES = (13, 18), (8, 11)
SIGNAL_SCATTER = 4.0  # coefficients of a signal of over a quarter of an hour are scattered less
SIGMAS = (0.08, 0.2)  # hours: narrow clusters, so that no feature of the field starts smoothed away


def scattered_start(target: Target, chains: int, rng: np.random.Generator) -> State:
    """Chains differ in σ by a factor of up to 2.5, in their curves, and in their clusters.

    They start with too many clusters: half all along the field, and half in its bulk. One is shed far more
    easily than gained, so a chain that started coarse could stay in a poor mode for thousands of iterations.
    """
    model, field = target.model, target.field
    curve, residuals = model.ridge_fit
    spread = np.mean(residuals**2) ** 0.5
    signal = max(1.0, *model.inputs.get("signal", (0.0,))[:2] * np.array(SIGNAL_SCATTER))
    curve = curve + 0.2 / signal * rng.standard_normal((chains, *curve.shape))

    plenty = ATOMS_IF_MANY_MIXTURES if model.many_mixtures else ATOMS
    atoms = int(rng.integers(*plenty) * len(field.values) ** 0.11)
    state = State(
        even_weights(chains, model.weight_sets, atoms, 5 * atoms),
        np.zeros(0),
        curve,
        rng.uniform(*SIGMAS, chains),
        0.2 * rng.standard_normal((chains, len(model.tree.spread_names))),
    )
    low, high = target.extent(curve)
    places = (np.arange(atoms) + rng.random((chains, atoms))) / atoms
    means = low[:, None] + (high - low)[:, None] * places
    means[:, ::2] = field.values.mean() + spread * (4 * places[:, ::2] - 2)
    level = (means - field.mean_centre) / np.sqrt(model.priors.mu_variance)
    return state._replace(location=level[..., None] * model.rotation[0])
