import pytest
from emulator import nvrtc

from gpusampler.backends.cuda.source import load_source, signatures

pytestmark = pytest.mark.skipif(nvrtc.library() is None, reason="NVRTC is not installed")


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize(("file", "defines"), list(nvrtc.variants()), ids=str)
def test_every_kernel_compiles_without_spills(file, defines, architecture):
    _, kernels = nvrtc.compile_kernels(file, defines, architecture)
    assert kernels
    assert kernels.keys() == signatures(load_source(file, defines)).keys()
    for name, resources in kernels.items():
        assert resources.registers > 0
        assert resources.spilled_bytes == 0, name
        assert resources.stack_bytes == 0, f"{name} keeps an array in local memory"
