"""Cluster means and weights.

Clusters have no fixed labels across draws, and neighbours trade weight freely. So the main clusters of one
representative draw are taken as landmarks, and every draw's clusters are pooled by the nearest landmark.
"""

import numpy as np
import pandas as pd

from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races, interval, whole

_LEAST_WEIGHT = 0.0005
_SURE_PART = 0.1  # a landmark that often holds less than this part of its mean weight is left out
_LEVELS = np.linspace(0, 1, 41)[1:-1]
_NOTE = (
    "Clusters are those of a representative draw, fastest first. Each draw's clusters are pooled by the "
    "nearest of them, which gives the 90% intervals."
)


class MainClusters:
    def __init__(self, posterior: Posterior, races: Races) -> None:
        self.conditions = Conditions(posterior, races)
        mixture, draws = self.conditions.distributions(posterior.reference), posterior.draws
        self.weights = np.average(draws.weights[:, :-1], 1, posterior.model.set_sizes)
        means = mixture.means[:, 0]
        # The draw whose clusters, as a distribution of means, lie nearest to the average one.
        order = np.argsort(means, axis=1)
        reached = np.take_along_axis(self.weights, order, 1).cumsum(axis=1)
        quantiles = np.take_along_axis(np.sort(means), (reached[..., None] < _LEVELS).sum(axis=1), 1)
        self.chosen = chosen = abs(quantiles - quantiles.mean(axis=0)).sum(axis=1).argmin()
        marks: list[float] = []
        for cluster in np.argsort(-self.weights[chosen]):
            apart = all(abs(means[chosen, cluster] - mark) > draws.sigma[chosen] for mark in marks)
            if apart and self.weights[chosen, cluster] >= _LEAST_WEIGHT:
                marks.append(means[chosen, cluster])
        marks.sort()
        while True:
            self.members = np.eye(len(marks))[abs(means[..., None] - marks).argmin(axis=2)]
            pooled = (self.weights[:, None] @ self.members)[:, 0]
            sureness = interval(pooled)[0] / pooled.mean(axis=0)
            if sureness.min() >= _SURE_PART:
                break
            del marks[sureness.argmin()]
        self.count = len(marks)
        posterior.notes.append(_NOTE)

    def times(self, conditions: Conditions, kinds: Kinds) -> np.ndarray:
        """(median, low, high) by kind and landmark, over the draws that have a cluster near it."""
        mixture, weights = conditions.distributions(kinds), self.members * self.weights[..., None]
        total = weights.sum(axis=1, keepdims=True)
        seconds = mixture.to_seconds(mixture.means @ weights / np.maximum(total, 1e-300))
        drawn = [seconds[total[:, 0, mark] > 1e-6, :, mark] for mark in range(self.count)]
        return np.stack([[np.median(x, axis=0), *interval(x)] for x in drawn], axis=-1).round(1)


def cluster_weights(posterior: Posterior, races: Races, every_race: bool) -> pd.DataFrame:
    """Means are the reference runner's. A model with weights by group has `weight_set` in place of `race`."""
    landmarks, kind = MainClusters(posterior, races), posterior.model.form.weights
    weights = posterior.draws.weights[:, :-1] @ landmarks.members
    names = posterior.fit["posterior"]["weight_set"].to_numpy()
    times = landmarks.times(landmarks.conditions, posterior.reference)
    tables = []
    for index in races.indices if kind == "race" and not every_race else range(len(names)):
        if kind == "race":
            own = Conditions(posterior, posterior.race(index))
            times = landmarks.times(own, posterior.reference)
        table = {"weight_set" if kind == "group" else "race": names[index]}
        table["cluster"] = 1 + np.arange(landmarks.count)
        table |= zip(("mean_s", "mean_low_s", "mean_high_s"), times[:, 0], strict=True)
        figures = np.round([weights[:, index].mean(axis=0), *interval(weights[:, index])], 6)
        tables.append(
            pd.DataFrame(table | dict(zip(("weight", "weight_low", "weight_high"), figures, strict=True)))
        )
    return pd.concat(tables)


def cluster_curves(posterior: Posterior, races: Races) -> pd.DataFrame:
    landmarks, kinds = MainClusters(posterior, races), posterior.every_kind
    kind, cluster = np.divmod(np.arange(len(kinds.sex) * landmarks.count), landmarks.count)
    mean, low, high = landmarks.times(landmarks.conditions, kinds).reshape(3, -1)
    labels = posterior.labels(kinds.sex[kind], age=whole(kinds.low[kind]))
    return pd.DataFrame(labels | {"cluster": cluster + 1, "mean_s": mean, "low_s": low, "high_s": high})
