"""A missed mat is filled in from similar runners, and the known times are kept."""

import numpy as np
import pytest

from gpusampler.families.forecast.gaps import log_paces

KM = np.array([5, 10, 15, 20.0])


def field(rng, count=3000):
    """Two courses with a hill in different segments, on which some runners slow down steadily."""
    courses, fade = np.arange(count) % 2, rng.choice([0, 0.1], (count, 1))
    paces = rng.normal(5.7, 0.1, (count, 1)) + fade * np.arange(4) + rng.normal(0, 0.01, (count, 4))
    paces[np.arange(count), courses] += 0.1
    return paces, (5 * np.exp(paces)).cumsum(axis=1), courses


def test_a_fill_follows_the_course_and_the_runner():
    rng = np.random.default_rng(0)
    paces, times, courses = field(rng)
    times[:1000, 0] = np.nan
    filled = log_paces(times, KM, courses, rng)
    np.testing.assert_allclose(filled[1000:], paces[1000:])
    assert 0.005 < (filled - paces)[:1000, 0].std() < 0.015  # an even pace would be 0.055 out


@pytest.mark.parametrize("complete", [0, 2, 500])
def test_known_times_are_kept_and_no_two_fills_are_equal(complete):
    rng = np.random.default_rng(0)
    _, times, courses = field(rng, 1000)
    times[complete:, :3][rng.random((1000 - complete, 3)) < 0.4] = np.nan
    times[complete:, 1] = np.nan
    filled, known = log_paces(times, KM, courses, rng), ~np.isnan(times)
    np.testing.assert_allclose((5 * np.exp(filled)).cumsum(axis=1)[known], times[known])
    assert len(np.unique((filled[:, 1] - filled[:, 2]).round(9))) == 1000
