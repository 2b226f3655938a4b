"""The JIT decorators, and Numba's view of a `Struct`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from spnmc.kernels.base import internals
from spnmc.kernels.base.disk_cache import DiskCache
from spnmc.kernels.base.struct import Struct

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = internals.BARE | {"error_model": "numpy"}
_INNER = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True}
_SLOT = ir.IntType(64)


def kernel(function: Function) -> Function:
    """Compile an entry point: called from Python, without the GIL, and cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    internals.attach_cache(dispatcher, DiskCache(dispatcher))
    return dispatcher


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return internals.Routine(function, _INNER)  # type: ignore[return-value]


def inline(function: Function) -> Function:
    """Compile a small function that becomes part of each caller."""
    return internals.Routine(function, _INNER | {"forceinline": True})  # type: ignore[return-value]


class StructType(types.Type):
    def __init__(self, struct: type[Struct]) -> None:
        self.fields, self.constants = struct.FIELDS, struct.CONSTANTS
        # All that compiled code knows of the struct.
        self.layout = repr((struct.__name__, self.fields, sorted(self.constants)))
        super().__init__(struct.__name__)

    @property
    def key(self) -> str:
        return self.layout

    def field_type(self, name: str) -> types.Type:
        kind = self.fields[name][1]
        scalar = numba.from_dtype(np.dtype(kind))
        return scalar if kind in (int, float) else types.CPointer(scalar)


_struct_type: Callable[[type], StructType] = cache(StructType)
Struct._numba_type_ = property(lambda struct: _struct_type(type(struct)))  # type: ignore[attr-defined]


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, _SLOT.as_pointer())


@unbox(StructType)
def _unbox(struct: StructType, obj: Any, c: Any) -> NativeValue:
    boxed = c.pyapi.object_getattr_string(obj, "_address")
    address = c.pyapi.long_as_longlong(boxed)
    c.pyapi.decref(boxed)
    return NativeValue(c.builder.inttoptr(address, _SLOT.as_pointer()))


@internals.infer_getattr
class _Fields(internals.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:  # type: ignore[override]
        return struct.field_type(name) if name in struct.fields else None


def _slot(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    slot = builder.gep(pointer, [_SLOT(struct.fields[name][0])], source_etype=_SLOT)
    return builder.bitcast(slot, context.get_value_type(struct.field_type(name)).as_pointer())


@internals.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    kind = context.get_value_type(struct.field_type(name))
    value = builder.load(_slot(context, builder, struct, pointer, name), typ=kind)
    if struct.name in ("Network", "CircuitArrays"):
        # Loops over a network's lists run a few times each. This stops LLVM from unrolling them by eight.
        builder.function.attributes.add("optsize")
    if name in struct.constants:  # so LLVM may keep it in a register
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@internals.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, struct.field_type(name))
    builder.store(value, _slot(context, builder, struct, args[0], name))
