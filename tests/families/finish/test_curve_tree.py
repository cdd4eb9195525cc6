"""The tree of curves, against the dense matrices that it stands for."""

import numpy as np
import pandas as pd
import pytest

from gpusampler.core.settings import Settings
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish.family import FinishFit
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.tree_factor import TreeFactor


def inputs_of(sizes, **settings):
    """`sizes` has the runners of each (course, year)."""
    races = [
        simulate_results(size, seed=seed).assign(race=course, year=year)
        for seed, ((course, year), size) in enumerate(sizes.items())
    ]
    return prepare(pd.concat(races), Settings(**settings), {}).inputs, Settings(**settings)


@pytest.fixture(scope="module")
def design():
    sizes = {("hill", 2020): 150, ("hill", 2021): 20, ("flat", 2020): 30}
    return FinishModel(*inputs_of(sizes)).group_cohorts.design


@pytest.fixture(scope="module")
def dense(design):
    """(coefficients, groups, channels): each coefficient's effect on the curves."""
    count = np.prod(design.tree.shape)
    return design.curves(np.eye(count).reshape(count, *design.tree.shape)) - design.curves(
        np.zeros((1, *design.tree.shape))
    )


def test_pulling_back_is_the_transpose(design, dense):
    gradient = np.random.default_rng(0).standard_normal((2, *dense.shape[1:]))
    np.testing.assert_allclose(
        design.pull_back(gradient), np.einsum("kgc,dgc->dk", dense, gradient), atol=1e-10
    )


def test_the_factor_is_that_of_the_whole_precision(design, dense):
    rng = np.random.default_rng(0)
    roots, prior = rng.standard_normal((*dense.shape[1:], dense.shape[2])), rng.uniform(0.5, 2, len(dense))
    weighted = np.einsum("kgc,gcd->kgd", dense, roots).reshape(len(dense), -1)
    factor, identity = TreeFactor(design, roots @ roots.mT, prior), np.eye(len(dense))
    np.testing.assert_allclose(factor.whiten(identity), factor.colour(identity).T, atol=1e-9)
    np.testing.assert_allclose(
        factor.colour(factor.whiten(weighted @ weighted.T + np.diag(prior))), identity, atol=1e-7
    )


def test_a_race_departs_from_its_course_and_from_no_other(design, dense):
    tree = design.tree
    for tier, columns in list(zip(tree.tiers, tree.columns, strict=True))[1:]:
        for node, effects in zip(tier.nodes, np.split(dense[columns], len(tier.nodes)), strict=True):
            below = (design.node == node) | (tree.parent[design.node] == node)
            np.testing.assert_array_equal(abs(effects).max(axis=(0, 2)) > 1e-12, below)


@pytest.mark.parametrize("reference", [True, False])
def test_parameters_and_records_grow_by_a_few_numbers_a_small_course(reference):
    def numbers(courses):
        names = [f"town{'abcdefghij'[at // 10]}{'abcdefghij'[at % 10]}" for at in range(courses)]
        fit = FinishFit(*inputs_of({(name, 2020): 10 for name in names}, options={"reference": reference}))
        return sum(np.prod([len(fit.coords.get(dim, [0])) for dim in x.dims]) for x in fit.variables.values())

    assert numbers(70) - numbers(40) < 30 * 60


def test_a_race_that_is_wholly_held_out_has_its_courses_curves_and_its_own_pace():
    inputs, settings = inputs_of({("hill", 2020): 100, ("hill", 2021): 6, ("park", 2020): 6})
    inputs["held_out"] = inputs["race"] > 0
    inputs["finish_s"] = inputs["finish_s"] * np.where(inputs["race"] == 2, 1.5, 1)
    model = FinishModel(inputs, settings)
    rows = model.cohorts(np.arange(2), *map(np.array, (0, 40, 40))).design.rows
    np.testing.assert_allclose(rows[1], rows[0])
    assert model.time_scales.unit_s[1] > 1.3 * model.time_scales.unit_s[0]
