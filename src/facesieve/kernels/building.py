"""Small helpers that build LLVM IR. `builder` is an `llvmlite.ir.IRBuilder`, and vectors are IR values."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I8, I16, I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def pick_lanes(builder: Any, first: Any, lanes: Sequence[int], second: Any = None) -> Any:
    """Select lanes by index. The lanes of `second` are numbered after those of `first`."""
    mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def join(builder: Any, pieces: Sequence[Any]) -> Any:
    """Concatenate vectors of one type. Their number must be a power of two."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(pieces) // 2
    low, high = join(builder, pieces[:half]), join(builder, pieces[half:])
    return pick_lanes(builder, low, range(2 * low.type.count), high)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    """A vector with `scalar` in every lane."""
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, I32(0))
    return pick_lanes(builder, one, [0] * lanes)


def load_quads(builder: Any, pointer: Any, count: int) -> Any:
    """Load `count` quads, or groups of four bytes, as a vector of int32."""
    return builder.load(builder.bitcast(pointer, ir.VectorType(I32, count).as_pointer()), align=1)


def repeat_quad(builder: Any, quads: Any, index: int, size: int) -> Any:
    """A vector of `size` bytes that repeats one of `quads`."""
    return builder.bitcast(pick_lanes(builder, quads, [index] * (size // 4)), ir.VectorType(I8, size))


def call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Call one of LLVM's intrinsics."""
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def in_pieces(builder: Any, count: int, emit: Callable[..., Any], *vectors: Any) -> Any:
    """Cut each vector into `count` pieces, apply `emit(builder, *pieces)` to matching pieces, and join the results."""

    def piece(vector: Any, index: int) -> Any:
        lanes = vector.type.count // count
        return pick_lanes(builder, vector, range(index * lanes, (index + 1) * lanes))

    return join(builder, [emit(builder, *(piece(vector, index) for vector in vectors)) for index in range(count)])
