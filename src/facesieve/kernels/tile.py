"""The inner loop of a convolution: a tile of pixels and channels whose sums stay in the CPU's registers.

It is written in LLVM's own terms, because how much of a tile fits the registers depends on the CPU.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from facesieve.kernels import instructions
from facesieve.kernels.instructions import I8, I32, broadcast

TILE_PIXELS = 8

BLOCK_CHANNELS = 16
"""The int32 sums in one vector. A tile is one to three such blocks wide."""

_SUMS, _BYTES = ir.VectorType(I32, BLOCK_CHANNELS), ir.VectorType(I8, 4 * BLOCK_CHANNELS)


@intrinsic(prefer_literal=True)
def multiply_tile(
    _typing: Any, inputs: Any, corners: Any, rows: Any, quads: Any, row_bytes: Any, weights: Any, sums: Any, blocks: Any
) -> Any:
    """Set `sums`, flat (TILE_PIXELS, channels), to the products of each pixel's patch with each channel's weights.

    Pixel p's patch is `rows` runs of `4 * quads` bytes, `row_bytes` apart, from `inputs[corners[p]]`.
    `weights` is flat (rows, quads, channels, 4), and the channels are a constant number of `blocks`.
    """
    if not isinstance(blocks, types.IntegerLiteral):
        return None
    width = blocks.literal_value

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def data(index: int) -> Any:
            return context.make_array(signature.args[index])(context, builder, values[index]).data

        def at(pointer: Any, index: Any) -> Any:
            return builder.gep(pointer, [rows.type(index) if isinstance(index, int) else index])

        def times(index: Any, factor: int) -> Any:
            return builder.mul(index, index.type(factor))

        rows, quads, row_bytes = values[2:5]
        weights, sums = builder.bitcast(data(5), _BYTES.as_pointer()), builder.bitcast(data(6), _SUMS.as_pointer())
        pixels_at_once, blocks_at_once = instructions.register_tile(context, width)
        totals = [[cgutils.alloca_once(builder, _SUMS) for _ in range(blocks_at_once)] for _ in range(pixels_at_once)]
        with (
            cgutils.for_range(builder, rows.type(width // blocks_at_once)) as block_group,
            cgutils.for_range(builder, rows.type(TILE_PIXELS // pixels_at_once)) as pixel_group,
        ):
            first_block, first_pixel = (
                times(block_group.index, blocks_at_once),
                times(pixel_group.index, pixels_at_once),
            )
            patches = [at(data(0), builder.load(at(at(data(1), first_pixel), p))) for p in range(pixels_at_once)]
            for pixel_totals in totals:
                for total in pixel_totals:
                    builder.store(_SUMS(0), total)

            with cgutils.for_range(builder, rows) as row, cgutils.for_range(builder, quads) as quad:
                step = builder.add(builder.mul(row.index, quads), quad.index)
                place = builder.add(builder.mul(row.index, row_bytes), times(quad.index, 4))
                first_weights = at(weights, builder.add(times(step, width), first_block))
                factors = [builder.load(at(first_weights, block), align=1) for block in range(blocks_at_once)]
                for patch, pixel_totals in zip(patches, totals, strict=True):
                    four = builder.load(builder.bitcast(at(patch, place), I32.as_pointer()), align=1)
                    repeated = builder.bitcast(broadcast(builder, four, BLOCK_CHANNELS), _BYTES)
                    for total, factor in zip(pixel_totals, factors, strict=True):
                        builder.store(instructions.dot4(context, builder, builder.load(total), repeated, factor), total)

            first_sums = at(sums, builder.add(times(first_pixel, width), first_block))
            for pixel, pixel_totals in enumerate(totals):
                for block, total in enumerate(pixel_totals):
                    builder.store(builder.load(total), at(first_sums, pixel * width + block), align=1)

    return types.none(inputs, corners, types.intp, types.intp, types.intp, weights, sums, blocks), emit
