"""The text of the CUDA kernels, and the parameter types that it declares."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

COMPILER_OPTIONS = ("--std=c++17",)

_PACKAGE = Path(__file__).parents[2]
_INCLUDE = re.compile(r'^#include "(.+)".*$', re.MULTILINE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r'extern "C"\s+__global__\s[^{;]*?(\w+)\s*\(([^()]*)\)\s*\{')
_TYPES = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "unsigned int": "uint32",
    "uint": "uint32",  # as in uint4
    "long long": "int64",
    "unsigned long long": "uint64",
    "float": "float32",
    "double": "float64",
}


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel. A pointer to a vector type, such as float4, has its elements' dtype."""

    name: str
    dtype: np.dtype
    is_pointer: bool


def kernel_folder() -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    installed = _PACKAGE / "_kernels"
    return installed if installed.is_dir() else _PACKAGE.parent / "kernels"


def load_source(file: str, defines: Mapping[str, int]) -> str:
    """`file`.cu as one self-contained text, so that the compiler's cache sees any change to a header.

    It is ASCII, because CuPy writes it to a file in the locale's encoding, which may have no Greek letters.
    """
    included: set[str] = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = (kernel_folder() / name).read_text(encoding="utf-8").replace("#pragma once", "")

        def include(match: re.Match[str]) -> str:
            next_line = text.count("\n", 0, match.end()) + 2
            return f'{expand(match[1])}\n#line {next_line} "{name}"'

        return f'#line 1 "{name}"\n{_INCLUDE.sub(include, text)}'

    header = "".join(f"#define {name} {int(value)}\n" for name, value in sorted(defines.items()))
    return header + expand(f"{file}.cu").encode("ascii", "backslashreplace").decode()


def signatures(source: str) -> dict[str, tuple[Parameter, ...]]:
    """The parameters of each `extern "C" __global__` function."""
    return {
        name: tuple(_parameter(declaration) for declaration in parameters.split(","))
        for name, parameters in _KERNEL.findall(_COMMENT.sub("", source))
    }


def _parameter(declaration: str) -> Parameter:
    *words, name = (word for word in re.findall(r"\w+", declaration) if word not in ("const", "__restrict__"))
    scalar = " ".join(words).rstrip("24")
    if scalar not in _TYPES:
        raise TypeError(f"kernel parameter {name!r} needs a built-in type, not {' '.join(words)!r}")
    return Parameter(name, np.dtype(_TYPES[scalar]), "*" in declaration)
