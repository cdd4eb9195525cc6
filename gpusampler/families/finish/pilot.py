"""A rough least-squares fit that sizes a model to its data. It sets scales and the grid, and no curve."""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

MOST_ROWS = 20_000  # more would not change a rough fit
OUTLYING = 0.002  # so many rows at each end, and at least one, cannot move it
_LABEL_RIDGE = 2.0  # rows' worth of pull on each label's effect, so that a label of one row leaves a residual


def bulk(values: np.ndarray) -> np.ndarray:
    """The least and the greatest value that is not outlying."""
    ordered, outlying = np.sort(values), max(int(OUTLYING * len(values)), len(values) > 10)
    ends = ordered[[outlying, -1 - outlying]]
    return ends if ends[0] < ends[1] else ordered[[0, -1]]


def rounded(values: np.ndarray | float) -> np.ndarray:
    """The same on every processor and in any units, where a sum's last digits are not."""
    return np.asarray(values, np.float32).astype(float)


class Pilot:
    """A broken line in the covariate, plus a level and a slope for each label. `codes` is (columns, rows)."""

    def __init__(self, covariate: np.ndarray, codes: np.ndarray) -> None:
        count = min(len(covariate), MOST_ROWS)
        self.rows = np.argsort(covariate, kind="stable")[np.arange(count) * len(covariate) // count]
        x = covariate[self.rows].clip(*bulk(covariate))
        levels = np.linspace(0, 1, 2 + int(count**0.5 / 2.5))  # 32 knots for 6,000 rows, and 6 for 100
        self.knots = np.unique(np.quantile(x, levels, method="nearest"))
        self._line = np.column_stack([np.interp(x, self.knots, unit) for unit in np.eye(len(self.knots))])
        labels = [sparse.csr_array((np.ones(count), (np.arange(count), own[self.rows]))) for own in codes]
        slope = sparse.diags_array((x - x.mean()) / (x.std() or 1))
        self._design = sparse.hstack([self._line, *labels, *(slope @ each for each in labels)], "csr")
        gram = (self._design.T @ self._design).toarray()
        ridge = np.where(np.arange(len(gram)) < len(self.knots), 1e-6, _LABEL_RIDGE)
        self._factor = cho_factor(gram + np.diag(ridge))
        self._freedom = max(count - np.trace(cho_solve(self._factor, gram)), 1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The residual standard deviation of each column of `values`, which are at `rows`."""
        values = values - values.mean(axis=0)
        residuals = values - self._design @ self._solve(values)
        return rounded(np.sqrt((residuals**2).sum(axis=0) / self._freedom))

    def heights(self, values: np.ndarray) -> np.ndarray:
        """Of the line at its knots."""
        return rounded(self._solve(values - values.mean())[: len(self.knots)])

    def signal(self, values: np.ndarray) -> np.ndarray:
        """The standard deviation that the covariate explains, that of the groups, and the worst residual."""
        values = values - values.mean()
        fitted, line = self._design @ self._solve(values), self._line @ self.heights(values)
        return rounded(np.array([line.std(), (fitted - line).std(), abs(values - fitted).max()]).round(4))

    def _solve(self, values: np.ndarray) -> np.ndarray:
        return cho_solve(self._factor, self._design.T @ values)
