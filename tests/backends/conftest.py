import shutil
from pathlib import Path

import pytest

from gpusampler.backends.cuda import source


@pytest.fixture
def primitives(tmp_path, monkeypatch):
    """Adds primitives.cu to the kernels that a back end can find."""
    shutil.copytree(source.kernel_folder(), tmp_path, dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_name("primitives.cu"), tmp_path)
    monkeypatch.setattr(source, "kernel_folder", lambda: tmp_path)
