import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gpusampler import DPCluster, InputError, UnconvergedWarning

pytestmark = pytest.mark.filterwarnings("ignore:DPCluster is not stable")


def quick(**options):
    return DPCluster(**{"draws": 30, "warmup": 40, "chains": 1, "device": "cpu"} | options)


def planted(dimensions, count=1200, seed=0):
    """Five clusters of unequal sizes and shapes: the points, their labels and their true log density."""
    rng, shares = np.random.default_rng(dimensions), np.array([0.4, 0.25, 0.2, 0.1, 0.05])
    means = rng.normal(0, 2, (5, dimensions))
    means[:, :2] = 14 * np.exp(2j * np.pi * np.arange(5) / 5)[:, None].view(float)
    factors = rng.normal(size=(5, dimensions, 2 * dimensions)) / np.sqrt(2 * dimensions)
    normals = list(map(stats.multivariate_normal, means, factors @ factors.mT))
    rng = np.random.default_rng(seed)
    labels = rng.choice(5, count, p=shares)
    values = means[labels] + (factors[labels] @ rng.normal(size=(count, 2 * dimensions, 1)))[..., 0]
    return values, labels, logsumexp([normal.logpdf(values) for normal in normals], axis=0, b=shares[:, None])


@pytest.mark.parametrize(("dimensions", "start"), [(2, 1), (5, 200), (11, 1), (11, 200)])
def test_planted_clusters_are_recovered(dimensions, start):
    values, labels, _ = planted(dimensions)
    model = quick(start_clusters=start, warmup=100, draws=60).fit(values)
    assert adjusted_rand_score(labels, model.labels_) > 0.98
    assert len(model.weights_) == 5
    assert np.allclose(model.means_[0], values[labels == 0].mean(axis=0), atol=0.25)
    assert np.allclose(model.covariances_[0], np.cov(values[labels == 0].T), atol=0.4)
    unseen, _, truth = planted(dimensions, seed=1)
    parameters = 5 * (dimensions + 1) * (dimensions + 2) / 2
    assert -0.02 < truth.mean() - model.score(unseen) < parameters / len(values) + 0.02


def test_the_default_runs_until_stable_and_finds_the_iris_species():
    values, species = load_iris(return_X_y=True)
    with warnings.catch_warnings(action="error"):
        model = DPCluster(device="cpu").fit(values)
    assert (model.status_, model.converged_) == ("stable", False)
    assert adjusted_rand_score(species, model.labels_) > 0.8


@pytest.mark.parametrize("category", [ConvergenceWarning, UnconvergedWarning])
def test_a_fit_that_is_not_stable_warns(category):
    with pytest.warns(category, match="not stable after 5 draws"):
        quick(draws=5, warmup=5, chains=4).fit(planted(2, 50)[0])


def test_skewed_groups_are_one_label_each_and_a_stray_is_none():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [500, 300])
    values = rng.lognormal(0, 0.6, (800, 2)) + 12 * labels[:, None]
    values[-1] += 15
    model = quick(warmup=80).fit(values)
    assert model.trace_["posterior"]["clusters"].min() > 4
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(values), labels)
    assert model.weights_ == pytest.approx([5 / 8, 3 / 8], abs=0.01)

    rows, groups = model.sample(4000)
    assert np.mean(groups == (rows.sum(axis=1) > 15)) > 0.99
    assert groups.mean() == pytest.approx(3 / 8, abs=0.05)
    assert stats.ks_2samp(rows[groups == 0, 0], values[:500, 0]).statistic < 0.08


def test_density_integrates_to_one_in_the_data_units():
    values = np.random.default_rng(0).normal([[1e6], [1e6 + 500]], 40, (2, 150)).reshape(-1, 1)
    grid = np.linspace(1e6 - 3000, 1e6 + 3500, 4000)
    assert np.trapezoid(np.exp(quick().fit(values).score_samples(grid[:, None])), grid) == pytest.approx(
        1, abs=0.01
    )


def test_repeated_points_do_not_collapse():
    spots = np.array([[0.0, 0.0], [5.0, 1.0], [2.0, 7.0]])
    labels = np.arange(300) % 3
    model = quick(warmup=60).fit(spots[labels])
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert np.linalg.eigvalsh(model.covariances_).min() > 1e-4
    assert np.isfinite(model.score_samples([[0, 0], [100, 100]])).all()


@pytest.mark.parametrize("extra", ["constant", "copy"])
def test_a_column_that_adds_nothing_changes_no_cluster(extra):
    values, labels, _ = planted(2, 500)
    values = np.column_stack([values, np.full(500, 0.1) if extra == "constant" else 2 * values[:, 0] + 1])
    model = quick(warmup=60).fit(values)
    assert adjusted_rand_score(labels, model.labels_) > 0.97
    assert np.isfinite(model.score_samples(values)).all()


def test_identical_rows_are_one_cluster():
    assert len(set(quick().fit_predict(np.ones((20, 3))))) == 1


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.eye(4, 9), {}, "more rows than columns"),
        (np.eye(200, 100), {}, "too many columns"),
        (np.eye(9, 2), {"resolution": [1, 2, 3]}, "resolution"),
        (np.eye(9, 2), {"priors": {"tau": 1}}, "no prior 'tau'"),
        (np.eye(9, 2), {"start_clusters": 0}, "start_clusters"),
    ],
)
def test_bad_input_is_refused(values, options, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(values)


def test_pipeline_clone_and_pickle():
    values, labels, _ = planted(2, 400)
    frame = pd.DataFrame(values, columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler(), quick()).fit(frame)
    assert adjusted_rand_score(labels, pipeline.predict(frame)) > 0.97
    assert np.allclose(pipeline.predict_proba(frame).sum(axis=1), 1)
    for again in (clone(pipeline).fit(frame), pickle.loads(pickle.dumps(pipeline))):
        assert np.array_equal(again.score_samples(frame), pipeline.score_samples(frame))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_accepts_it():
    check_estimator(quick(draws=1, warmup=0))


def test_it_works_without_scikit_learn():
    script = """
import sys; sys.modules["sklearn"] = None
import numpy as np, gpusampler
values = np.random.default_rng(0).normal([[0], [30]], 1, (2, 40)).reshape(-1, 1)
model = gpusampler.DPCluster(draws=10, warmup=60, chains=1, device="cpu").fit(values)
labels = model.predict([[0], [30], [0.1]])
assert labels[0] == labels[2] != labels[1], labels
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
