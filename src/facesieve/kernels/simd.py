"""Fixed-width vectors for kernels. LLVM splits them to fit the CPU's registers.

Operators work lane by lane and wrap around; a scalar on the right is broadcast; comparisons give masks.
Loads and stores take a flat index into a contiguous array and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from facesieve.arrays import Array
from facesieve.kernels import instructions
from facesieve.kernels.building import I8, broadcast, call, in_pieces, join, load_quads, repeat_quad

LANES = 64
"""Bytes in a full vector. A buffer that kernels sweep needs this much slack after its end."""


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    buffer = np.empty(len(array) + LANES, array.dtype)
    copy = buffer[-buffer.ctypes.data % LANES :][: len(array)]
    copy[:] = array
    return copy


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _operands(context: Any, builder: Any, vector: Vector, kinds: Any, values: Any) -> list[Any]:
    return [
        value
        if isinstance(kind, Vector)
        else broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _define(function: Any, emit: Callable[[Any, Any, Any, Any], Any], *, mask: bool = False) -> Any:
    """Make `function(vector, vector or scalar)` compile to `emit(builder, dtype, a, b)`."""

    @type_callable(function)
    def infer(_context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            if isinstance(a, Vector) and (a == b or isinstance(b, types.Number)):
                return Vector(types.boolean, a.lanes) if mask else a
            return None

        return result

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.args[0]
        return emit(builder, vector.dtype, *_operands(context, builder, vector, signature.args, values))

    return function


def _arithmetic(name: str) -> Any:
    return lambda builder, dtype, a, b: getattr(builder, "f" * isinstance(dtype, types.Float) + name)(a, b)


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _choice(symbol: str) -> Any:
    return lambda builder, dtype, a, b: builder.select(_comparison(symbol)(builder, dtype, a, b), a, b)


def _saturating_add(builder: Any, _dtype: Any, a: Any, b: Any) -> Any:
    return call(builder, f"llvm.uadd.sat.v{a.type.count}i{a.type.element.width}", a.type, a, b)


def _rounded_mean(builder: Any, _dtype: Any, a: Any, b: Any) -> Any:
    wide = ir.VectorType(ir.IntType(2 * a.type.element.width), a.type.count)
    total = builder.add(builder.add(builder.zext(a, wide), builder.zext(b, wide)), wide(1))
    return builder.trunc(builder.lshr(total, wide(1)), a.type)


def _distance(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.sub(_choice(">")(builder, dtype, a, b), _choice("<")(builder, dtype, a, b))


def _named(name: str, emit: Any) -> Any:
    def function(a: Any, b: Any) -> Any:
        raise TypeError(f"{name} only works inside a kernel")

    function.__name__ = function.__qualname__ = name
    return _define(function, emit)


_define(operator.add, _arithmetic("add"))
_define(operator.sub, _arithmetic("sub"))
_define(operator.mul, _arithmetic("mul"))
_define(operator.and_, _arithmetic("and_"))
_define(operator.or_, _arithmetic("or_"))
_define(operator.rshift, lambda builder, dtype, a, b: (builder.ashr if dtype.signed else builder.lshr)(a, b))
_define(operator.gt, _comparison(">"), mask=True)
_define(operator.ge, _comparison(">="), mask=True)
minimum = _named("minimum", _choice("<"))
maximum = _named("maximum", _choice(">"))
# These three are for unsigned lanes.
saturating_add = _named("saturating_add", _saturating_add)
rounded_mean = _named("rounded_mean", _rounded_mean)
distance = _named("distance", _distance)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array.flat[index : index + lanes]`; `lanes` is a constant."""
    if not (_is_contiguous(array) and isinstance(lanes, types.IntegerLiteral)):
        return None
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, array, values[0], values[1], context.get_value_type(result))
        return builder.load(pointer, align=1)

    return result(array, types.intp, lanes), emit


@intrinsic
def load_blocks(_typing: Any, array: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Sixteen bytes from each of four indices."""
    if not (_is_contiguous(array) and array.dtype.bitwidth == 8):
        return None

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointers = [_address(context, builder, array, values[0], i, ir.VectorType(I8, 16)) for i in values[1:]]
        return join(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return Vector(array.dtype, LANES)(array, *[types.intp] * 4), emit


@intrinsic
def load_quad(_typing: Any, array: Any, index: Any) -> Any:
    """Four bytes, repeated to fill a vector."""
    if not (_is_contiguous(array) and array.dtype == types.uint8):
        return None

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        quads = load_quads(builder, _address(context, builder, array, values[0], values[1], I8), 1)
        return repeat_quad(builder, quads, 0, LANES)

    return Vector(types.uint8, LANES)(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    if not (_is_contiguous(array) and array.mutable and array.dtype == vector.dtype):
        return None

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], values[2].type), align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic
def view(_typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, read as `dtype`."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def convert(_typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as `dtype`, of another kind or width, truncating."""
    old, new = vector.dtype, dtype.dtype
    result = Vector(new, vector.lanes)
    if isinstance(new, types.Float):
        name = "sitofp"
    elif isinstance(old, types.Float):
        name = "fptosi"
    elif old != types.boolean and new.bitwidth < old.bitwidth:
        name = "trunc"
    else:
        name = "sext" if getattr(old, "signed", False) else "zext"

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return getattr(builder, name)(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, chosen, signature.args[1:], values[1:]))

    return chosen(mask, chosen, otherwise), emit


@intrinsic
def multiply_add(_typing: Any, total: Any, vector: Any, scalar: Any) -> Any:
    """`total + vector * scalar` on floats, fused where the CPU can, so the last bit may vary."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        c, a, b = _operands(context, builder, total, signature.args, values)
        return call(builder, f"llvm.fmuladd.v{total.lanes}f{total.dtype.bitwidth}", a.type, a, b, c)

    return total(total, total, scalar), emit


@intrinsic
def square_root(_typing: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return call(builder, f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}", values[0].type, values[0])

    return vector(vector), emit


@intrinsic
def bits(_typing: Any, mask: Any) -> Any:
    """A mask of 64 lanes as a uint64, lane 0 lowest."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(LANES))

    return types.uint64(mask), emit


@intrinsic
def count_ones(_typing: Any, word: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


@intrinsic
def accumulator_count(_typing: Any) -> Any:
    """How many full vectors of sums a loop can keep in this CPU's registers: 2, 4 or 8. It compiles to a constant."""

    def emit(context: Any, _builder: Any, _signature: Any, _values: Any) -> Any:
        chosen = instructions.choose(context.codegen())
        return context.get_constant(
            types.intp, min(chosen.tile_pixels * chosen.tile_registers * chosen.register_bytes // LANES, 8)
        )

    return types.intp(), emit


@intrinsic
def shuffle(_typing: Any, tables: Any, indices: Any) -> Any:
    """`tables[indices]` within each block of 16 bytes, for two full vectors. Indices must be under 16."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        instruction_set = instructions.choose(context.codegen())
        return in_pieces(builder, LANES // instruction_set.register_bytes, instruction_set.shuffle, *values)

    return tables(tables, indices), emit
