"""`compare`, `score` by row, and the groups for ArviZ."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpusampler
from gpusampler.analysis.comparison import _standard_error
from gpusampler.cli.app import run
from gpusampler.data.simulate import simulate_results

FIXTURES = Path(__file__).parents[1] / "trace/fixtures"


@pytest.fixture(scope="module")
def town():
    return simulate_results(700, seed=5).assign(club=lambda rows: np.resize(["a", "b", "c"], len(rows)))


@pytest.fixture(scope="module")
def pair(town, fit_quickly):
    """The true model, and one that is told the club in place of the sex."""
    options = {"model": "addp", "chains": 2, "draws": 60}
    return {
        "club": fit_quickly(town, columns={"group": "club"}, **options),
        "sex": fit_quickly(town, **options),
    }


@pytest.fixture
def tiny(fit_quickly):
    return lambda rows, **options: fit_quickly(rows, **{"model": "addp", "draws": 30, "warmup": 5} | options)


def test_held_out_rows_are_paired(fitted, trace, capsys):
    values = [gpusampler.score(fitted(x), by="row")["log_density"] for x in ("h-addp", "gaussian-hdp")]
    difference = (values[1] - values[0]).dropna()
    assert run(["compare", str(trace("gaussian-hdp")), str(trace("h-addp"))]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert table["model"].tolist() == ["h-addp", "gaussian-hdp"] and set(table["method"]) == {"holdout"}
    assert table["rows"].tolist() == [len(difference)] * 2
    assert table["mean_log_density"][0] == pytest.approx(values[0][difference.index].mean(), abs=1e-4)
    np.testing.assert_allclose(table["difference"], [0, difference.mean()], rtol=1e-3)
    np.testing.assert_allclose(table["standard_error"], [0, stats.sem(difference)], rtol=1e-3)


def test_a_fitted_file_is_no_holdout(pair, town):
    for rows, method in (
        (town, "in-sample"),
        (town[::2], "in-sample"),
        (simulate_results(300, seed=6).assign(club="a"), "holdout"),
    ):
        table = gpusampler.compare(pair, sources=rows)
        assert set(table["method"]) == {method}
        assert any("were fitted by" in note for note in table.attrs["notes"]) == (method == "in-sample")


def test_each_rows_score_is_numbered_as_in_the_input(town, tiny):
    rows = town[::5].astype({"finish_s": object})
    rows.iloc[3, rows.columns.get_loc("finish_s")] = "DNF"
    fit = tiny(rows, holdout=0.2)
    every, held_out = gpusampler.score(fit, rows, by="row"), gpusampler.score(fit, by="row")
    assert every.index.equals(rows.index) and every["row"].tolist() == list(range(1, 141))
    assert (
        every["log_density"].isna().tolist()
        == (every["reason"] != "").tolist()
        == [x == 3 for x in range(140)]
    )
    np.testing.assert_allclose(held_out["log_density"], every["log_density"].iloc[held_out["row"] - 1])
    assert held_out["log_density"].mean() == pytest.approx(gpusampler.score(fit)["mean_log_density"])


def test_leave_one_out_agrees_with_new_rows(pair):
    new = simulate_results(4000, seed=6).assign(club="a")
    left_out, exact = gpusampler.compare(pair), gpusampler.compare(pair, sources=new)
    assert left_out["fit"].tolist() == exact["fit"].tolist() == ["sex", "club"]
    assert set(left_out["method"]) == {"loo"} and left_out["effective_parameters"].between(2, 30).all()
    assert abs(left_out["difference"][1] - exact["difference"][1]) < 4 * left_out["standard_error"][1]


@pytest.mark.parametrize("model", ["fair", "h-addp", "cluster-shifts", "gaussian-hdp"])
def test_log_likelihoods_sum_to_the_samplers_own(fitted, model):
    data = gpusampler.to_arviz(fitted(model), draws=25)
    totals = data["log_likelihood"]["finish_h"].sum("row")
    np.testing.assert_allclose(totals, data["posterior"]["log_likelihood"], atol=1)


@pytest.mark.filterwarnings("ignore")
def test_arviz_reads_the_groups_and_agrees(pair):
    import arviz
    from matplotlib import pyplot

    table = gpusampler.compare(pair, max_rows=300).set_index("fit")
    # Whether ArviZ doubts its own estimates from so few draws depends on the draws.
    warnings.filterwarnings("ignore", "Estimated shape parameter|For one or more samples the posterior")
    for name, fit in pair.items():
        data = gpusampler.to_arviz(fit, max_rows=300)
        loo = arviz.loo(data)
        total = loo.elpd_loo if arviz.__version__ < "1" else loo.elpd
        assert total / 300 == pytest.approx(table["mean_log_density"][name], abs=2e-4)
    if arviz.__version__ < "1":
        assert arviz.waic(data).elpd_waic == pytest.approx(total, abs=1)
        arviz.plot_ppc(data, num_pp_samples=3)
    else:
        arviz.plot_ppc_dist(data, num_samples=3, backend="matplotlib")
    pyplot.close("all")


def test_fits_of_different_data_are_refused(town, tiny):
    rows = town[::7]
    fit, slower = tiny(rows), rows.assign(finish_s=rows["finish_s"] + (np.arange(100) == 50))
    for other, cause in (
        (tiny(rows[1:]), "different data, as they have 100 and 99 rows"),
        (tiny(slower), "different data, as their values differ"),
        (tiny(rows[::-1]), "different data, as their rows are in another order"),
        (tiny(rows, holdout=0.2), "hold out different rows"),
        (FIXTURES / "format-1-pacing.h5", "densities of different things"),
    ):
        with pytest.raises(gpusampler.InputError, match=cause):
            gpusampler.compare(fit, other)
    with pytest.raises(gpusampler.InputError, match="at least two"):
        gpusampler.compare([fit])
    with pytest.raises(gpusampler.InputError, match="held nothing out"):
        gpusampler.compare(fit, fit, method="holdout")


def test_models_that_skip_or_hold_out_different_rows_of_one_file_are_compared(town, tiny):
    rows = town[::7].assign(sex=lambda rows: rows["sex"].mask(np.arange(100) % 20 == 3, "X"))
    table = gpusampler.compare(tiny(rows), tiny(rows, model="interaction"))
    assert table["rows"].tolist() == [95, 95] and "skip different rows" in table.attrs["notes"][0]
    fits = tiny(rows, holdout=0.2), tiny(rows, holdout=0.2, columns={"group": "club"})
    in_both = np.count_nonzero(~fits[0]["constant_data/held_out"] & ~fits[1]["constant_data/held_out"])
    assert in_both < 80
    assert gpusampler.compare(*fits).loc[0, ["method", "rows"]].tolist() == ["loo", in_both]


@pytest.mark.parametrize("model", ["pacing", "forecast"])
def test_fits_of_splits_are_compared_on_rows_that_they_have_not_seen(model):
    fit, rows = FIXTURES / f"format-1-{model}.h5", simulate_results(30, splits=True, seed=9)
    table = gpusampler.compare(fit, fit, sources=rows)
    assert (
        table["mean_log_density"].tolist()
        == [pytest.approx(gpusampler.score(fit, rows)["mean_log_density"])] * 2
    )
    with pytest.raises(gpusampler.InputError, match="leave-one-out needs a fit of fair or"):
        gpusampler.compare(fit, fit, method="loo")


def test_the_points_of_one_stay_count_once_in_the_standard_error():
    values = np.random.default_rng(0).normal(size=12)
    assert _standard_error(values.repeat(50), np.arange(12).repeat(50)) == pytest.approx(stats.sem(values))
