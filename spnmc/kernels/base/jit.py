"""The JIT decorators, their disk cache, and Numba's view of a `Struct`."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox

from spnmc.kernels.base.struct import Struct

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile an entry point: called from Python, without the GIL, and cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _SourceKeyedCache(function)
    return dispatcher


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _Routine(function, targetoptions=_INNER)  # type: ignore[return-value]


def inline(function: Function) -> Function:
    """Compile a small function that becomes part of each caller."""
    return _Routine(function, targetoptions=_INNER | {"forceinline": True})  # type: ignore[return-value]


class _Routine(CPUDispatcher):
    """Takes every integer as int64, so that it is compiled once and not for each width and literal."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        wide = [types.int64 if isinstance(arg, types.Integer) else types.unliteral(arg) for arg in args]
        return super().get_call_template(tuple(wide), kws)


@cache
def _source_digest(path: Path) -> bytes:
    """Of a file of kernels, and of all those that it imports."""
    source = path.read_bytes()
    imported = re.findall(rb"^from spnmc\.kernels\.(\w+)\.(\w+) import", source, re.MULTILINE)
    digests = [
        _source_digest(Path(__file__).parents[1] / room.decode() / f"{name.decode()}.py")
        for room, name in imported
    ]
    return hashlib.sha256(b"".join([source, *digests])).digest()


@cache
def _announce_compiling() -> None:
    logging.getLogger("spnmc").warning("spnmc: compiling kernels; later runs will not need to")


class _SourceKeyedCache(caching.FunctionCache):
    """Numba's cache watches one file, and would run old code after a helper's file changed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = caching.IndexDataCacheFile(
            self._cache_path, self._impl.filename_base, _source_digest(Path(function.__code__.co_filename))
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole runtime, which these kernels never call.
        compiled = self._load_overload(sig, target_context)
        if compiled is None:
            _announce_compiling()
        return compiled


class StructType(types.Type):
    def __init__(self, struct: type[Struct]) -> None:
        self.fields, self.constants = struct.FIELDS, struct.CONSTANTS
        super().__init__(struct.__name__)

    def field_type(self, name: str) -> types.Type:
        kind = self.fields[name][1]
        scalar = numba.from_dtype(np.dtype(kind))
        return scalar if kind in (int, float) else types.CPointer(scalar)


_struct_type: Callable[[type], StructType] = cache(StructType)
Struct._numba_type_ = property(lambda struct: _struct_type(type(struct)))  # type: ignore[attr-defined]


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, ir.IntType(64).as_pointer())


@unbox(StructType)
def _unbox(struct: StructType, obj: Any, c: Any) -> NativeValue:
    boxed = c.pyapi.object_getattr_string(obj, "_address")
    address = c.pyapi.long_as_longlong(boxed)
    c.pyapi.decref(boxed)
    return NativeValue(c.builder.inttoptr(address, ir.IntType(64).as_pointer()))


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:  # type: ignore[override]
        return struct.field_type(name) if name in struct.fields else None


def _slot(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    slot = builder.gep(pointer, [ir.IntType(64)(struct.fields[name][0])])
    return builder.bitcast(slot, context.get_value_type(struct.field_type(name)).as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    value = builder.load(_slot(context, builder, struct, pointer, name))
    if struct.name == "Network":
        # Loops over a network's lists run a few times each. This stops LLVM from unrolling them by eight.
        builder.function.attributes.add("optsize")
    if name in struct.constants:  # so LLVM may keep it in a register
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, struct.field_type(name))
    builder.store(value, _slot(context, builder, struct, args[0], name))
