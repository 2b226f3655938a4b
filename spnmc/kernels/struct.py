"""A struct of arrays that Python owns and kernels reach through one pointer.

Inside a kernel `net.edge_count[edge]` is a plain load: no reference count, no wrapping of negative
indices, and nothing to copy on a call. This half needs no Numba; `jit` teaches Numba the layout.
"""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, get_args, get_type_hints

import numpy as np

Bytes = Annotated[np.ndarray, np.uint8]
Int16s = Annotated[np.ndarray, np.int16]
UInt16s = Annotated[np.ndarray, np.uint16]
Int32s = Annotated[np.ndarray, np.int32]
Int64s = Annotated[np.ndarray, np.int64]
UInt64s = Annotated[np.ndarray, np.uint64]
Float32s = Annotated[np.ndarray, np.float32]
Float64s = Annotated[np.ndarray, np.float64]

CACHE_LINE = 64


class Struct:
    """Each annotated field takes an 8-byte slot: an int, a float, or an array's address."""

    FIELDS: ClassVar[dict[str, tuple[int, Any]]]  # name: (slot, int or float or the array's dtype)
    _slots: np.ndarray

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        names = [name for name in hints if name not in Struct.__annotations__]
        cls.FIELDS = {
            name: (slot, hints[name] if hints[name] in (int, float) else get_args(hints[name])[1])
            for slot, name in enumerate(names)
        }
        for name, (slot, kind) in cls.FIELDS.items():
            if kind in (int, float):
                setattr(cls, name, _scalar(slot, kind))

    def __init__(self, **fields: Any) -> None:
        slots = np.zeros(len(self.FIELDS), np.int64)
        self.__dict__.update(_slots=slots, _address=slots.ctypes.data)
        for name, value in fields.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        slot, kind = self.FIELDS[name]
        if kind in (int, float):
            self._slots.view(kind)[slot] = value
        else:
            self.__dict__[name] = array = np.ascontiguousarray(value, kind)
            self._slots[slot] = array.ctypes.data

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.fields())

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.FIELDS if hasattr(self, name)}

    def allocate(self, keep: bool = True, **lengths: int) -> None:
        """Give each named array at least that length. One that grows holds zeros after what it keeps."""
        for name, length in lengths.items():
            old = self.__dict__.get(name)
            if old is None or len(old) < length:
                new = aligned_zeros(length, self.FIELDS[name][1])
                if keep and old is not None:
                    new[: len(old)] = old
                setattr(self, name, new)


def aligned_zeros(length: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, and that a vector load may overrun by one line."""
    size = int(length) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype)


def _scalar(slot: int, kind: type) -> property:
    return property(lambda struct: struct._slots.view(kind).item(slot))


def _rebuild(cls: type[Struct], fields: dict[str, Any]) -> Struct:
    return cls(**fields)
