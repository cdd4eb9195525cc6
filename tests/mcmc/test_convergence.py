"""The diagnostics are those of arviz-stats, and a run stops when the rule holds for all that is judged."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

import gpusampler
from gpusampler.core.protocols import Role, Variable
from gpusampler.mcmc import convergence
from gpusampler.mcmc.convergence import ConvergenceCheck, next_check
from gpusampler.mcmc.diagnostics import diagnose
from gpusampler.run import supervision as run


def awkward_chains(chains, length):
    rng = np.random.default_rng(length)
    noise = rng.standard_normal((4, chains, length))
    memory = np.array([0, 0.6, 0.98, -0.7])[:, None]
    for at in range(1, length):
        noise[..., at] += memory * noise[..., at - 1]
    number = np.arange(chains)[:, None]
    others = [
        noise[0] + number,
        noise[0] * (1 + number),
        np.round(noise[1]),
        rng.standard_cauchy(noise[0].shape),
    ]
    return np.concatenate([noise, others])


@pytest.mark.parametrize(("chains", "length"), [(2, 8), (3, 33), (4, 100), (4, 501), (16, 50)])
def test_r_hat_and_ess_equal_those_of_arviz_stats(chains, length):
    draws = awkward_chains(chains, length)
    r_hat, ess = diagnose(draws)
    np.testing.assert_allclose(r_hat, array_stats.rhat(draws), rtol=1e-10)
    np.testing.assert_allclose(ess, array_stats.ess(draws), rtol=1e-8)


def nested_r_hat(draws):
    """The library's, given each half as a chain in a superchain of halves. It would split them again."""
    chains, half = len(draws), draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]]).astype(float)
    scores = (array_stats._z_scale(each) for each in (halves, np.abs(halves - np.median(halves))))
    superchains = np.arange(2 * chains) // 4
    return max(array_stats.rhat_nested(each, superchains, method="identity") for each in scores)


def test_nested_r_hat_equals_that_of_arviz_stats_on_the_halves():
    draws = awkward_chains(32, 21)
    np.testing.assert_allclose(diagnose(draws, superchain=4)[0], list(map(nested_r_hat, draws)), rtol=1e-10)


def test_nested_r_hat_sees_a_drift_that_all_chains_share():
    noise = np.random.default_rng(0).standard_normal((50, 32, 200))
    assert diagnose(noise, superchain=4)[0].max() < 1.01
    assert diagnose(noise + np.linspace(0, 1, 200), superchain=4)[0].min() > 1.02


def meets_rule(posterior, draws):
    """The rule, stated afresh with the library's functions."""
    shifts = posterior["shift_min"].to_numpy().reshape(*posterior["sigma_min"].shape, -1)
    judged = np.concatenate([posterior["sigma_min"].to_numpy()[None], np.moveaxis(shifts, 2, 0)])[..., :draws]
    gap = np.ptp(posterior["density"].to_numpy()[:, :draws].mean(axis=1))
    return array_stats.rhat(judged).max() <= 1.01 and array_stats.ess(judged).min() >= 400 and gap <= 0.02


@pytest.mark.parametrize(("memory", "chains"), [(0.0, 4), (0.6, 2), (0.5, 8)])
def test_a_run_stops_at_the_first_check_that_meets_the_rule(fit, memory, chains):
    result = fit(chains=chains, options={"memory": memory, "ages": 10})
    checks = [next_check(0, chains)]
    while checks[-1] < result.attrs["draws"]:
        checks.append(next_check(checks[-1], chains))
    assert (result.attrs["converged"], checks[-1]) == (1, result.attrs["draws"])
    assert [meets_rule(result["posterior"], draws) for draws in checks] == [False] * (len(checks) - 1) + [
        True
    ]
    assert gpusampler.summary(result).loc["clusters", "r_hat"] > 1.01  # shown, and not waited for


@pytest.mark.parametrize(
    ("option", "worst"), [("apart=0.3", "shift_min[F,42]"), ("disagree=0.008", "density")]
)
def test_one_quantity_in_which_chains_differ_prevents_convergence(cli, monkeypatch, option, worst):
    monkeypatch.setattr(run, "DEFAULT_DRAWS", 700)
    status, _, errors = cli(f"fit TOY -o run.h5 --option {option}")
    assert status == 3
    assert errors[-2].startswith("Out of budget and saved, not converged: 700 draws")
    assert worst in errors[-2]


def test_a_fixed_number_of_draws_is_judged_at_its_end_on_every_quantity(cli):
    assert cli("fit TOY -o long.h5 --draws 700")[0] == 0
    status, _, errors = cli("fit TOY -o short.h5 --draws 60 --option ages=40")
    judged = gpusampler.summary("short.h5").query("role == 'judged'")
    assert status == 3
    assert f"R-hat {judged['r_hat'].max():.3f}, ESS {judged['ess_bulk'].min():.0f}" in errors[-2]


def test_many_chains_share_starts_in_fours_and_are_judged_by_nested_r_hat(fit):
    result = fit(chains=32, chains_per_launch=16, warmup=0, draws=8, options={"memory": 0.9999})
    draws = result["posterior"]["sigma_min"].to_numpy()
    starts = draws[:, 0].reshape(8, 4)
    assert np.ptp(starts, axis=1).max() < 0.2 < starts[:, 0].std()
    expected = nested_r_hat(draws)
    assert gpusampler.summary(result).loc["sigma_min", "r_hat"] == pytest.approx(expected)


@pytest.fixture
def mixed():
    return np.random.default_rng(0).standard_normal((4, 1000, 200))


def judge():
    return ConvergenceCheck({"x": Variable(Role.JUDGED, ("entry",))}, {}, 1, 1)


@pytest.mark.parametrize("fault", ["shifted", "stuck", "missing"])
@pytest.mark.parametrize("entry", [0, 77, 199])
def test_a_single_bad_entry_is_found_wherever_it_lies(mixed, fault, entry):
    assert judge().check({"x": mixed}, 1000).converged
    if fault == "shifted":
        mixed[2, :, entry] += 0.5
    elif fault == "stuck":
        mixed[:, :, entry] = np.arange(4)[:, None]
    else:
        mixed[1, 5, entry] = np.nan
    verdict = judge().check({"x": mixed}, 1000)
    assert (verdict.converged, verdict.worst) == (False, f"x[{entry}]")


def test_chains_that_never_move_have_not_converged():
    assert not judge().check({"x": np.ones((4, 1000, 3))}, 1000).converged


def test_a_repeated_failure_measures_only_a_few_entries(mixed, monkeypatch):
    mixed[2, :, 150] += 0.5
    watcher, measured, figures = judge(), [], convergence.entry_figures
    watcher.check({"x": mixed}, 900)
    monkeypatch.setattr(convergence, "entry_figures", lambda *x: measured.extend(x[1]) or figures(*x))
    assert not watcher.check({"x": mixed}, 1000).converged
    assert 150 in measured
    assert len(measured) < 20
