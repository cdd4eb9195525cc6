"""Runners' fractions of time by segment, prepared for the Dirichlet kernels.

A missed mat merges two segments, and sums of a Dirichlet's parts are Dirichlet. With X the merged fractions
and A the merged shapes, log f = Σ_segments shape · log X - Σ_intervals (log X + log Γ(A)) + log Γ(Σ shapes).
So only a constant depends on which mats were seen. The linear term is centred, because in float32 its parts
would cancel, and turned to the principal axes, which makes the tiles' boxes small.
"""

import numpy as np

from gpusampler.backends.dirichlet import BITS, FIXED_POINT, Assignment, Runners, Terms, lay_out
from gpusampler.backends.labelled import Mixtures, Points
from gpusampler.data.segments import distinct_rows

LOWEST_SCORE = -1e30


class Fractions:
    """`times` are cumulative and increasing, NaN at a missed mat, and known in the last column.

    `centre` is a typical cluster's shapes. It affects rounding and speed alone.
    """

    def __init__(self, times: np.ndarray, groups: np.ndarray, group_count: int, centre: np.ndarray) -> None:
        segments = np.arange(times.shape[1])
        self._centre, self._log_centre = centre, np.log(centre / centre.sum())
        seen, mats = distinct_rows(~np.isnan(times))
        # By set of mats: the first and last segment of the interval that holds each segment.
        last = np.minimum.accumulate(np.where(seen, segments, len(segments))[:, ::-1], axis=1)[:, ::-1]
        first = np.maximum.accumulate(np.where(np.roll(seen, 1, axis=1), segments, 0), axis=1)
        elapsed = np.append(0, centre.cumsum() / centre.sum())
        log_centres = np.log(elapsed[last + 1] - elapsed[first])

        edges = np.column_stack([np.zeros(len(times)), times])
        opened, closed = (np.take_along_axis(edges, at[mats], axis=1) for at in (first, last + 1))
        log_merged = np.log((closed - opened) / times[:, -1:])
        centred = log_merged - log_centres[mats]
        self.constant = centred.sum(axis=0) @ centre - log_merged.sum(where=seen[mats])
        scale = np.sqrt(centre / centre.sum())
        axes = np.linalg.eigh((centred.T @ centred) * np.outer(scale, scale))[1]
        self._from_features = (axes / scale[:, None]).T

        incomplete, latent = np.flatnonzero(np.isnan(times).any(axis=1)), np.full(len(times), -1, np.int32)
        latent[incomplete] = np.arange(len(incomplete))
        self.runners = Runners(
            tiles=lay_out(centred @ (axes * scale[:, None]), mats, groups),
            points=Points(log_merged.astype(np.float32), groups.astype(np.int32), latent, group_count, False),
            mats=mats.astype(np.int32),
            incomplete=incomplete.astype(np.int32),
            seen=seen,
            log_centres=log_centres,
        )

    def guess(self, points: np.ndarray) -> np.ndarray:
        """Log fractions, with each merged interval shared out as in the typical cluster."""
        runners = self.runners
        return runners.points.values[points] + self._log_centre - runners.log_centres[runners.mats[points]]

    def terms(self, mixtures: Mixtures) -> Terms:
        shapes = np.ascontiguousarray(mixtures.parameters[:, :-1])
        coefficients = (shapes - self._centre) @ self._from_features.T
        scores = np.maximum(mixtures.log_weights.T, LOWEST_SCORE)
        coefficients, scores = (
            (BITS * part).astype(np.float32, order="C") for part in (coefficients, scores)
        )
        return Terms(shapes, coefficients, scores, mixtures.edges)

    def statistics(self, swept: Assignment, imputed_sums: np.ndarray) -> np.ndarray:
        """Each cluster's size and Σ log fractions."""
        sizes = swept.counts.sum(axis=1)
        logs = (swept.sums @ self._from_features + imputed_sums) / FIXED_POINT
        return np.column_stack([sizes, logs + np.outer(sizes - swept.missed[:, -1], self._log_centre)])
