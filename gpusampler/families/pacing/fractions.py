"""Runners' fractions of time by segment, prepared for the Dirichlet kernels.

A missed mat merges two segments, and sums of a Dirichlet's parts are Dirichlet. With X the merged fractions
and A the merged shapes, log f = Σ_segments shape · log X - Σ_intervals (log X + log Γ(A)) + log Γ(Σ shapes).
So only a constant depends on which mats were seen. The linear term is centred, because in float32 its parts
would cancel, and turned to the principal axes, which makes the tiles' boxes small.
"""

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.dirichlet import FIXED_POINT, Terms, lay_out

BITS = 1 / np.log(2)
LOWEST_SCORE = -1e30


class Fractions:
    """`times` are cumulative and increasing, NaN at a missed mat, and known in the last column.

    `centre` is a typical cluster's shapes. It affects rounding and speed alone.
    """

    def __init__(self, times: np.ndarray, groups: np.ndarray, centre: np.ndarray) -> None:
        segments = np.arange(times.shape[1])
        self.centre = centre
        seen, self.mats = distinct_rows(~np.isnan(times))
        self.seen = seen
        # By set of mats: the first and last segment of the interval that holds each segment.
        last = np.minimum.accumulate(np.where(seen, segments, len(segments))[:, ::-1], axis=1)[:, ::-1]
        first = np.maximum.accumulate(np.where(np.roll(seen, 1, axis=1), segments, 0), axis=1)
        spans, interval = np.unique(first * len(segments) + last, return_inverse=True)
        interval = interval.reshape(seen.shape)
        starts, ends = np.divmod(spans, len(segments))
        self._covers = ((starts[:, None] <= segments) & (segments <= ends[:, None])).astype(float)
        self._intervals = np.zeros((len(seen), len(spans)))
        np.put_along_axis(self._intervals, interval, 1, axis=1)
        self._log_centres = np.log(self._covers @ centre / centre.sum())[interval]

        edges = np.column_stack([np.zeros(len(times)), times])
        opened, closed = (np.take_along_axis(edges, at[self.mats], axis=1) for at in (first, last + 1))
        self.log_merged = np.log((closed - opened) / times[:, -1:])
        self.is_merged = (first != last)[self.mats]
        self.ends_interval = seen[self.mats]

        centred = self.log_merged - self._log_centres[self.mats]
        self.constants = centred @ centre - (self.log_merged * self.ends_interval).sum(axis=1)
        scale = np.sqrt(centre / centre.sum())
        axes = np.linalg.eigh((centred.T @ centred) * np.outer(scale, scale))[1]
        self._from_features = (axes / scale[:, None]).T
        self.tiles = lay_out(centred @ (axes * scale[:, None]), self.mats, groups)

    def terms(self, shapes: np.ndarray, log_weights: np.ndarray) -> Terms:
        """A mixture of Dirichlet(shapes[k]) with weights by group, as the kernels take it."""
        offsets = self._log_centres @ shapes.T - self._intervals @ gammaln(self._covers @ shapes.T)
        offsets += gammaln(shapes.sum(axis=1))
        coefficients = (shapes - self.centre) @ self._from_features.T
        scores = np.maximum(log_weights, LOWEST_SCORE)
        return Terms(*((BITS * part).astype(np.float32) for part in (coefficients, offsets, scores)))

    def statistics(self, sizes: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Each cluster's size and Σ log_merged, from a sweep's sums."""
        logs = sums / FIXED_POINT @ self._from_features + sizes.T @ self._log_centres
        return np.column_stack([sizes.sum(axis=0), logs])


def distinct_rows(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a Boolean matrix, and which of them each row is."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    _, examples, index = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True)
    return flags[examples], index.ravel()
