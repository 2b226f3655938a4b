"""The few intrinsics and vector functions that only queries need."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from spnmc.kernels.base.internals import declare_function
from spnmc.kernels.base.jit import inline
from spnmc.kernels.base.maths import ROUNDER
from spnmc.kernels.base.simd import Vec, Vector, fma, intrinsic, reinterpret, select, to_float32
from spnmc.kernels.base.struct import LANES, Struct
from spnmc.kernels.queries.structs import RUN, Blanks, Bundles, CircuitArrays

ZERO, ONE, IMPOSSIBLE = np.float32(0.0), np.float32(1.0), np.float32(-np.inf)
LARGEST_REAL = 1e15  # as a table's cells are
_I32 = ir.IntType(32)


def _finder(struct: type[Struct]) -> Any:
    def find(typing: Any, address: Any) -> Any:
        kind = struct()._numba_type_  # type: ignore[attr-defined]
        return kind(types.int64), lambda context, builder, _, args: builder.inttoptr(
            args[0], context.get_value_type(kind)
        )

    return intrinsic(find)


circuit_at, bundles_at, blanks_at = _finder(CircuitArrays), _finder(Bundles), _finder(Blanks)


def _call(builder: Any, name: str, args: Any) -> Any:
    kind = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.call(declare_function(builder.module, kind, name), args)


@intrinsic
def fma_one(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Of three numbers of one type, rounded as `fma` rounds each lane."""
    name = f"llvm.fmuladd.f{addend.bitwidth}"
    return addend(addend, addend, addend), lambda context, builder, _, args: _call(builder, name, args)


@intrinsic
def run_of_products(typing: Any, left: Any, right: Any) -> Any:
    """The dot product of RUN entries, by one `fma_one` after another. LLVM would not unroll that."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_data_type(left.dtype)
        total = kind(0.0)
        for place in map(_I32, range(RUN)):
            pair = [builder.load(builder.gep(array, [place], source_etype=kind), typ=kind) for array in args]
            total = _call(builder, f"llvm.fmuladd.f{left.dtype.bitwidth}", [*pair, total])
        return total

    return left.dtype(left, right), lower


@intrinsic
def square_root(typing: Any, vector: Any) -> Any:
    name = f"llvm.sqrt.v{vector.width}f{vector.dtype.bitwidth}"
    return vector(vector), lambda context, builder, _, args: _call(builder, name, args)


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        best, width = args[0], vector.width
        while width := width // 2:
            low, high = (
                builder.shuffle_vector(best, best, ir.VectorType(_I32, width)(list(range(i, i + width))))
                for i in (0, width)
            )
            best = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        return builder.extract_element(best, _I32(0))

    return vector.dtype(vector), lower


@intrinsic
def gather(typing: Any, array: Any, places: Any) -> Any:
    """array[places]"""
    vector = Vector(array.dtype, places.width)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        picked, kind = context.get_value_type(vector)(ir.Undefined), context.get_data_type(array.dtype)
        for lane in map(_I32, range(vector.width)):
            address = builder.gep(args[0], [builder.extract_element(args[1], lane)], source_etype=kind)
            element = builder.load(address, typ=kind)
            picked = builder.insert_element(picked, element, lane)
        return picked

    return vector(array, places), lower


@intrinsic
def transpose_eight(typing: Any, source: Any, target: Any) -> Any:
    """An 8 x 8 block, between arrays whose rows are LANES apart, by shuffles that AVX has."""
    rounds = {
        1: ([0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]),
        2: ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
        4: ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    }

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = ir.VectorType(context.get_data_type(source.dtype), 8)

        def row_at(array: Any, row: int) -> Any:
            return builder.bitcast(
                builder.gep(array, [_I32(row * LANES)], source_etype=kind.element), kind.as_pointer()
            )

        rows = [builder.load(row_at(args[0], row), align=1, typ=kind) for row in range(8)]
        for gap, orders in rounds.items():
            masks = [ir.VectorType(_I32, 8)(order) for order in orders]
            rows = [
                builder.shuffle_vector(rows[i & ~gap], rows[i | gap], masks[i & gap > 0]) for i in range(8)
            ]
        for row, vector in enumerate(rows):
            builder.store(vector, row_at(args[1], row), align=1)

    return types.none(source, target), lower


@inline
def bounded(z: float) -> float:
    return min(max(z, -LARGEST_REAL), LARGEST_REAL)


@inline
def minimum(left: Vec, right: Vec) -> Vec:
    return select(left < right, left, right)


@inline
def rounded(x: Vec) -> Vec:
    """For float32 below 2**22 in size."""
    return (x + ROUNDER) - ROUNDER


@inline
def whole_part(x: Vec) -> Vec:
    """`rounded`, as int32."""
    return reinterpret(x + ROUNDER) - 0x4B400000


@inline
def power_of_two(whole: Vec) -> Vec:
    """Exactly, for a whole float32 below 128. Below -100 it is 2**-100."""
    return reinterpret((whole_part(select(whole > -100.0, whole, -100.0)) + 127) << 23)


@inline
def log2_above_one(excess: Vec) -> Vec:
    """log2(1 + excess) for float32, with no division, and with none of a small excess lost to rounding."""
    excess = select(excess < 1e37, excess, 1e37)
    whole = (reinterpret(excess + 1.0) - 0x3F3504F3) & -0x800000
    shrink = reinterpret(0x3F800000 - whole)
    f = fma(excess, shrink, shrink - 1.0)  # (1 + excess) / 2**whole - 1, from -0.29 to 0.41
    series = fma(fma(fma(f, -0.146205296, 0.234212616), f, -0.248822345), f, 0.287075321)
    series = fma(fma(fma(fma(series, f, -0.360241924), f, 0.480924046), f, -0.72135276), f, 1.44269496)
    return fma(series, f, to_float32(whole) * 2.0**-23)
