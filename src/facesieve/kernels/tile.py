"""The inner loop of a convolution: the sums for a tile of pixels and output channels.

It is written in LLVM IR, because it is unrolled to fit the CPU. The tile is computed in parts, each as large as the
registers can hold, so that no sum goes to memory before it is complete.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from facesieve.kernels import instructions
from facesieve.kernels.building import I8, I32, load_quads, repeat_quad
from facesieve.kernels.instructions import InstructionSet

TILE_PIXELS = 8

BLOCK_CHANNELS = 16
"""The int32 sums in 64 bytes. A tile is one to three such blocks wide."""


@intrinsic(prefer_literal=True)
def multiply_tile(
    _typing: Any,
    inputs: Any,
    corners: Any,
    rows: Any,
    quads: Any,
    row_bytes: Any,
    weights: Any,
    runs: Any,
    sums: Any,
    blocks: Any,
) -> Any:
    """Set `sums` to the dot product of each pixel's patch with each channel's weights.

    A quad is four bytes. The patch of pixel p starts at `inputs[corners[p]]`. It has `rows` rows of `quads` quads,
    which are `row_bytes` apart. `blocks` is a constant, and gives the number of channels.
    The arrays are flat: `weights` is (rows, quads, channels, 4) and `sums` is (TILE_PIXELS, channels).
    `runs` is what `overflow.mergeable_runs` gives for these weights.
    """
    if not isinstance(blocks, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args[:-1], values[:-1], strict=True)
        ]
        channels = blocks.literal_value * BLOCK_CHANNELS
        _emit_tile(builder, instructions.enable(context, builder), _Arguments(*arguments), channels)

    return types.none(inputs, corners, types.intp, types.intp, types.intp, weights, runs, sums, blocks), emit


class _Arguments(NamedTuple):
    """Those of `multiply_tile`, as IR values. An array is a pointer to its first item."""

    inputs: Any
    corners: Any
    rows: Any
    quads: Any
    row_bytes: Any
    weights: Any
    runs: Any
    sums: Any


def _emit_tile(builder: Any, instruction_set: InstructionSet, tile: _Arguments, channels: int) -> None:
    index_type = tile.rows.type

    def at(pointer: Any, index: Any, stride: int = 1) -> Any:
        index = index_type(index) if isinstance(index, int) else index
        return builder.gep(pointer, [builder.mul(index, index_type(stride))])

    size = instruction_set.register_bytes
    sums_type, bytes_type = ir.VectorType(I32, size // 4), ir.VectorType(I8, size)
    all_weights = builder.bitcast(tile.weights, bytes_type.as_pointer())
    all_sums = builder.bitcast(tile.sums, sums_type.as_pointer())
    blocks = channels // BLOCK_CHANNELS
    tile_width = channels // sums_type.count  # Widths are in registers.
    part_width, part_pixels = min(tile_width, instruction_set.tile_registers), instruction_set.tile_pixels
    # LLVM turns these variables into registers.
    totals = [[cgutils.alloca_once(builder, sums_type) for _ in range(part_width)] for _ in range(part_pixels)]

    def add_products(patches: list[Any], weights: Any, quads: int) -> None:
        """Add the products of each pixel's next `quads` quads. All pixels use the same weights."""
        loaded = [load_quads(builder, patch, quads) for patch in patches]
        for quad in range(quads):
            factors = [builder.load(at(weights, quad * tile_width + i), align=1) for i in range(part_width)]
            for pixel_quads, pixel_totals in zip(loaded, totals, strict=True):
                inputs = repeat_quad(builder, pixel_quads, quad, size)
                for total, factor in zip(pixel_totals, factors, strict=True):
                    builder.store(instruction_set.dot4(builder, builder.load(total), inputs, factor), total)

    def add_row(patches: list[Any], weights: Any) -> None:
        """Take the quads in groups, and then those that are left one by one."""
        start = index_type(0)
        for quads in sorted({instruction_set.quads_per_load, 1}, reverse=True):
            stop = builder.and_(tile.quads, index_type(-quads))
            with cgutils.for_range_slice(builder, start, stop, index_type(quads)) as (quad, _):
                add_products([at(patch, quad, 4) for patch in patches], at(weights, quad, tile_width), quads)
            start = stop

    def add_merged_products(patches: list[Any], weights: Any) -> None:
        """`add_products` for two quads that can be merged."""
        assert instruction_set.merged_dot4
        factors = [
            [builder.load(at(weights, quad * tile_width + i), align=1) for quad in (0, 1)] for i in range(part_width)
        ]
        for patch, pixel_totals in zip(patches, totals, strict=True):
            inputs = [repeat_quad(builder, load_quads(builder, at(patch, quad, 4), 1), 0, size) for quad in (0, 1)]
            for total, factor in zip(pixel_totals, factors, strict=True):
                builder.store(instruction_set.merged_dot4(builder, builder.load(total), inputs, factor), total)

    def add_merged_row(patches: list[Any], weights: Any, runs: Any) -> None:
        """Take a run of quads that can be merged, then one quad alone, and repeat until the row ends."""
        next_quad = cgutils.alloca_once_value(builder, index_type(0))
        repeat, end = builder.append_basic_block("run"), builder.append_basic_block("row_end")
        builder.branch(repeat)
        builder.position_at_end(repeat)
        start = builder.load(next_quad)
        stop = builder.add(start, builder.zext(builder.load(at(runs, start, blocks)), index_type))
        with cgutils.for_range_slice(builder, start, stop, index_type(2)) as (quad, _):
            add_merged_products([at(patch, quad, 4) for patch in patches], at(weights, quad, tile_width))
        with builder.if_then(builder.icmp_signed("<", stop, tile.quads)):
            add_products([at(patch, stop, 4) for patch in patches], at(weights, stop, tile_width), 1)
        builder.store(builder.add(stop, index_type(1)), next_quad)
        builder.cbranch(builder.icmp_signed("<", builder.load(next_quad), tile.quads), repeat, end)
        builder.position_at_end(end)

    with (
        cgutils.for_range(builder, index_type(tile_width // part_width)) as channel_part,
        cgutils.for_range(builder, index_type(TILE_PIXELS // part_pixels)) as pixel_part,
    ):
        # 1. Find this part's inputs, weights and sums.
        corners = at(tile.corners, pixel_part.index, part_pixels)
        patches = [at(tile.inputs, builder.load(at(corners, pixel))) for pixel in range(part_pixels)]
        weights = at(all_weights, channel_part.index, part_width)
        sums = at(at(all_sums, channel_part.index, part_width), pixel_part.index, part_pixels * tile_width)

        # 2. Add up the products.
        for pixel_totals in totals:
            for total in pixel_totals:
                builder.store(sums_type(0), total)
        with cgutils.for_range(builder, tile.rows) as row:
            row_patches = [at(patch, builder.mul(row.index, tile.row_bytes)) for patch in patches]
            first_quad = builder.mul(row.index, tile.quads)
            row_weights = at(weights, first_quad, tile_width)
            if instruction_set.merged_dot4:
                block = builder.udiv(channel_part.index, index_type(tile_width // blocks // part_width))
                add_merged_row(row_patches, row_weights, at(at(tile.runs, block), first_quad, blocks))
            else:
                add_row(row_patches, row_weights)

        # 3. Write the finished sums.
        for pixel, pixel_totals in enumerate(totals):
            for register, total in enumerate(pixel_totals):
                builder.store(builder.load(total), at(sums, pixel * tile_width + register), align=1)
