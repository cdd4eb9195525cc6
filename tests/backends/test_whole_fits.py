"""Whole short fits of the finishing-time models, through the product's launch code."""

import numpy as np
import pytest

import gpusampler
from gpusampler.backends.cuda import device, shifted
from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.select import CpuBackend
from gpusampler.core.errors import SamplingError
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish.forms import FINISH_MODELS


@pytest.fixture(autouse=True)
def cuda_device(cuda_backend, monkeypatch):
    monkeypatch.setattr(device, "CudaBackend", lambda: cuda_backend)


@pytest.fixture(scope="module")
def results():
    field = simulate_results(400, races=2)
    return field.assign(age=np.where(field.age < 40, 30, 50))


def fit(results, output=None, **options):
    return gpusampler.fit(results, output, **{"chains": 2, "chains_per_launch": 2, "warmup": 8} | options)


class Shadowed(shifted.CudaShifted):
    """Checks each call against the CPU. Whole chains would drift apart, as trajectories magnify rounding."""

    def __init__(self, backend, field):
        super().__init__(backend, field)
        self.twin = kernels_on(CpuBackend()).shifted(field)

    def sweep(self, *arguments):
        own, twin = super().sweep(*arguments), self.twin.sweep(*arguments)
        assert np.abs(own.sizes - twin.sizes).sum() <= 2  # a uniform may fall on a boundary
        np.testing.assert_allclose(own.squares, twin.squares, rtol=0.02)
        return own

    def likelihood(self, *arguments, **options):
        own, twin = super().likelihood(*arguments, **options), self.twin.likelihood(*arguments, **options)
        sound = np.abs(twin.value) < 1e4  # not a diverged proposal
        np.testing.assert_allclose(own.value[sound], twin.value[sound], atol=0.01)
        np.testing.assert_allclose(own.gradient[sound], twin.gradient[sound], rtol=1e-3, atol=0.1)
        return own

    def trajectory(self, warp, position, momentum, dynamics):
        short = warp, position, momentum, dynamics._replace(steps=2)
        own, twin = super().trajectory(*short)[0], self.twin.trajectory(*short)[0]
        np.testing.assert_allclose(own.log_sigma, twin.log_sigma, atol=1e-3)
        return super().trajectory(warp, position, momentum, dynamics)


@pytest.mark.parametrize("model", FINISH_MODELS)
def test_a_whole_fit_agrees_with_the_cpu_at_every_call(results, model, cuda_backend, monkeypatch):
    monkeypatch.setattr("gpusampler.backends.kernels.CudaShifted", Shadowed)
    launches = cuda_backend.counters.launches
    fitted = fit(results, model=model, device="cuda", warmup=14, draws=4)
    assert fitted.attrs["device"] == "cuda"
    assert cuda_backend.counters.launches > launches + 18 * 5
    assert fitted.sample_stats["mixture_acceptance"].mean() > 0.3
    assert 10 < fitted.posterior["sigma_min"].mean() < 1.2 * results.finish_s.std() / 60  # one cluster


def test_a_resumed_fit_equals_an_uninterrupted_one(results, tmp_path):
    options = {"model": "addp", "device": "cuda", "chains": 4}  # two batches, in threads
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


def test_a_full_gpu_stops_the_fit_with_advice_and_loses_nothing(results, tmp_path, cuda_backend, monkeypatch):
    path, empty = tmp_path / "fit.h5", type(cuda_backend).empty
    fit(results, path, model="addp", device="cuda", draws=2)

    def crowded(backend, *layouts):
        return empty(backend, *layouts, *[(2**40, np.uint8)] * (len(layouts) > 2))

    monkeypatch.setattr(type(cuda_backend), "empty", crowded)
    with pytest.raises(SamplingError, match=r"Out of memory .* use fewer chains"):
        gpusampler.resume(path, draws=4, device="cuda")
    assert gpusampler.resume(path, draws=4, device="cpu").posterior.sizes["draw"] == 4
