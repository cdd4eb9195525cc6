"""The package as users get it. Building and resolving need a package index, as installing does."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
SOURCES = ["pyproject.toml", "README.md", "LICENSE", ".gitignore", "gpusampler", "kernels", "data"]

# The fit runs on the emulator, from the kernel source that it finds.
USE = """
import sys
import gpusampler
from emulator import COMPILER, emulated_backend
from gpusampler.backends.cuda import source
from gpusampler.data.simulate import simulate_results
from gpusampler.run import fitting

if COMPILER:
    fitting.select_backend = lambda device: (emulated_backend(), "")
simulate_results(200).to_csv("results.csv", index=False)
where = "cuda" if COMPILER else "cpu"
gpusampler.fit("results.csv", "fit.h5", model="addp", device=where, chains=2, warmup=7, draws=4)
print(gpusampler.__file__, source.kernel_folder(), sep="\\n")
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def uv(*arguments):
    environment = os.environ | {"UV_PYTHON_DOWNLOADS": "never", "MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return run(find_uv_bin(), *arguments, "--python", sys.executable, env=environment)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's sources, committed afresh."""
    folder = tmp_path_factory.mktemp("repository")
    for name in SOURCES:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Sources"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def installed(repository, tmp_path_factory):
    """From a wheel built from the source archive, and from a git URL. Dependencies are this Python's."""
    folder = tmp_path_factory.mktemp("installed")
    uv("build", repository, "--out-dir", folder)
    origins = {"wheel": next(folder.glob("*.whl")), "git": f"git+{repository.as_uri()}"}
    for name, origin in origins.items():
        uv("pip", "install", "--no-deps", "--target", folder / name, origin)
    return folder


def files(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installation_holds_every_source_file(repository, installed, origin):
    expected = files(repository / "gpusampler")
    for source, target in [("kernels", "_kernels"), ("data/standards", "_standards")]:
        expected |= {target / path: text for path, text in files(repository / source).items()}
    assert files(installed / origin / "gpusampler") == expected


def test_an_installation_runs_a_fit_outside_the_checkout(installed, tmp_path):
    """The one from git holds the same files."""
    site = installed / "wheel"
    # -S leaves out the checkout, which an editable installation would put on the path.
    path = [site, sysconfig.get_path("purelib"), sysconfig.get_path("platlib"), ROOT / "tests"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}}
    package, kernels = run(sys.executable, "-S", "-c", USE, **options).splitlines()
    assert Path(package).is_relative_to(site)
    assert Path(kernels) == site / "gpusampler" / "_kernels"
    command = next(site.glob("*/gpusampler.exe" if os.name == "nt" else "bin/gpusampler"))
    assert "2 chains of 4 draws" in run(command, "summary", "fit.h5", **options)


@pytest.mark.skipif(sys.platform == "darwin", reason="CUDA does not run on macOS")
def test_every_kernel_compiles_with_cuda_12_too(tmp_path):
    """The `test` extra brings the newest compiler, which accepts more. The V100 is why users stay on 12."""
    uv("pip", "install", "--target", tmp_path, "cuda-toolkit[nvrtc]==12.*")
    code = """
from emulator import nvrtc
print(nvrtc.library())
for file, defines in dict(nvrtc.variants()).items():
    assert nvrtc.compile_kernels(file, defines, "sm_70")[1]
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT / "tests")])}
    assert tmp_path.name in run(sys.executable, "-c", code, env=environment)


@pytest.mark.parametrize(
    ("platform", "python", "extras"),
    [
        ("x86_64-manylinux_2_28", "3.11", ["cuda12", "dask"]),
        ("aarch64-manylinux_2_28", "3.13", ["cuda13", "dask"]),
        ("x86_64-pc-windows-msvc", "3.12", ["cuda13", "test"]),
        ("aarch64-apple-darwin", "3.13", ["cuda13", "test"]),
    ],
)
def test_dependencies_resolve_to_wheels(platform, python, extras):
    target = ["--python-platform", platform, "--python-version", python, "--only-binary", ":all:"]
    resolved = uv("pip", "compile", ROOT / "pyproject.toml", *target, *(f"--extra={x}" for x in extras))
    names = set(re.findall(r"^([\w-]+)==", resolved, re.MULTILINE))
    assert {"numba", "h5py"} <= names
    on_gpu = {f"cupy-{extras[0]}x", "nvidia-cuda-nvrtc" + "-cu12" * (extras[0] == "cuda12")}
    assert names & on_gpu == (set() if "darwin" in platform else on_gpu)
