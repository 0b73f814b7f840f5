"""Windows on the pixel grid of a pyramid.

A window is identified by its address, which is the index of its top left pixel in `Pyramid.pixels`.
"""

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.geometry import centres, from_centres
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import load, store
from facesieve.scan.pyramid import HEIGHT, MARGIN, OFFSET, STRIDE, WIDTH, Layout, Pyramid

_STRIP_WINDOWS = 200_000
_PIECE = 16  # Bytes copied at a time.


def count_strips(layout: Layout, step: int) -> int:
    """The number of horizontal strips to scan an image in, so that one strip's windows easily fit in memory."""
    return int(layout.rasters[layout.scanned][:, [WIDTH, HEIGHT]].prod(1).sum()) // (step**2 * _STRIP_WINDOWS) + 1


def windows_in_strip(layout: Layout, step: int, index: int, count: int) -> Ints:
    """The addresses of the windows, `step` pixels apart, in strip `index` of `count` horizontal strips.

    A strip spans all scanned levels, so that a stage that searches across scales can reuse its work.
    """
    pieces, last_position = [np.empty(0, np.int64)], _last_positions(layout)
    for level in layout.scanned:
        columns, rows = (np.arange(0, last + 1, step) for last in last_position[level])
        rows = rows[len(rows) * index // count : len(rows) * (index + 1) // count]
        pieces.append(address_of(layout, level, columns, rows[:, None]).ravel())
    return np.concatenate(pieces)


def address_of(layout: Layout, levels: Array | int, x: Array, y: Array) -> Ints:
    return layout.rasters[levels, OFFSET] + y * layout.rasters[levels, STRIDE] + x


def levels_of(layout: Layout, boxes: Array) -> Ints:
    """For each box, the scanned level at which the window's box is closest to it in size."""
    first, window = layout.scanned[0], layout.window
    steps = np.log((boxes[:, 3] - boxes[:, 1]) * layout.scales[first] / window.box_height) / np.log(window.scale_step)
    return first + np.rint(steps).clip(0, len(layout.scanned) - 1).astype(np.int64)


def windows_near(layout: Layout, boxes: Array, radius: int = 0) -> Ints:
    """The addresses of the windows within `radius` pixels of any box, sorted and without repeats.

    Each box is looked up at the level that suits its size. Windows that extend past that level's edge are left out.
    """
    if not len(boxes):
        return np.empty(0, np.int64)
    levels, window = levels_of(layout, boxes), layout.window
    corners = centres(boxes) * layout.scales[levels, None] - (window.width / 2, window.height / 2)
    offsets = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    # Round with 0.51 and not 0.5: exact halves are common when one window has an odd size and another an even one.
    x, y = np.floor(corners + 0.51).astype(np.int64).T[:, :, None] + offsets[:, None]
    last_position = _last_positions(layout)[levels]
    inside = (x >= 0) & (y >= 0) & (x <= last_position[:, :1]) & (y <= last_position[:, 1:])
    addresses = np.sort(address_of(layout, levels[:, None], x, y)[inside])
    return addresses[np.diff(addresses, prepend=-1) > 0]


def positions_of(layout: Layout, addresses: Ints) -> tuple[Ints, Ints]:
    """The level of each address, and its (x, y) in that level."""
    levels = _levels_at(layout, addresses)
    y, x = np.divmod(addresses - layout.rasters[levels, OFFSET], layout.rasters[levels, STRIDE])
    return levels, np.column_stack([x, y])


def boxes_of(layout: Layout, addresses: Ints) -> Floats:
    """The box of the object in each window, in the image's coordinates."""
    (levels, corners), window = positions_of(layout, addresses), layout.window
    middles = corners + np.array([window.width, window.height]) / 2
    boxes = from_centres(middles, np.array([[window.box_width, window.box_height]]))
    return (boxes / layout.scales[levels, None]).astype(np.float32)


def gather(pyramid: Pyramid, addresses: Ints, shape: tuple[int, int]) -> Bytes:
    """Copy out the (n, height, width) patches at the addresses. None may extend past its level's margin."""
    height, width = shape
    size = len(addresses) * height * width
    out = np.empty(size + _PIECE, np.uint8)
    rasters = pyramid.layout.rasters
    strides = rasters[_levels_at(pyramid.layout, addresses), STRIDE]
    _copy(pyramid.pixels, np.ascontiguousarray(addresses), strides, height, width, out)
    return out[:size].reshape(-1, height, width)


def _levels_at(layout: Layout, addresses: Ints) -> Ints:
    starts = layout.rasters[1:, OFFSET] - MARGIN * (layout.rasters[1:, STRIDE] + 1)
    return starts.searchsorted(addresses, "right")


def _last_positions(layout: Layout) -> Ints:
    """The largest x and y of a window in each level."""
    return layout.rasters[:, [WIDTH, HEIGHT]] - (layout.window.width, layout.window.height)


@kernel
def _copy(pixels: Bytes, addresses: Ints, strides: Ints, height: int, width: int, out: Bytes) -> None:
    for n in range(len(addresses)):
        for row in range(height):
            for column in range(0, width, _PIECE):
                piece = load(pixels, addresses[n] + row * strides[n] + column, _PIECE)
                store(out, (n * height + row) * width + column, piece)
