"""All that we use of Numba beyond its documented interface. Importing this checks that it is still there."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Protocol

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types

from spnmc.errors import SpnmcError


def _unsupported(lack: object) -> SpnmcError:
    return SpnmcError(
        f"spnmc cannot work with Numba {numba.__version__} ({lack}): install spnmc again, "
        "which brings a Numba that it supports"
    )


try:
    from numba.core.caching import NullCache
    from numba.core.cgutils import get_or_insert_function as declare_function
    from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
    from numba.core.compiler import CompileResult
    from numba.core.cpu import CPUTargetOptions
    from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
    from numba.core.registry import CPUDispatcher
    from numba.core.serialize import dumps
    from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
except ImportError as error:
    raise _unsupported(error) from error

__all__ = [
    "AbstractTemplate",
    "AttributeTemplate",
    "declare_function",
    "infer_getattr",
    "infer_global",
    "lower_getattr_generic",
    "lower_setattr_generic",
]

BARE = {"_nrt": False, "no_cfunc_wrapper": True}  # no reference counts, and no entry for C

_RELIED_ON: dict[Any, tuple[str, ...]] = {
    CompileResult: ("_reduce", "_rebuild"),
    CPUDispatcher: ("get_call_template", "enable_caching"),
    CPUTargetOptions: (*BARE, "no_cpython_wrapper", "forceinline"),
    JITCodeLibrary: ("_get_module_for_linking",),
    JITCPUCodegen: ("magic_tuple",),
    NullCache: ("load_overload", "save_overload"),
}
for _owner, _names in _RELIED_ON.items():
    for _name in _names:
        if not hasattr(_owner, _name):
            raise _unsupported(f"it has no {_owner.__name__}.{_name}")

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise SpnmcError("spnmc's kernels use raw pointers, so they must be compiled: unset NUMBA_DISABLE_JIT")


class Processor(NamedTuple):
    triple: str
    name: str
    features: str


def processor(context: Any) -> Processor:
    """What Numba compiles for."""
    return Processor(*context.codegen().magic_tuple())


class _WideDispatcher(CPUDispatcher):
    """Takes every integer as int64, so that it is compiled once and not for each width and literal."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        wide = [types.int64 if isinstance(arg, types.Integer) else types.unliteral(arg) for arg in args]
        return super().get_call_template(tuple(wide), kws)


class Routine:
    """A function that only compiled code calls. Its dispatcher is made when a caller is first compiled."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.__wrapped__, self.targetoptions = function, options

    @cached_property
    def _numba_type_(self) -> types.Type:
        self._dispatcher = _WideDispatcher(self.__wrapped__, targetoptions=self.targetoptions)
        return numba.typeof(self._dispatcher)  # which holds it only weakly


class CodeStore(Protocol):
    def load(self, arguments: Any, target: Processor) -> bytes | None: ...

    def save(self, arguments: Any, target: Processor, code: bytes) -> None: ...


class _Cache(NullCache):
    """Unlike Numba's own, it does not first import Numba's whole runtime, which kernels never call.

    Nor does it parse a kernel's bitcode, which takes most of a load, until a compiled caller links it in.
    """

    def __init__(self, store: CodeStore) -> None:
        self._store = store

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if not (code := self._store.load(sig, processor(target_context))):
            return None
        bitcode, parts = pickle.loads(code)
        compiled = CompileResult._rebuild(target_context, *parts)
        compiled.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return compiled

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # addresses, which hold in this process only
            (name, kind, (machine_code, bitcode)), *rest = cres._reduce()
            library = name, kind, (machine_code, _names_only(bitcode))
            self._store.save(sig, processor(cres.target_context), dumps((bitcode, (library, *rest))))


def _names_only(bitcode: bytes) -> bytes:
    """A module that defines the same symbols, which is all that Numba asks of it to run the machine code."""
    module, names, byte = llvm.parse_bitcode(bitcode), ir.Module(), ir.IntType(8)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name and not symbol.is_declaration:
            ir.GlobalVariable(names, byte, symbol.name).initializer = byte(0)
    return llvm.parse_assembly(str(names)).as_bitcode()


def attach_cache(dispatcher: Any, store: CodeStore) -> None:
    if not isinstance(getattr(dispatcher, "_cache", None), NullCache):
        raise _unsupported("its dispatchers have no _cache")
    dispatcher._cache = _Cache(store)
    # Kernels use no plug-in, and Numba would look for those in every installed package.
    dispatcher._compilation_chain_init_hook = lambda: None
