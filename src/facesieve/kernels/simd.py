"""Fixed-width vectors for use inside kernels. LLVM splits them to fit the CPU's registers.

A lane is one element of a vector. Operators work lane by lane, and integers wrap around on overflow. A scalar on the
right of an operator applies to every lane. A comparison gives a mask, which is a vector of booleans.
Loads and stores take a flat index into a contiguous array, and do not check bounds.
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
"""Bytes in a full vector. A buffer that is read in whole vectors needs this many spare bytes at its end."""


def aligned(array: Array) -> Array:
    """Copy a 1-D array to the start of a cache line, so that each full vector is in a single line."""
    buffer = np.empty(len(array) + LANES, array.dtype)
    copy = buffer[-buffer.ctypes.data % LANES :][: len(array)]
    copy[:] = array
    return copy


class Vector(types.Type):
    """The Numba type of a vector."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _as_vectors(context: Any, builder: Any, vector: Vector, kinds: Any, values: Any) -> list[Any]:
    """`values`, with each scalar among them broadcast to the type `vector`."""
    return [
        value
        if isinstance(kind, Vector)
        else broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _define_binary(function: Any, emit: Callable[[Any, Any, Any, Any], Any], *, mask: bool = False) -> Any:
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
        return emit(builder, vector.dtype, *_as_vectors(context, builder, vector, signature.args, values))

    return function


def _arithmetic(name: str) -> Any:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return getattr(builder, f"f{name}" if isinstance(dtype, types.Float) else name)(a, b)

    return emit


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _select_by(symbol: str) -> Any:
    return lambda builder, dtype, a, b: builder.select(_comparison(symbol)(builder, dtype, a, b), a, b)


def _saturating_add(builder: Any, _dtype: Any, a: Any, b: Any) -> Any:
    return call(builder, f"llvm.uadd.sat.v{a.type.count}i{a.type.element.width}", a.type, a, b)


def _rounded_mean(builder: Any, _dtype: Any, a: Any, b: Any) -> Any:
    wide = ir.VectorType(ir.IntType(2 * a.type.element.width), a.type.count)
    total = builder.add(builder.add(builder.zext(a, wide), builder.zext(b, wide)), wide(1))
    return builder.trunc(builder.lshr(total, wide(1)), a.type)


def _distance(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.sub(_select_by(">")(builder, dtype, a, b), _select_by("<")(builder, dtype, a, b))


def _binary_function(name: str, emit: Any) -> Any:
    """Define a binary operation that Python has no operator for."""

    def function(a: Any, b: Any) -> Any:
        raise TypeError(f"{name} only works inside a kernel")

    function.__name__ = function.__qualname__ = name
    return _define_binary(function, emit)


_define_binary(operator.add, _arithmetic("add"))
_define_binary(operator.sub, _arithmetic("sub"))
_define_binary(operator.mul, _arithmetic("mul"))
_define_binary(operator.and_, _arithmetic("and_"))
_define_binary(operator.or_, _arithmetic("or_"))
_define_binary(operator.rshift, lambda builder, dtype, a, b: (builder.ashr if dtype.signed else builder.lshr)(a, b))
_define_binary(operator.gt, _comparison(">"), mask=True)
_define_binary(operator.ge, _comparison(">="), mask=True)
minimum = _binary_function("minimum", _select_by("<"))
maximum = _binary_function("maximum", _select_by(">"))
# These three need unsigned lanes. `rounded_mean` rounds halves up, and `distance` is the absolute difference.
saturating_add = _binary_function("saturating_add", _saturating_add)
rounded_mean = _binary_function("rounded_mean", _rounded_mean)
distance = _binary_function("distance", _distance)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Load `array.flat[index : index + lanes]`. `lanes` must be a constant."""
    if not (_is_contiguous(array) and isinstance(lanes, types.IntegerLiteral)):
        return None
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, array, values[0], values[1], context.get_value_type(result))
        return builder.load(pointer, align=1)

    return result(array, types.intp, lanes), emit


@intrinsic
def load_blocks(_typing: Any, array: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Load 16 bytes from each of four indices, into one full vector."""
    if not (_is_contiguous(array) and array.dtype.bitwidth == 8):
        return None

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointers = [_address(context, builder, array, values[0], i, ir.VectorType(I8, 16)) for i in values[1:]]
        return join(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return Vector(array.dtype, LANES)(array, *[types.intp] * 4), emit


@intrinsic
def load_quad(_typing: Any, array: Any, index: Any) -> Any:
    """Load four bytes, and repeat them to fill a full vector."""
    if not (_is_contiguous(array) and array.dtype == types.uint8):
        return None

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        quads = load_quads(builder, _address(context, builder, array, values[0], values[1], I8), 1)
        return repeat_quad(builder, quads, 0, LANES)

    return Vector(types.uint8, LANES)(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to `array.flat`, starting at `index`."""
    if not (_is_contiguous(array) and array.mutable and array.dtype == vector.dtype):
        return None

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], values[2].type), align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic
def view(_typing: Any, vector: Any, dtype: Any) -> Any:
    """Reinterpret the bits as lanes of `dtype`, like `ndarray.view`."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def convert(_typing: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane to `dtype`: between signed integers and floats, or to an integer of another width.

    A float is rounded towards zero. An integer that does not fit loses its high bits.
    """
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
    """Like `np.where`. `otherwise` may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_as_vectors(context, builder, chosen, signature.args[1:], values[1:]))

    return chosen(mask, chosen, otherwise), emit


@intrinsic
def multiply_add(_typing: Any, total: Any, vector: Any, scalar: Any) -> Any:
    """`total + vector * scalar`, on floats. CPUs with a fused multiply-add round once, so the last bit may differ."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        c, a, b = _as_vectors(context, builder, total, signature.args, values)
        return call(builder, f"llvm.fmuladd.v{total.lanes}f{total.dtype.bitwidth}", a.type, a, b, c)

    return total(total, total, scalar), emit


@intrinsic
def square_root(_typing: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return call(builder, f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}", values[0].type, values[0])

    return vector(vector), emit


@intrinsic
def bits(_typing: Any, mask: Any) -> Any:
    """Pack a mask of 64 lanes into a uint64. Lane 0 is the lowest bit."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(LANES))

    return types.uint64(mask), emit


@intrinsic
def count_ones(_typing: Any, word: Any) -> Any:
    """Count the bits that are set in a uint64."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


@intrinsic
def accumulator_count(_typing: Any) -> Any:
    """How many full vectors of sums a loop can keep in this CPU's registers: 2, 4 or 8. It compiles to a constant."""

    def emit(context: Any, _builder: Any, _signature: Any, _values: Any) -> Any:
        chosen = instructions.choose(context.codegen())
        bytes_of_sums = chosen.tile_pixels * chosen.tile_registers * chosen.register_bytes
        return context.get_constant(types.intp, min(bytes_of_sums // LANES, 8))

    return types.intp(), emit


@intrinsic
def shuffle(_typing: Any, tables: Any, indices: Any) -> Any:
    """`tables[indices]` within each block of 16 bytes, for two full vectors. Indices must be under 16."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        instruction_set = instructions.choose(context.codegen())
        return in_pieces(builder, LANES // instruction_set.register_bytes, instruction_set.shuffle, *values)

    return tables(tables, indices), emit
