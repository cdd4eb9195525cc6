"""Whole short fits of the finishing-time models, through the product's launch code."""

import numpy as np
import pytest
from shadowed import ShadowedChains, ShadowedSummariser

import gpusampler
from gpusampler.backends.cuda import device
from gpusampler.core.errors import SamplingError
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish import family
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.finish.moves import sampler


@pytest.fixture(autouse=True)
def cuda_device(cuda_backend, monkeypatch):
    monkeypatch.setattr(device, "CudaBackend", lambda: cuda_backend)
    # Short trajectories, as the emulator would spend nearly all of its time in them.
    monkeypatch.setattr(sampler, "BASE_DURATION", 1)
    monkeypatch.setattr(sampler, "DURATIONS", dict.fromkeys(sampler.DURATIONS, 0.1))


@pytest.fixture(scope="module")
def results():
    field = simulate_results(400, races=2)
    return field.assign(age=np.where(field.age < 40, 30, 50))


def fit(results, output=None, **options):
    return gpusampler.fit(results, output, **{"chains": 2, "chains_per_launch": 2, "warmup": 8} | options)


@pytest.mark.parametrize("model", FINISH_MODELS)
def test_a_whole_fit_agrees_with_the_cpu_at_every_call(results, model, cuda_backend, monkeypatch):
    monkeypatch.setattr("gpusampler.backends.kernels.CudaChains", ShadowedChains)
    monkeypatch.setattr("gpusampler.backends.kernels.CudaSummariser", ShadowedSummariser)
    launches = cuda_backend.counters.launches
    fitted = fit(results, model=model, device="cuda", warmup=14, draws=4)
    assert fitted.attrs["device"] == "cuda"
    assert cuda_backend.counters.launches > launches + 18 * 5
    assert fitted.sample_stats["mixture_acceptance"].mean() > 0.3
    assert 10 < fitted.posterior["sigma_min"].mean() < 1.2 * results.finish_s.std() / 60  # one cluster


@pytest.mark.parametrize("cuda_backend", ["emulated"], indirect=True)
@pytest.mark.parametrize("model", ["fair", "cluster-shifts"])
def test_an_iteration_has_no_races(results, model, cuda_backend, race_checked, monkeypatch):
    monkeypatch.setattr(device, "CudaBackend", lambda: race_checked)
    monkeypatch.setattr(sampler, "MOST_CURVE_STEPS", 1)
    fitted = fit(results[::8], model=model, device="cuda", warmup=0, draws=1)
    assert np.isfinite(fitted.posterior["log_likelihood"]).all()


@pytest.mark.parametrize("model", ["fair", "cluster-shifts"])
def test_a_resumed_fit_equals_an_uninterrupted_one(results, tmp_path, model):
    options = {"model": model, "device": "cuda", "chains": 2, "chains_per_launch": 1}  # in threads
    whole = fit(results, draws=4, **options)
    fit(results, tmp_path / "fit.h5", draws=2, **options)
    resumed = gpusampler.resume(tmp_path / "fit.h5", draws=4, device="cuda")
    np.testing.assert_array_equal(resumed.posterior["shift_min"], whole.posterior["shift_min"])


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_fit_resumes_on_the_other_device(results, tmp_path, first, second):
    begun = (
        fit(results, tmp_path / "fit.h5", model="addp", device=first, draws=2).posterior["sigma_min"].values
    )
    resumed = gpusampler.resume(tmp_path / "fit.h5", draws=4, device=second)
    assert resumed.attrs["device"] == second
    np.testing.assert_array_equal(resumed.posterior["sigma_min"][:, :2], begun)
    assert np.isfinite(resumed.posterior["sigma_min"][:, 3]).all()


def test_auto_looks_for_a_gpu_only_where_one_pays(results, tmp_path, cuda_backend, monkeypatch, capsys):
    opened, options = [], {"model": "addp", "warmup": 0, "draws": 1}
    monkeypatch.setattr(device, "CudaBackend", lambda: opened.append(1) or cuda_backend)
    monkeypatch.setattr(family, "GPU_ROWS", 401)
    assert fit(results, progress=True, **options).attrs["device"] == "cpu"
    assert "Device: cpu; 400 rows are too few for a GPU to pay" in capsys.readouterr().err
    assert not opened
    assert fit(results, chains=5, chains_per_launch=5, **options).attrs["device"] == "cuda"
    fit(results, tmp_path / "fit.h5", device="cuda", **options)
    assert gpusampler.resume(tmp_path / "fit.h5", draws=2).attrs["device"] == "cuda"


def test_a_full_gpu_stops_the_fit_with_advice_and_loses_nothing(results, tmp_path, cuda_backend, monkeypatch):
    path, empty = tmp_path / "fit.h5", type(cuda_backend).empty
    fit(results, path, model="addp", device="cuda", draws=2)

    def crowded(backend, *layouts):
        return empty(backend, *layouts, *[(2**40, np.uint8)] * (len(layouts) > 2))

    monkeypatch.setattr(type(cuda_backend), "empty", crowded)
    with pytest.raises(SamplingError, match=r"Out of memory .* use fewer chains"):
        gpusampler.resume(path, draws=4, device="cuda")
    assert gpusampler.resume(path, draws=4, device="cpu").posterior.sizes["draw"] == 4


def test_a_last_race_that_is_wholly_held_out(results):
    field = results.iloc[:101].assign(race=["hill"] * 50 + ["park"] * 50 + ["zoo"])
    fitted = fit(field, model="h-addp", device="cuda", draws=4, holdout=0.2)
    assert fitted.constant_data["held_out"][-1]
    assert fitted.sample_stats["mixture_acceptance"].mean() > 0.3
