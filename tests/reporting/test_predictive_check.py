"""The predictive check, and all else that works row by row, on an outcome in its own units."""

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler.analysis.predictive_check import predictive_check
from gpusampler.families.finish.predictions.posterior import Posterior
from gpusampler.reporting.sections.predictive import predictive_sections

pytestmark = pytest.mark.filterwarnings("ignore::gpusampler.UnconvergedWarning")
COLUMNS = {"outcome": "change", "covariate": "dose", "group": ["arm", "site"]}
QUICK = {"draws": 50, "warmup": 60, "chains": 2, "device": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def trial():
    """A signed outcome in whole numbers, three times as spread out in one arm."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"arm": rng.choice(["a", "b"], 900), "site": rng.choice(["x", "y"], 900)})
    rows["dose"] = rng.uniform(-1, 1, 900)
    return rows.assign(
        change=np.rint(3 * rows["dose"] + rng.normal(0, np.where(rows["arm"] == "a", 1.5, 4.5)))
    )


@pytest.fixture(scope="module")
def fits(trial):
    return {model: gpusampler.fit(trial, model=model, **COLUMNS, **QUICK) for model in ("addp", "fair")}


def test_the_check_tells_a_model_that_cannot_change_its_spread(fits, trial):
    outside = {}
    for model, fit in fits.items():
        posterior = Posterior(fit, "a test")
        table = predictive_check(posterior, posterior.races(None))
        outside[model] = (~table["observed"].between(table["low"], table["high"])).mean()
    assert outside["fair"] < 0.15 < 0.25 < outside["addp"]
    first = table.iloc[1]
    rows = trial.query("arm == 'a' and site == 'x' and @first['first'] <= dose <= @first['last']")
    assert (first["rows"], first["observed"]) == (len(rows), rows["change"].median())
    (section,) = predictive_sections(fits["addp"], None)
    flagged = sum(cell.flagged for row in section.blocks[1].rows for cell in row[2:])
    assert f"Here {flagged} of 36" in section.text[0] and flagged == round(36 * outside["addp"])


def test_an_outcome_is_compared_and_simulated_in_its_own_units(fits, trial):
    table = gpusampler.compare(fits)
    assert (
        table["fit"].tolist() == ["fair", "addp"] and table["difference"][1] < -3 * table["standard_error"][1]
    )
    data = gpusampler.to_arviz(fits["fair"])
    totals = data["log_likelihood"]["change"].sum("row")
    np.testing.assert_allclose(totals, data["posterior"]["log_likelihood"], atol=0.5)
    simulated = gpusampler.simulate(fits["fair"])
    pd.testing.assert_frame_equal(simulated[["arm", "site", "dose"]], trial[["arm", "site", "dose"]])
    assert not (simulated["change"] % 1).any()
    np.testing.assert_allclose(*(x.groupby("arm")["change"].std() for x in (simulated, trial)), rtol=0.25)
    assert gpusampler.check(simulated, **COLUMNS)["usable"] == 900
