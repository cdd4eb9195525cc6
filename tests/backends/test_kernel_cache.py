import importlib
import os
import sys
import tempfile
from pathlib import Path

import numba
import pytest

from gpusampler.backends.cache_folders import cache_folders
from gpusampler.backends.cpu import kernel_cache

FILES = {
    "constants": "OFFSET = 1\n",
    "parts": "import numba\n@numba.njit(forceinline=True)\ndef scaled(x):\n    return 2 * x\n",
    "main": "from gpusampler.backends.cpu.simd import kernel\n"
    "from toy_kernels.constants import OFFSET\nfrom toy_kernels.parts import scaled\n"
    "@kernel\ndef answer(x):\n    return scaled(x) + OFFSET\n",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    for name in ("toy_kernels", "temp"):
        (tmp_path / name).mkdir()
    for name, text in FILES.items():
        (tmp_path / f"toy_kernels/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda *_: tmp_path / "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path / "toy_kernels"


def fresh_run(x=10):
    """The answer of a newly imported kernel, and whether it came from the cache."""
    for name in [name for name in sys.modules if name.startswith("toy_kernels")]:
        del sys.modules[name]
    kernel = importlib.import_module("toy_kernels.main").answer
    return kernel(x), bool(kernel.stats.cache_hits)


def test_a_change_to_anything_inlined_compiles_again(package):
    assert [fresh_run(), fresh_run()] == [(21, False), (21, True)]
    (package / "parts.py").write_text(FILES["parts"].replace("2 *", "3 *"))
    assert fresh_run() == (31, False)
    (package / "constants.py").write_text("OFFSET = 5\n")
    assert [fresh_run(), fresh_run()] == [(35, False), (35, True)]
    assert len(list(package.glob("__pycache__/*"))) == 1


def test_each_processor_and_signature_has_a_file_of_its_own(package, monkeypatch):
    assert [fresh_run(), fresh_run(0.25)] == [(21, False), (1.5, False)]
    before = {file: file.read_bytes() for file in package.glob("__pycache__/*")}
    with monkeypatch.context() as patch:
        patch.setattr(numba.core.codegen.JITCPUCodegen, "magic_tuple", lambda _: ("x86_64", "other", "+sse2"))
        assert fresh_run() == (21, False)
    after = {file: file.read_bytes() for file in package.glob("__pycache__/*")}
    assert len(after) == 3 and before.items() < after.items()
    assert fresh_run() == (21, True)


@pytest.mark.parametrize(("blocked", "kept_in"), [(1, "home"), (2, "temp"), (3, None)])
def test_read_only_folders_are_passed_over(blocked, kept_in, package):
    """A file in a folder's place stops even root."""
    if blocked == 3:
        (package.parent / "temp").rmdir()
    for path in [package / "__pycache__", package.parent / "home", package.parent / "temp"][:blocked]:
        path.touch()
    assert [fresh_run(), fresh_run()] == [(21, False), (21, kept_in is not None)]
    folders = [file.relative_to(package.parent).parts[0] for file in package.parent.rglob("*.kernel")]
    assert folders == [kept_in] * (kept_in is not None)


def test_a_damaged_file_and_a_full_disk_cost_only_a_compilation(package, monkeypatch):
    def full(*_):
        raise OSError(122, "Disk quota exceeded")

    fresh_run()
    (file,) = package.glob("__pycache__/*")
    os.truncate(file, 100)
    monkeypatch.setattr(Path, "write_bytes", full)
    assert fresh_run() == (21, False)


@pytest.mark.skipif(os.name == "nt", reason="each user has their own temporary files")
def test_a_temporary_folder_that_others_can_write_is_not_used(package):
    (folder,) = cache_folders()
    folder.chmod(0o777)
    assert list(cache_folders()) == []
