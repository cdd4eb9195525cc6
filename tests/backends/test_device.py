import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from emulator import stand_in

from gpusampler.backends.cuda import device, source
from gpusampler.backends.select import select_backend
from gpusampler.core.errors import InputError, SamplingError


def test_arrays_cross_the_bus_in_one_copy_each_way(cuda_backend):
    rng = np.random.default_rng(0)
    arrays = [rng.random((7, 3)).T, np.arange(5, dtype=np.uint8), np.empty((0, 2)), np.array(2.5, np.float32)]
    before = replace(cuda_backend.counters)
    expected = [array.copy() for array in arrays]
    uploaded = cuda_backend.upload(*arrays)
    arrays[0][:] = 0
    for copy, original in zip(cuda_backend.download(*uploaded), expected, strict=True):
        np.testing.assert_array_equal(copy, original, strict=True)
    after = cuda_backend.counters
    assert (after.uploads - before.uploads, after.downloads - before.downloads) == (1, 1)
    assert after.bytes_up - before.bytes_up >= sum(array.nbytes for array in arrays)


@pytest.mark.parametrize(
    ("seed", "counter", "expected"),
    [  # Random123's known answers
        (2**64 - 1, [0xFFFFFFFF] * 4, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            0x299F31D0_A4093822,
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_published_numbers(cuda_backend, seed, counter, expected):
    outputs = cuda_backend.empty((4, np.uint32), (1, np.float32))
    (counters,) = cuda_backend.upload(np.array(counter, np.uint32))
    cuda_backend.kernel("probe", "random_words")(1, 32, seed, counters, 1, *outputs)
    words, uniform = cuda_backend.download(*outputs)
    assert words.tolist() == expected
    assert uniform == np.float32(expected[0] / 2**32)


def test_reductions_match_numpy(cuda_backend, primitives):
    values = np.random.default_rng(2).normal(size=(3, 96))
    outputs = cuda_backend.zeros((3, np.float64), (1, np.int64), (3, np.float64))
    cuda_backend.kernel("primitives", "totals")(3, 96, *cuda_backend.upload(values), *outputs)
    sums, rounded, largest = cuda_backend.download(*outputs)
    np.testing.assert_allclose(sums, values.sum(axis=1), rtol=1e-12)
    assert rounded == np.rint(values * 1000).sum()
    np.testing.assert_array_equal(largest, values[:, :32].max(axis=1))


def test_warp_operations_follow_cudas_rules(cuda_backend, primitives):
    (out,) = cuda_backend.empty(((4, 32), np.int32))
    cuda_backend.kernel("primitives", "lanes")(1, 32, out)
    up, down, chosen, ballot = cuda_backend.download(out)[0]
    assert up[8:16].tolist() == [8, 9, 10, 8, 9, 10, 11, 12]
    assert down[8:16].tolist() == [11, 12, 13, 14, 15, 13, 14, 15]
    assert chosen[::8].tolist() == [1, 9, 17, 25]
    assert set(ballot) == {1 << 2 | 1 << 18}


def reverse(backend, values):
    on_device, result = backend.upload(values, np.zeros_like(values))
    backend.kernel("primitives", "reverse")(1, 64, on_device, len(values), result, shared_bytes=values.nbytes)
    return backend.download(result)[0]


def test_all_of_the_shared_memory_can_be_used_and_no_more(cuda_backend, primitives):
    most = cuda_backend.kernel("primitives", "reverse").max_shared_bytes
    assert most > 48 * 1024
    values = np.arange(most // 4 + 1, dtype=np.float32)
    np.testing.assert_array_equal(reverse(cuda_backend, values[1:]), values[:0:-1])
    with pytest.raises(SamplingError, match="shared memory"):
        reverse(cuda_backend, values)


def test_threads_do_not_disturb_each_other(cuda_backend, primitives):
    inputs = np.random.default_rng(3).random((200, 500), dtype=np.float32)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda values: reverse(cuda_backend, values), inputs))
    np.testing.assert_array_equal(results, inputs[:, ::-1])


def test_mistaken_arguments_are_refused(cuda_backend, primitives):
    kernel = cuda_backend.kernel("primitives", "reverse")
    single, double = cuda_backend.upload(np.ones(4, np.float32), np.ones(4))
    with pytest.raises(TypeError, match="values needs a DeviceArray of float32"):
        kernel(1, 32, double, 4, single)
    with pytest.raises(TypeError, match="not ndarray"):
        kernel(1, 32, np.ones(1, np.float32), 1, single)
    with pytest.raises(TypeError, match="takes 3 arguments"):
        kernel(1, 32, single, 4)
    with pytest.raises(OverflowError):
        kernel(1, 32, single, np.int64(2**31), single)
    with pytest.raises(TypeError, match="download it first"):
        np.ones(4) + single


def test_running_out_of_memory_says_what_to_do(cuda_backend):
    with pytest.raises(
        SamplingError, match=r"Out of memory allocating 1,099,511,627,776 bytes.*: use fewer chains"
    ):
        cuda_backend.empty((2**40, np.uint8))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("cudaErrorMemoryAllocation: out of memory", "use fewer chains"),
        ("cudaErrorECCUncorrectable: uncorrectable ECC error encountered", "use device='cpu'"),
    ],
)
def test_a_failure_in_queued_work_is_one_clear_line(emulated, monkeypatch, text, advice):
    def fail(event):
        raise stand_in.CUDAError(text)

    monkeypatch.setattr(stand_in.Event, "synchronize", fail)
    with pytest.raises(SamplingError, match=rf"^the GPU, .* failed \({text}\): {advice}"):
        emulated.download(*emulated.upload(np.ones(3)))


def test_a_wait_leaves_the_core_free(emulated, monkeypatch):
    waits = []
    monkeypatch.setattr(stand_in.Event, "synchronize", lambda event: waits.append(event.block))
    emulated.download(*emulated.upload(np.ones(3)))
    assert waits == [True]


def test_a_compilers_refusal_is_one_clear_line(emulated, monkeypatch):
    def refuse(*_, **__):
        raise stand_in.CompileException('a.cu(1): warning: unused\na.cu(3): error: "x" is undefined\n  x;\n')

    monkeypatch.setattr(stand_in.RawKernel, "__init__", refuse)
    with pytest.raises(
        SamplingError, match=r'^a kernel does not compile .*\(3\): error: "x" is undefined\): '
    ):
        emulated.with_own_stream().kernel("probe", "random_words")


def test_the_compiler_is_given_ascii():
    files = sorted(source.kernel_folder().glob("*.cu"))
    assert not all(file.read_bytes().isascii() for file in files)
    assert all(source.load_source(file.stem, {}).isascii() for file in files)


def test_cupy_gets_a_folder_for_its_kernels_when_the_home_is_read_only(tmp_path):
    (tmp_path / "home").touch()
    (tmp_path / "cupy.py").write_text(
        "import os\n"
        "os.makedirs(os.getenv('CUPY_CACHE_DIR', os.path.expanduser('~/.cupy/kernel_cache')), exist_ok=True)"
    )
    folders = dict.fromkeys(["HOME", "USERPROFILE"], str(tmp_path / "home")) | {"TMPDIR": str(tmp_path)}
    code = "from gpusampler.backends.cuda.device import import_cupy; print(import_cupy().__file__)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | folders, capture_output=True
    )
    assert str(tmp_path).encode() in done.stdout, done.stderr


def test_streams_share_counters_but_no_arrays(emulated):
    other = emulated.with_own_stream()
    (values,) = other.upload(np.ones(3))
    assert other.counters is emulated.counters
    assert other.download(values)[0].tolist() == [1, 1, 1]
    with pytest.raises(stand_in.KernelFault, match="other than its own"):
        emulated.download(values)


def test_auto_takes_a_device_that_works(cuda_backend, monkeypatch):
    monkeypatch.setattr(device, "CudaBackend", lambda: cuda_backend)
    backend, reason = select_backend("auto")
    assert backend.name == "cuda"
    assert cuda_backend.description in reason


def test_only_auto_falls_back_from_a_device_that_fails(emulated, monkeypatch):
    def fail(*args):
        raise RuntimeError("cudaErrorInsufficientDriver:\nthe driver is too old")

    monkeypatch.setattr(device, "CudaBackend", lambda: emulated)
    monkeypatch.setattr(device.Kernel, "__call__", fail)
    backend, reason = select_backend("auto")
    assert backend.name == "cpu"
    assert reason.endswith("cudaErrorInsufficientDriver: the driver is too old")
    with pytest.raises(InputError, match=r"cannot use the cuda device: .*too old"):
        select_backend("cuda")


def test_missing_cupy_and_unknown_devices_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match="CuPy is not installed"):
        select_backend("cuda")
    with pytest.raises(InputError, match="choose from auto, cpu, cuda"):
        select_backend("gpu")


def test_choosing_the_cpu_loads_no_compiler():
    code = "import sys, gpusampler.backends.select as s; s.select_backend('cpu'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "gpusampler.backends.select" in loaded.split()
    assert not {"cupy", "numba"} & set(loaded.split())
