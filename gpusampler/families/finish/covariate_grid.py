"""The points of a covariate at which curves are held: closest where the data are many or change fast."""

import numpy as np
import scipy

from gpusampler.core.protocols import Arrays
from gpusampler.families.finish.pilot import Pilot, bulk, rounded

POINTS = (101, 401)
STEP_CHANGE = 0.2  # spreads from point to point; fitting a row at its nearest adds under 1% to its variance
_ROWS_A_VALUE = 5  # with so many, a covariate's own values serve as the grid
_NODES, _SMOOTHING = (
    201,
    6,
)  # the positions are smoothed over 3% of their range, as a kink would need wavelets


def covariate_grid(covariate: np.ndarray, pilot: Pilot, values: np.ndarray) -> Arrays:
    """The points, and their positions from 0 to 1, over which the curves are stationary.

    A position is a blend of three shares: of the range, of the rows, and of all the pilot's change in
    `values`. So a logarithm or a cube root of the covariate is found, and need not be given.
    """
    distinct = np.unique(covariate)
    if len(distinct) == 1:
        return {"covariate_points": distinct, "covariate_position": np.zeros(1)}
    low, high = bulk(covariate)
    low, high = max(distinct[0], low - (high - low) / 4), min(distinct[-1], high + (high - low) / 4)
    x, knots = (rounded((each - low) / (high - low)).clip(0, 1) for each in (covariate, pilot.knots))
    nodes = np.union1d(np.quantile(x, np.linspace(0, 1, _NODES)), np.linspace(0, 1, _NODES))
    ordered = np.sort(x)
    rows = (np.searchsorted(ordered, nodes) + np.searchsorted(ordered, nodes, "right")) / (2 * len(x))
    steps = abs(np.diff(pilot.heights(values))) / max(pilot.spread(values), 1e-3 * values.std(), 1e-9)
    change = np.interp(nodes, knots, np.append(0, steps.cumsum()))
    # A change of five spreads counts as much as the whole range, and none counts more than three times.
    blend = nodes + rows + change / max(5, change[-1] / 3)
    even = np.linspace(0, 1, _NODES)
    gaps = np.diff(np.interp(even, (blend - blend[0]) / np.ptp(blend), nodes))
    at = np.append(0, scipy.ndimage.gaussian_filter1d(gaps, _SMOOTHING).cumsum())
    at = rounded(at / at[-1])
    count = int(np.clip(change[-1] / STEP_CHANGE, *POINTS))
    if len(distinct) <= min(count, len(x) / _ROWS_A_VALUE):
        points, position = distinct, np.interp((distinct - low) / (high - low), at, even)
    else:
        position = np.linspace(0, 1, count)
        points = low + (high - low) * np.interp(position, even, at)
        points[[0, -1]] = distinct[[0, -1]]
    return {"covariate_points": points, "covariate_position": rounded(position)}
