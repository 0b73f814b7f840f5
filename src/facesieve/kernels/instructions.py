"""The two vector operations that plain LLVM IR does not express well.

Each has x86 forms, picked by the CPU that Numba compiles for, and a portable form with the same result.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I8, I16, I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)

# (CPU feature, bytes in a register, LLVM's name), widest first.
_SHUFFLES = (
    ("avx512bw", 64, "llvm.x86.avx512.pshuf.b.512"),
    ("avx2", 32, "llvm.x86.avx2.pshuf.b"),
    ("ssse3", 16, "llvm.x86.ssse3.pshuf.b.128"),
)
_QUAD_DOTS = (("avx512vnni", 64, "llvm.x86.avx512.vpdpbusd.512"), ("avxvnni", 32, "llvm.x86.avx512.vpdpbusd.256"))
_PAIR_DOTS = (
    ("avx512bw", 64, ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")),
    ("avx2", 32, ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")),
    ("ssse3", 16, ("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd")),
)


def pick_lanes(builder: Any, first: Any, lanes: Sequence[int], second: Any = None) -> Any:
    """The given lanes of `first` followed by `second`."""
    mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def join(builder: Any, pieces: Sequence[Any]) -> Any:
    """Concatenate a power of two of equal vectors."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(pieces) // 2
    low, high = join(builder, pieces[:half]), join(builder, pieces[half:])
    return pick_lanes(builder, low, range(2 * low.type.count), high)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, I32(0))
    return pick_lanes(builder, one, [0] * lanes)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(context: Any, builder: Any, tables: Any, indices: Any) -> Any:
    """In each 16-byte block, `tables[indices]`. Indices must be under 16."""

    def portable(table: Any, index: Any) -> Any:
        result = table
        for lane in map(I32, range(16)):
            value = builder.extract_element(table, builder.extract_element(index, lane))
            result = builder.insert_element(result, value, lane)
        return result

    if form := _first_supported(context, _SHUFFLES):
        width, name = form
        return _by_register(builder, width, lambda t, i: call(builder, name, t.type, t, i), tables, indices)
    return _by_register(builder, 16, portable, tables, builder.and_(indices, indices.type([15] * 64)))


def dot4(context: Any, builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """Add to each int32 the products of four input bytes and four int8 weights.

    Inputs must be under 128, so that a pair of products cannot saturate an int16.
    """

    def by_quads(total: Any, x: Any, w: Any) -> Any:
        # LLVM upgrades this all-int32 signature to whichever one its version has.
        return call(builder, names, total.type, total, *(builder.bitcast(v, total.type) for v in (x, w)))

    def by_pairs(total: Any, x: Any, w: Any) -> Any:
        pairs = call(builder, names[0], ir.VectorType(I16, x.type.count // 2), x, w)
        return builder.add(total, call(builder, names[1], total.type, pairs, pairs.type(1)))

    def portable(total: Any, x: Any, w: Any) -> Any:
        def halves(vector: Any, wide: Any) -> tuple[Any, Any]:
            packed = builder.bitcast(vector, ir.VectorType(wide, vector.type.count // 2))
            bits = packed.type(wide.width // 2)
            return builder.ashr(builder.shl(packed, bits), bits), builder.ashr(packed, bits)

        pairs = builder.add(*map(builder.mul, halves(x, I16), halves(w, I16)))
        return builder.add(total, builder.add(*halves(pairs, I32)))

    for forms, emit in ((_QUAD_DOTS, by_quads), (_PAIR_DOTS, by_pairs)):
        if form := _first_supported(context, forms):
            width, names = form
            return _by_register(builder, width, emit, sums, inputs, weights)
    return portable(sums, inputs, weights)


def register_tile(context: Any, blocks: int) -> tuple[int, int]:
    """How many pixels, and of `blocks` vectors of channels, have sums that fit the registers beside their operands."""
    if _first_supported(context, _SHUFFLES[:1]):  # 32 registers of 64 bytes
        return 8, blocks
    if _first_supported(context, _SHUFFLES[:2]):  # 16 of 32 bytes
        return 4, 1
    return 2, 1


def _first_supported(context: Any, forms: Sequence[tuple[str, int, Any]]) -> tuple[int, Any] | None:
    _triple, _cpu, features = context.codegen().magic_tuple()
    enabled = features.split(",")
    return next(((width, name) for feature, width, name in forms if f"+{feature}" in enabled), None)


def _by_register(builder: Any, width: int, emit: Callable[..., Any], *vectors: Any) -> Any:
    """Apply `emit` to each `width` bytes of 64-byte vectors."""

    def piece(vector: Any, index: int) -> Any:
        lanes = vector.type.count * width // 64
        return pick_lanes(builder, vector, range(index * lanes, (index + 1) * lanes))

    return join(builder, [emit(*(piece(v, index) for v in vectors)) for index in range(64 // width)])
