"""The `stable` rule: what it measures, and how a run that meets it ends."""

import warnings

import numpy as np
import pytest
from runs import progress_of

import gpusampler
from gpusampler.core.protocols import Role, Variable
from gpusampler.mcmc import stability
from gpusampler.run import supervision
from gpusampler.trace.reading import mark_convergence

# Its chains lie 0.3 apart in one entry, which fails R-hat for ever and is within the tolerance.
STABLE = "fit values.txt --model stable-toy --device cpu -o run.h5 --option apart=0.3"


def noise(*shape):
    return np.random.default_rng(0).standard_normal((4, 200, *shape))


@pytest.mark.parametrize(
    ("error", "typical", "tolerance"),
    [
        (stability.forecast_error, [200, 210, 230], 0.02 * 30),
        (stability.share_error, [0.1, 0.3, np.nan], 0.005),
        (stability.segment_error, [900, 1500, np.nan], 0.002 * 1500),
    ],
    ids=["forecast", "share", "segment"],
)
@pytest.mark.parametrize("size", [0.8, 1.2])
def test_drift_and_disagreement_are_measured_in_tolerances(error, typical, tolerance, size):
    draws = typical + 0.01 * tolerance * noise(3)
    assert error(draws) < 0.01
    drifting, apart = draws.copy(), draws.copy()
    drifting[:, :, 1] += size * tolerance * np.linspace(-1, 1, 200)  # the halves differ by `size`
    apart[2, :, 1] += 4 * size * tolerance  # which moves the pooled answer by `size`
    assert error(drifting) == pytest.approx(size, rel=0.02)
    assert error(apart) == pytest.approx(size, rel=0.02)


def test_an_uncertain_share_is_judged_against_its_posterior_sd():
    shares = 0.5 + 0.1 * noise(1)
    shares[0] += 0.05
    assert stability.monte_carlo_error(shares) > 0.01
    assert stability.share_error(shares) < 1


@pytest.mark.parametrize(
    ("chains", "halves", "stable"),
    [(0.02, 0.02, True), (0, 0.5, False), (1, 0, False)],
    ids=["agreed", "a shared jump of 1 sd", "two chains 2 sd from the others"],
)
def test_densities_that_lie_evenly_around_their_pool_do_not_agree(chains, halves, stable):
    rng, sides = np.random.default_rng(0), np.array([[-1], [1]])
    points = rng.standard_normal(20_000) + max(chains, halves) * np.tile([-1, 1], 10_000)
    by_chain, by_half = (-((points - apart * sides) ** 2) / 2 for apart in (chains, halves))
    assert (stability.predictive_density_error(np.tile(by_chain, (2, 1)), by_half) <= 1) == stable


def test_an_undefined_answer_is_not_stable():
    draws = 1 + 1e-5 * noise(2)
    draws[1, 7, 0] = np.nan
    assert not stability.judge([("a segment", stability.segment_error(draws))]).stable


def test_chains_that_share_a_start_are_read_as_one():
    values = np.arange(8)[:, None] // 4 * 100 + np.arange(10)
    draws = stability.StoredDraws({"x": values}, {"x": Variable(Role.JUDGED)}, 6, superchain=4)
    assert draws.read("x", most=12).tolist() == [
        [at + x for x in (0, 2, 4) for _ in range(4)] for at in (0, 100)
    ]


def test_one_stray_chain_cannot_hide_among_those_that_shared_its_start():
    values = np.zeros((32, 40)) + 0.07 * (np.arange(32) == 5)[:, None]
    draws = stability.StoredDraws(
        {"log_density": values}, {"log_density": Variable(Role.AGREED)}, 40, superchain=4
    )
    assert stability.recorded_density_error(draws) == pytest.approx(3.5)


def test_a_stable_fit_ends_with_0_and_is_never_called_converged(cli):
    status, _, errors = cli(STABLE)
    assert (status, errors[-1].split(",")[0]) == (0, "Stable")
    fit = gpusampler.open_fit("run.h5")
    assert (fit.attrs["status"], fit.attrs["converged"]) == ("stable", 0)
    assert cli("summary run.h5")[1].startswith("stable-toy: stable (")
    with warnings.catch_warnings(action="error"):
        table = mark_convergence(gpusampler.summary(fit), fit)
    assert table["r_hat"].max() > 1.01
    assert "fit_converged" not in table
    assert table.attrs["converged"] is False
    assert cli("resume run.h5")[0] == 0
    assert progress_of("run.h5").draws == fit.attrs["draws"]


@pytest.mark.parametrize(
    ("options", "worst"),
    [
        ("--option drift=0.05", "a shift at"),
        ("--option disagree=0.01", "the density at"),
        ("--chains 3", "shift_min"),
        ("--until-converged", "shift_min"),
        ("--model toy", "shift_min"),
    ],
)
def test_what_keeps_a_run_from_ending_as_stable(cli, monkeypatch, options, worst):
    monkeypatch.setattr(supervision, "DEFAULT_DRAWS", 400)
    line = STABLE.replace("--model stable-toy", "") if "--model" in options else STABLE
    status, _, errors = cli(f"{line} {options}")
    assert (status, progress_of("run.h5").status) == (3, "out of budget")
    assert f"worst: {worst}" in errors[-2]


def test_a_run_remembers_that_it_must_converge(cli, monkeypatch):
    monkeypatch.setattr(supervision, "DEFAULT_DRAWS", 60)
    assert cli(STABLE)[0] == 0
    assert cli("resume run.h5 --until-converged")[0] == 3
    assert cli("resume run.h5")[0] == 3
    assert cli("resume run.h5 --until-stable")[0] == 0


def test_a_fixed_number_of_draws_is_judged_at_its_end(cli, refused):
    status, _, errors = cli(f"{STABLE} --draws 20")
    assert (status, errors[-1]) == (3, "To go on: gpusampler resume run.h5 --until-stable")
    assert cli("resume run.h5 --draws 77")[0] == 0
    assert (progress_of("run.h5").status, progress_of("run.h5").draws) == ("stable", 77)
    refused(f"{STABLE} --force --draws 9 --until-converged", "not both")
    cli("fit TOY -o other.h5 --draws 5")
    refused("resume other.h5 --until-stable", "model toy has no rule for stable")
