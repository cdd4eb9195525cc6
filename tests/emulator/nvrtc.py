"""Compiles kernels with NVRTC, which needs no driver when it is called directly."""

import ctypes
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gpusampler.backends.cuda.source import COMPILER_OPTIONS, kernel_folder, load_source

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # which it adds to every kernel


@dataclass(frozen=True)
class Resources:
    registers: int
    shared_bytes: int
    stack_bytes: int
    spilled_bytes: int


def variants():
    """Every kernel file, with the defines of each of its `// compile with: NAME=1 OTHER=2` lines."""
    for path in sorted(kernel_folder().glob("*.cu")):
        for line in re.findall(r"^// compile with:(.*)$", path.read_text(encoding="utf-8"), re.MULTILINE) or [
            ""
        ]:
            yield path.stem, {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}


@cache
def library():
    """NVRTC from NVIDIA's wheel, or None."""
    for folder in sys.path:
        for pattern in ("libnvrtc{}.so.*", "nvrtc{}64_*.dll"):
            found = [sorted(Path(folder, "nvidia").rglob(pattern.format(part))) for part in ("-builtins", "")]
            if all(found):
                ctypes.CDLL(str(found[0][0]), ctypes.RTLD_GLOBAL)
                return ctypes.CDLL(str(found[1][0]))
    return None


def compile_kernels(file, defines, architecture):
    """The machine code of `file`.cu, and the resources of each kernel in it."""
    nvrtc, program = library(), ctypes.c_void_p()
    source = load_source(file, defines).encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, f"{file}.cu".encode(), 0, None, None)
    options = [*COMPILER_OPTIONS, *CUPY_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v", "--no-cache"]
    failed = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    )

    def output(kind):
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{kind}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{kind}"](program, buffer)
        return buffer.raw

    log, cubin = output("ProgramLog").decode(), output("CUBIN")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if failed:
        raise RuntimeError(f"{file}.cu does not compile:\n{log}")
    reports = log.split("Compiling entry function '")[1:]
    return cubin, {report.partition("'")[0]: _resources(report) for report in reports}


def _resources(report):
    def total(unit):
        return sum(map(int, re.findall(rf"(\d+) {unit}", report)))

    return Resources(
        total("registers"), total("bytes smem"), total("bytes stack frame"), total("bytes spill")
    )
