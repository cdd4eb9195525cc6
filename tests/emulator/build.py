"""Builds kernel source as a host library, once for each text."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

from gpusampler.backends.cuda.source import signatures

HERE = Path(__file__).parent
CACHE = HERE / "__pycache__" / "kernels"
COMPILER = None if os.name == "nt" else shutil.which("g++") or shutil.which("clang++")
FLAGS = ["-std=c++17", "-O2", "-fPIC", "-fno-strict-aliasing", "-fno-math-errno", "-fwrapv", "-w"]
DYNAMIC_SHARED = re.compile(r"extern __shared__ (?:__align__\(\d+\) )?([\w ]+?) (\w+)\[\];")


@cache
def build(source):
    text = '#include "cuda.h"\n' + DYNAMIC_SHARED.sub(
        r"\1* const \2 = (\1*)emulator::dynamic_shared;", source
    )
    text += "".join(f"\nEXPORT_KERNEL({name})" for name in signatures(source))
    headers = [header.read_text() for header in sorted(HERE.glob("*.h"))]
    library = CACHE / f"{hashlib.sha256(repr((text, headers, FLAGS)).encode()).hexdigest()[:20]}.so"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(library.with_suffix(".lock")):
        if not library.exists():
            partial = library.with_suffix(".partial")
            command = [COMPILER, *FLAGS, "-shared", "-I", HERE, "-x", "c++", "-", "-o", partial]
            result = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
            if result.returncode:
                raise RuntimeError(f"the kernel does not build on the host:\n{result.stderr}")
            partial.replace(library)
    return ctypes.CDLL(str(library))
