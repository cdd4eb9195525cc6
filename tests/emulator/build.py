"""Builds kernel source as a host library, once for each text."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock

from gpusampler.backends.cuda.source import signatures

HERE = Path(__file__).parent
CACHE = HERE / "__pycache__" / "kernels"
COMPILER = None if os.name == "nt" else shutil.which("g++") or shutil.which("clang++")
CAN_CHECK_RACES = sys.platform == "linux" and bool(shutil.which("g++"))
FLAGS = ["-std=c++17", "-O2", "-fPIC", "-fno-strict-aliasing", "-fvisibility=hidden", "-fwrapv", "-w"]
CHECKS = ["-O1", "-g1", "-fsanitize=thread,alignment,bounds", "-include", "races.h"]
DYNAMIC_SHARED = re.compile(r"extern __shared__ (?:__align__\(\d+\) )?([\w ]+?) (\w+)\[\];")


@cache
def build(source, check_races):
    text = '#include "cuda.h"\n' + DYNAMIC_SHARED.sub(
        r"\1* const \2 = (\1*)emulator::dynamic_shared;", source
    )
    text += "".join(f"\nEXPORT_KERNEL({name})" for name in signatures(source))
    flags = FLAGS + CHECKS * check_races
    headers = [header.read_text() for header in sorted(HERE.glob("*.h"))]
    library = CACHE / f"{hashlib.sha256(repr((text, headers, flags)).encode()).hexdigest()[:20]}.so"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(library.with_suffix(".lock")):
        if not library.exists():
            # Linking apart keeps the sanitizers' own libraries out.
            compiled, linked = library.with_suffix(".o"), library.with_suffix(".partial")
            _run([COMPILER, *flags, "-c", "-I", HERE, "-x", "c++", "-", "-o", compiled], text)
            _run([COMPILER, "-shared", compiled, "-o", linked])
            compiled.unlink()
            linked.replace(library)
    return ctypes.CDLL(str(library))


def name_lines(message, library):
    """Replace each @address in a message with its kernel file and line."""

    def line(match):
        frames = _run(["addr2line", "--inlines", "--basenames", "-e", library._name, match[1]])
        return " < ".join(re.findall(r"\w+\.cuh?:\d+", frames))

    return re.sub(r"@([0-9a-f]+)", line, message)


def _run(command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout
