"""Explicit vectors for Numba. LLVM splits them into whatever registers the CPU has.

Arithmetic and comparisons work between two vectors, or a vector and a number.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model

from spnmc.kernels.base.internals import AbstractTemplate, declare_function, infer_global, processor
from spnmc.kernels.base.struct import CHUNK, HALF, LANES

Vec = Any  # a vector, as kernels annotate it
intrinsic: Any = extending.intrinsic  # Numba's annotations would have callers pass `typing` too
_I32, _BYTES = ir.IntType(32), ir.IntType(8).as_pointer()


class Vector(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(order))(order))


def _widen(context: Any, builder: Any, value: Any, given: types.Type, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), _I32(0))
    return _shuffle(builder, first, [0] * vector.width)


def _first_vector(args: Any) -> Any:
    return next((arg for arg in args if isinstance(arg, Vector)), None)


def _operands(context: Any, builder: Any, given: Any, args: Any, vector: Vector) -> list[Any]:
    return [_widen(context, builder, arg, kind, vector) for arg, kind in zip(args, given, strict=True)]


def _define_operator(symbol: Any, on_floats: str, on_ints: str) -> None:
    compares = not on_ints.isalpha() and on_ints != "and_"

    @infer_global(symbol)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, kwargs: Any) -> Any:
            vector = _first_vector(args)
            return vector and (Vector(types.boolean, vector.width) if compares else vector)(*args)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _first_vector(signature.args)
        left, right = _operands(context, builder, signature.args, args, vector)
        floats = isinstance(vector.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_signed)(on_ints, left, right)
        return getattr(builder, on_floats if floats else on_ints)(left, right)

    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *pair)(lower)


for _symbol, _floats, _ints in [
    (operator.add, "fadd", "add"),
    (operator.iadd, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.isub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.imul, "fmul", "mul"),
    (operator.truediv, "fdiv", "sdiv"),
    (operator.and_, "", "and_"),
    (operator.xor, "", "xor"),
    (operator.rshift, "", "ashr"),
    (operator.lshift, "", "shl"),
    (operator.eq, "", "=="),
    (operator.lt, "", "<"),
    (operator.gt, "", ">"),
]:
    _define_operator(_symbol, _floats, _ints)


def _element(context: Any, builder: Any, array: Any, args: Any) -> Any:
    """The address of args[0][args[1]]."""
    return builder.gep(args[0], [args[1]], source_etype=context.get_data_type(array.dtype))


def _address(context: Any, builder: Any, args: Any, vector: Vector) -> Any:
    pointer = context.get_value_type(vector).as_pointer()
    return builder.bitcast(_element(context, builder, vector, args), pointer)


def _loader(width: int) -> Callable[..., Vec]:
    def load(typing: Any, array: Any, start: Any) -> Any:
        vector = Vector(array.dtype, width)
        return vector(array, types.int64), lambda context, builder, _, args: builder.load(
            _address(context, builder, args, vector), align=1, typ=context.get_value_type(vector)
        )

    return intrinsic(load)


def _filler(width: int) -> Callable[..., Vec]:
    def fill(typing: Any, value: Any) -> Any:
        vector = Vector(types.unliteral(value), width)
        return vector(value), lambda context, builder, _, args: _widen(
            context, builder, args[0], value, vector
        )

    return intrinsic(fill)


def _converter(dtype: types.Float) -> Callable[..., Vec]:
    def convert(typing: Any, source: Any) -> Any:
        vector = Vector(dtype, source.width)
        if isinstance(source.dtype, types.Float):
            step = "fpext" if dtype.bitwidth > source.dtype.bitwidth else "fptrunc"
        else:
            step = "uitofp" if source.dtype == types.boolean else "sitofp"
        return vector(source), lambda context, builder, _, args: getattr(builder, step)(
            args[0], context.get_value_type(vector)
        )

    return intrinsic(convert)


load_lanes, load_chunk, load_quad = _loader(LANES), _loader(CHUNK), _loader(4)
fill_lanes, fill_chunk = _filler(LANES), _filler(CHUNK)
load_half, fill_half = _loader(HALF), _filler(HALF)
to_float32, to_float64 = _converter(types.float32), _converter(types.float64)


@intrinsic
def store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, args, vector), align=1)

    return (types.none(array, types.int64, vector), lower) if array.dtype == vector.dtype else None


@intrinsic
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend"""
    vector = _first_vector((left, right, addend))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        name = f"llvm.fmuladd.v{vector.width}f{vector.dtype.bitwidth}"
        function = declare_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, _operands(context, builder, signature.args, args, vector))

    return vector(left, right, addend), lower


@intrinsic
def select(typing: Any, flags: Any, chosen: Any, other: Any) -> Any:
    vector = _first_vector((chosen, other))
    return vector(flags, chosen, other), lambda context, builder, signature, args: builder.select(
        args[0], *_operands(context, builder, signature.args[1:], args[1:], vector)
    )


@intrinsic
def reinterpret(typing: Any, source: Any) -> Any:
    """A float vector's bits as integers, or the reverse."""
    family = "int" if isinstance(source.dtype, types.Float) else "float"
    vector = Vector(getattr(types, f"{family}{source.dtype.bitwidth}"), source.width)
    return vector(source), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(vector)
    )


@intrinsic
def to_bits(typing: Any, flags: Any) -> Any:
    """An integer whose bit i is flag i."""
    return types.int64(flags), lambda context, builder, _, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(flags.width)), ir.IntType(64)
    )


@intrinsic
def lane_flags(typing: Any, bits: Any) -> Any:
    """The inverse of `to_bits`, for lanes."""
    vector = Vector(types.boolean, LANES)
    return vector(types.int32), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(vector)
    )


def _counter(width: int) -> Callable[..., Vec]:
    def places(typing: Any) -> Any:
        vector = Vector(types.int32, width)
        return vector(), lambda context, *_: context.get_value_type(vector)(list(range(width)))

    return intrinsic(places)


lane_places, chunk_places, half_places = map(_counter, (LANES, CHUNK, HALF))  # 0, 1, 2, ... as int32


def _permute_register(builder: Any, source: Any, places: Any) -> Any:
    picked = source
    for lane in map(_I32, range(source.type.count)):
        element = builder.extract_element(source, builder.extract_element(places, lane))
        picked = builder.insert_element(picked, element, lane)
    return picked


@intrinsic
def permute(typing: Any, vector: Any, places: Any) -> Any:
    """vector[places], with a place for each lane. LLVM finds x86's shuffles only register by register."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        features = processor(context).features.split(",")
        width = min(16 if "+avx512f" in features else 8 if "+avx2" in features else LANES, vector.width)
        registers, result = [list(range(first, first + width)) for first in range(0, LANES, width)], []
        held_by = registers[: vector.width // width]
        sources = [_shuffle(builder, args[0], register) for register in held_by]
        for register in registers:
            wanted = _shuffle(builder, args[1], register)
            within = builder.and_(wanted, wanted.type([width - 1] * width))
            chosen, *later = (_permute_register(builder, source, within) for source in sources)
            for held, picked in zip(held_by[1:], later, strict=True):
                is_held = builder.icmp_signed(">=", wanted, wanted.type([held[0]] * width))
                chosen = builder.select(is_held, picked, chosen)
            result.append(chosen)
        while len(result) > 1:
            order = ir.VectorType(_I32, 2 * result[0].type.count)(list(range(2 * result[0].type.count)))
            result = [
                builder.shuffle_vector(*pair, order) for pair in zip(result[::2], result[1::2], strict=True)
            ]
        return result[0]

    return Vector(vector.dtype, LANES)(vector, places), lower


@intrinsic
def quad(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    vector = Vector(first, 4)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = context.get_value_type(vector)(ir.Undefined)
        for lane, value in enumerate(args):
            result = builder.insert_element(result, value, _I32(lane))
        return result

    return vector(first, first, first, first), lower


@intrinsic
def running_totals(typing: Any, vector: Any) -> Any:
    """The sum of a float vector up to each lane, inclusive."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sums, width, shift = args[0], vector.width, 1
        while shift < width:
            order = ir.VectorType(_I32, width)([width] * shift + list(range(width - shift)))
            sums, shift = builder.fadd(sums, builder.shuffle_vector(sums, sums.type(None), order)), 2 * shift
        return sums

    return vector(vector), lower


@intrinsic
def swap_halves(typing: Any, vector: Any) -> Any:
    order = [lane ^ vector.width // 2 for lane in range(vector.width)]
    return vector(vector), lambda context, builder, _, args: _shuffle(builder, args[0], order)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a float vector, added in one fixed order."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        partial, width = args[0], vector.width
        while width := width // 2:
            low, high = list(range(width)), list(range(width, 2 * width))
            partial = builder.fadd(_shuffle(builder, partial, low), _shuffle(builder, partial, high))
        return builder.extract_element(partial, _I32(0))

    return vector.dtype(vector), lower


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest 1, or 64."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def shifted(typing: Any, array: Any, start: Any) -> Any:
    """array[start:]"""
    return array(array, types.int64), lambda context, builder, _, args: _element(
        context, builder, array, args
    )


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """Of an int64, or of each int32 of a vector."""
    if not isinstance(bits, Vector):
        return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(args[0].type, [args[0].type]), f"llvm.ctpop.v{bits.width}i32"
        return builder.call(declare_function(builder.module, kind, name), args)

    return bits(bits), lower


@intrinsic
def rarely(typing: Any, condition: Any) -> Any:
    """The condition, with a hint that keeps its branch from taking registers from the usual one."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flag = ir.IntType(1)
        function = declare_function(builder.module, ir.FunctionType(flag, [flag] * 2), "llvm.expect.i1")
        return builder.call(function, [args[0], flag(0)])

    return types.boolean(types.boolean), lower


@intrinsic
def claim(typing: Any, counter: Any) -> Any:
    """counter[0], which rises by one in the same atomic step."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), lower


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start to bring array[place] into the cache."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(_element(context, builder, array, args), _BYTES)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _I32, _I32, _I32])
        function = declare_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.none(array, types.int64), lower
