"""A digest of all that decides a kernel's machine code.

It is taken from the functions and constants in memory, so it describes the code that is compiled even if
the files have changed since they were imported. Comments, docstrings and install paths do not count.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np

_LIBRARIES = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names}  # their versions stand for them
_TOOLS = (
    sys.version,
    numba.__version__,
    llvmlite.__version__,
    np.__version__,
    sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and name not in ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS")
    ),
    # These teach Numba operators and fields, which kernels use without naming them.
    [
        hashlib.sha256(Path(__file__).with_name(f"{name}.py").read_bytes()).hexdigest()
        for name in ("internals", "jit", "simd")
    ],
)


def fingerprint(*parts: Any) -> str:
    """Of functions, with all that they call and read, and of plain values."""
    functions: list[FunctionType] = []
    description = [_TOOLS, _described(parts, functions)]
    places = {function: place for place, function in enumerate(functions)}
    for function in functions:  # which grows as we go
        digest, called = _examined(function)
        for other in called:
            if other not in places:
                places[other] = len(functions)
                functions.append(other)
        description.append((digest, [places[other] for other in called]))
    return _digest(description)


def _digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _described(value: Any, functions: list[FunctionType]) -> Any:
    """Something whose `repr` is complete, but for the functions, which are added to the list."""
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", ()), [_described(item, functions) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_argcount, _described(value.co_consts, functions)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(function := getattr(value, "__wrapped__", value), FunctionType):
        if not _is_library(function.__module__):
            functions.append(function)
        return function.__module__, function.__qualname__, getattr(value, "targetoptions", None)
    return value


@cache
def _examined(function: FunctionType) -> tuple[str, list[FunctionType]]:
    """The digest of a function's own code and of the values that it names, and the functions among them."""
    code, called = function.__code__, list[FunctionType]()
    if function.__doc__ and code.co_consts[:1] == (function.__doc__,):
        code = code.replace(co_consts=(None, *code.co_consts[1:]))
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    used = list(_looked_up(sorted(set(_names_in(code))), function.__globals__))
    return _digest(_described((code, function.__defaults__, enclosed, used), called)), called


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _looked_up(names: list[str], namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """What these names can mean there, alone or after a module's name."""
    for name in filter(namespace.__contains__, names):
        value = namespace[name]
        yield name, value
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            yield from _looked_up([other for other in names if other != name], vars(value))


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
