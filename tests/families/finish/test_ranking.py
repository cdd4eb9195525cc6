import numpy as np
from scipy.stats import rankdata

from gpusampler.families.finish.predictions.ranking import at_places, extreme_places, places


def test_counted_values_are_placed_as_their_runners_would_be_one_by_one():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 5, 300)
    first = counts.cumsum() - counts
    draws = rng.normal(0, 100, 300) + rng.normal(0, 10, (40, 300))
    plain = np.sort(rankdata(draws.repeat(counts, axis=1), "min", axis=1)[:, first], axis=0)
    np.testing.assert_array_equal(extreme_places(draws, counts, 3), plain[[2, -3]])

    tied = draws[0].round(-1)
    np.testing.assert_array_equal(places(tied, counts), rankdata(tied.repeat(counts), "min")[first])
    wanted = np.array([1, 2, 77, counts.sum()])
    np.testing.assert_array_equal(at_places(tied, counts, wanted), np.sort(tied.repeat(counts))[wanted - 1])
