"""The two operations that LLVM cannot derive from plain IR, written for each instruction set.

Each works on one register, and every form gives the same result as the portable one.

- `shuffle(tables, indices)` is `tables[indices]` within each block of 16 bytes. Indices must be under 16.
- `dot4(sums, inputs, weights)` adds to each int32 the products of four input bytes and four int8 weights.
  Inputs must be under 128. They then read the same signed or unsigned, and two products add up within an int16.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from facesieve.kernels import cpu
from facesieve.kernels.building import I16, I32, call, pick_lanes

# LLVM's names for x86's instructions, by the bytes in a register.
_PSHUFB = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}
_PMADDUBSW = {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}
_PMADDWD = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}
_VPDPBUSD = {32: "avx512.vpdpbusd.256", 64: "avx512.vpdpbusd.512"}


def _shuffle_x86(builder: Any, table: Any, indices: Any) -> Any:
    return call(builder, f"llvm.x86.{_PSHUFB[table.type.count]}", table.type, table, indices)


def _shuffle_neon(builder: Any, table: Any, indices: Any) -> Any:
    return call(builder, "llvm.aarch64.neon.tbl1.v16i8", table.type, table, indices)


def _shuffle_portable(builder: Any, table: Any, indices: Any) -> Any:
    indices = builder.and_(indices, indices.type(15))  # LLVM leaves a larger index undefined.
    result = table
    for lane in map(I32, range(16)):
        value = builder.extract_element(table, builder.extract_element(indices, lane))
        result = builder.insert_element(result, value, lane)
    return result


def _dot4_vnni(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    # Older LLVM takes the bytes as int32s. Newer LLVM takes bytes, but converts this call itself.
    operands = builder.bitcast(inputs, sums.type), builder.bitcast(weights, sums.type)
    return call(builder, f"llvm.x86.{_VPDPBUSD[inputs.type.count]}", sums.type, sums, *operands)


def _dot4_x86(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return _merged_dot4_x86(builder, sums, [inputs], [weights])


def _merged_dot4_x86(builder: Any, sums: Any, inputs: Sequence[Any], weights: Sequence[Any]) -> Any:
    """`dot4` on several inputs and weights. Their products are added up as int16, and widened only once."""
    size = inputs[0].type.count
    pairs_type = ir.VectorType(I16, size // 2)
    name = f"llvm.x86.{_PMADDUBSW[size]}"
    products = [call(builder, name, pairs_type, *operands) for operands in zip(inputs, weights, strict=True)]
    pairs = functools.reduce(builder.add, products)
    return builder.add(sums, call(builder, f"llvm.x86.{_PMADDWD[size]}", sums.type, pairs, pairs_type(1)))


def _dot4_sdot(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, weights, inputs)


def _dot4_neon(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    pairs_type = ir.VectorType(I16, 8)

    def multiply(lanes: range) -> Any:
        operands = pick_lanes(builder, inputs, lanes), pick_lanes(builder, weights, lanes)
        return call(builder, "llvm.aarch64.neon.smull.v8i16", pairs_type, *operands)

    pairs = call(builder, "llvm.aarch64.neon.addp.v8i16", pairs_type, multiply(range(8)), multiply(range(8, 16)))
    return builder.add(sums, call(builder, "llvm.aarch64.neon.saddlp.v4i32.v8i16", sums.type, pairs))


def _dot4_portable(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    def even_and_odd_lanes(vector: Any, wider: Any) -> tuple[Any, Any]:
        packed = builder.bitcast(vector, ir.VectorType(wider, vector.type.count // 2))
        bits = packed.type(wider.width // 2)
        return builder.ashr(builder.shl(packed, bits), bits), builder.ashr(packed, bits)

    pairs = builder.add(*map(builder.mul, even_and_odd_lanes(inputs, I16), even_and_odd_lanes(weights, I16)))
    return builder.add(sums, builder.add(*even_and_odd_lanes(pairs, I32)))


class InstructionSet(NamedTuple):
    feature: str  # LLVM's name for it.
    register_bytes: int
    shuffle: Callable[..., Any]
    dot4: Callable[..., Any]
    # The most pixels, and registers of sums for each pixel, that leave enough registers free for the operands.
    tile_pixels: int
    tile_registers: int
    quads_per_load: int = 1  # sdot can read any quad of a register, so one load of inputs serves several steps.
    merged_dot4: Callable[..., Any] | None = None  # See `overflow.py`. It needs a tile of at most 16 channels.


PORTABLE = InstructionSet("portable", 16, _shuffle_portable, _dot4_portable, tile_pixels=4, tile_registers=2)

# Fastest first.
INSTRUCTION_SETS = (
    # 32 registers
    InstructionSet("avx512vnni", 64, _shuffle_x86, _dot4_vnni, tile_pixels=8, tile_registers=3),
    InstructionSet("avx512bw", 64, _shuffle_x86, _dot4_x86, tile_pixels=8, tile_registers=3),
    InstructionSet("dotprod", 16, _shuffle_neon, _dot4_sdot, tile_pixels=4, tile_registers=4, quads_per_load=2),
    InstructionSet("neon", 16, _shuffle_neon, _dot4_neon, tile_pixels=2, tile_registers=4),
    # 16 registers
    InstructionSet("avxvnni", 32, _shuffle_x86, _dot4_vnni, tile_pixels=4, tile_registers=2),
    InstructionSet("avx2", 32, _shuffle_x86, _dot4_x86, tile_pixels=8, tile_registers=1, merged_dot4=_merged_dot4_x86),
    InstructionSet("ssse3", 16, _shuffle_x86, _dot4_x86, tile_pixels=4, tile_registers=2),
)


def choose(codegen: Any) -> InstructionSet:
    """The fastest instruction set of the CPU that Numba compiles for."""
    features = cpu.features(codegen)
    return next((each for each in INSTRUCTION_SETS if f"+{each.feature}" in features), PORTABLE)


def enable(context: Any, builder: Any) -> InstructionSet:
    """Choose the instruction set, and let the function that `builder` is building use it."""
    chosen = choose(context.codegen())
    if chosen.feature == "dotprod":
        # Numba's own list of features may lack it, and changing that would affect all Numba code in the process.
        # llvmlite's `add` refuses attributes that have a value.
        set.add(builder.function.attributes, f'"target-features"="{",".join(cpu.features(context.codegen()))}"')
    return chosen
