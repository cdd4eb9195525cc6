"""Whole fits of simulated fields find the truth."""

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler.data.simulate import SIGMA_H, simulate_results, true_shift_min
from gpusampler.families.finish.forms import FINISH_MODELS

AGES = [25, 35, 45, 55]


def fit(field, model, **options):
    return gpusampler.fit(field, model=model, device="cpu", **{"chains": 2, "draws": 100} | options).posterior


def assert_shifts(shifts, per_hour=1.0):
    shifts = shifts.sel(sex=["M", "F"], age=AGES) / per_hour
    error = shifts.mean(("chain", "draw")) - true_shift_min(np.array([["M"], ["F"]]), np.array(AGES))
    spread = shifts.std(("chain", "draw"))
    assert (abs(error) < 3.5 * spread).all()
    return spread


@pytest.fixture(scope="module")
def field():
    return simulate_results(12_000, races=2, seed=4)


@pytest.mark.parametrize("model", ["addp", "h-addp", "interaction"])
def test_shifts_and_sigma_are_recovered(field, model):
    posterior = fit(field, model)
    assert assert_shifts(posterior["shift_min"]).max() < 2
    assert abs(posterior["sigma_min"].mean() - 60 * SIGMA_H) < 3.5 * posterior["sigma_min"].std() < 1.5


@pytest.mark.parametrize("model", ["cluster-shifts", "gaussian-hdp", "fair"])
def test_the_freer_models_find_the_same_shifts(field, model):
    banded = field.assign(age=np.clip(field.age // 10 * 10 + 5, 25, 55).where(abs(field.age - 28) > 1, 28))
    plain = field.finish_s + 60 * (
        true_shift_min(field.sex, banded.age) - true_shift_min(field.sex, field.age)
    )
    assert assert_shifts(fit(banded.assign(finish_s=plain), model)["shift_min"]).max() < 4


def test_a_shorter_race_needs_no_option(field):
    assert (
        assert_shifts(fit(field.assign(finish_s=field.finish_s / 4.6), "addp")["shift_min"], 1 / 4.6).max()
        < 2
    )


def test_bands_exact_ages_and_sex_x_fit_together(field):
    decade = field.age // 10 * 10
    age = field.age.astype(str).where(field.year == 2020, decade.astype(str) + "-" + (decade + 9).astype(str))
    sex = field.sex.mask((field.sex == "F") & (field.index % 5 == 0), "X")
    shifts = fit(field.assign(age=age, sex=sex), "h-addp")["shift_min"]
    assert_shifts(shifts)
    assert abs(shifts.sel(sex="X", age=40).mean() - true_shift_min("F", 40)) < 4


def test_a_covariate_and_a_group_take_the_place_of_age_and_sex(field):
    renamed = field.assign(club=field.sex.map({"M": "harriers", "F": "striders"}), load=field.age / 10)
    shifts = fit(renamed.drop(columns=["sex", "age"]), "addp", columns={"group": "club", "covariate": "load"})
    shifts = shifts["shift_min"].mean(("chain", "draw")).sel(age=[3.0, 5.5])
    truth = true_shift_min("F", 55) - true_shift_min("M", 30)
    assert shifts.sel(sex="striders")[1] - shifts.sel(sex="harriers")[0] == pytest.approx(truth, abs=4)


def test_plain_gibbs_agrees_on_a_field_small_enough_for_it_to_mix():
    field = simulate_results(150, seed=2)
    full, gibbs = (
        fit(field, "addp", chains=4, draws=300),
        fit(field, "addp", chains=8, draws=800, chains_per_launch=8, sampler="gibbs"),
    )
    for name in ("sigma_min", "quantile_min", "log_likelihood"):
        gap = full[name].mean(("chain", "draw")) - gibbs[name].mean(("chain", "draw"))
        assert (abs(gap) < 0.3 * full[name].std(("chain", "draw"))).all()


@pytest.mark.parametrize("model", FINISH_MODELS)
def test_a_handful_of_identical_runners_gives_finite_draws(model):
    field = simulate_results(6).assign(finish_s=14_407, age=40, sex="F")
    assert np.isfinite(fit(field, model, draws=10, warmup=30)["quantile_min"]).all()


def test_fair_is_as_sharp_as_a_strong_covariate_allows():
    rng = np.random.default_rng(0)
    best = rng.uniform(80, 130, 200)
    field = pd.DataFrame({"half_best": best, "finish_s": 128 * best * rng.lognormal(0, 0.03, 200)})
    quantiles = fit(field, "fair", columns={"covariate": "half_best"})["quantile_min"].mean(("chain", "draw"))
    spread = np.log(quantiles.sel(level=0.9) / quantiles.sel(level=0.1))[0]
    assert spread == pytest.approx(2 * 1.28 * 0.03, rel=0.3)


@pytest.mark.filterwarnings("ignore::gpusampler.UnconvergedWarning")
def test_a_field_of_two_far_peaks_does_not_bend_fairs_curves():
    rng = np.random.default_rng(5)
    sex, walks = rng.choice(["M", "F"], 1500), rng.random(1500) < 0.3
    seconds = 12_400 * np.exp(rng.normal(0, 0.05, 1500) + 0.45 * walks + 0.11 * (sex == "F"))
    field = pd.DataFrame({"sex": sex, "age": rng.integers(25, 35, 1500), "finish_s": seconds.round()})
    fitted = gpusampler.fit(field, device="cpu", chains=8, draws=20)
    graded = gpusampler.grade(fitted, field)["graded_s"]
    assert np.median(abs(graded / (seconds * np.exp(-0.11 * (sex == "F"))) - 1)[sex == "F"]) < 0.02
    assert np.ptp(fitted.posterior["shift_min"].sel(sex="F", age=30).mean("draw").values) < 8
