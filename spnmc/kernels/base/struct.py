"""A struct of arrays that Python owns and kernels reach through one pointer.

Inside a kernel `net.edge_count[edge]` is a plain load: no reference count, no wrapping of negative
indices, and nothing to copy on a call. This half needs no Numba; `jit` teaches Numba the layout.
"""

from __future__ import annotations

import sys
from ctypes import addressof, c_char
from functools import cache
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, get_args

import numpy as np

Constant = Annotated[int, int]  # an int that no kernel changes
Bytes = Annotated[np.ndarray, np.uint8]
Int16s = Annotated[np.ndarray, np.int16]
UInt16s = Annotated[np.ndarray, np.uint16]
Int32s = Annotated[np.ndarray, np.int32]
Int64s = Annotated[np.ndarray, np.int64]
Float32s = Annotated[np.ndarray, np.float32]
Float64s = Annotated[np.ndarray, np.float64]

CACHE_LINE = 64
LANE_BITS = 5
LANES = 2**LANE_BITS  # rows that one upward pass evaluates
CHUNK = 16  # a number for "yes" and one for "no", for each of eight features: one cache line
HALF = CHUNK // 2


class Struct:
    """Each annotated field takes an 8-byte slot: an int, a float, or an array's address."""

    FIELDS: ClassVar[dict[str, tuple[int, Any]]]  # name: (slot, int or float or the array's dtype)
    CONSTANTS: ClassVar[set[str]]  # the fields that only Python sets, arrays' addresses among them
    _slots: np.ndarray

    def __init_subclass__(cls) -> None:
        hints = {
            name: _evaluated(hint, base.__module__)
            for base in reversed(cls.__mro__)
            if base is not Struct
            for name, hint in get_annotations(base).items()
        }
        names = list(hints)
        cls.FIELDS = {
            name: (slot, hints[name] if hints[name] in (int, float) else get_args(hints[name])[1])
            for slot, name in enumerate(names)
        }
        cls.CONSTANTS = {name for name in names if hints[name] not in (int, float)}
        for name, (slot, kind) in cls.FIELDS.items():
            if kind in (int, float):
                setattr(cls, name, _scalar(slot, kind))

    def __init__(self, **fields: Any) -> None:
        slots = np.zeros(len(self.FIELDS), np.int64)
        self.__dict__.update(_slots=slots, _address=_address(slots))
        for name, value in fields.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        slot, kind = self.FIELDS[name]
        if kind is int:
            self._slots[slot] = value
        elif kind is float:
            self._slots.view(float)[slot] = value
        else:
            self.__dict__[name] = array = np.ascontiguousarray(value, kind)
            self._slots[slot] = _address(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.fields())

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.FIELDS if hasattr(self, name)}

    def allocate(self, keep: bool | int = True, **lengths: int) -> None:
        """Give each named array at least that length. One that grows holds zeros after what it keeps."""
        arrays = self.__dict__
        for name, length in lengths.items():
            old = arrays.get(name)
            if old is None or len(old) < length:
                slot, dtype = self.FIELDS[name]
                arrays[name], self._slots[slot] = _aligned_zeros(length, dtype)
                if keep and old is not None:
                    arrays[name][: len(old)] = old


@cache
def _evaluated(hint: Any, module: str) -> Any:
    """Once for each spelling: `get_type_hints` would compile it again for each of hundreds of fields."""
    return eval(hint, vars(sys.modules[module])) if isinstance(hint, str) else hint


def aligned_zeros(length: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, and that a vector load may overrun by one line."""
    return _aligned_zeros(length, dtype)[0]


def _aligned_zeros(length: int, dtype: Any) -> tuple[np.ndarray, int]:
    """With their address."""
    raw = np.zeros(int(length) * np.dtype(dtype).itemsize + 2 * CACHE_LINE, np.uint8)
    address = _address(raw)
    start = -address % CACHE_LINE
    return np.ndarray(int(length), dtype, raw, start), address + start


def _address(array: np.ndarray) -> int:
    # `array.ctypes` is several times slower, but only it takes an empty or a read-only array.
    is_plain = array.size and array.flags.writeable
    return addressof(c_char.from_buffer(array.data)) if is_plain else array.ctypes.data


def _scalar(slot: int, kind: type) -> property:
    if kind is int:
        return property(lambda struct: struct._slots.item(slot))
    return property(lambda struct: struct._slots.view(float).item(slot))


def _rebuild(cls: type[Struct], fields: dict[str, Any]) -> Struct:
    return cls(**fields)
