"""Windows on the pixel grid of a pyramid. Each is named by an address: that of its top left pixel."""

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.geometry import centres, from_centres
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import load, store
from facesieve.scan.pyramid import HEIGHT, MARGIN, OFFSET, STRIDE, WIDTH, Layout, Pyramid

_STRIP_WINDOWS = 200_000
_PIECE = 16  # Bytes copied at a time.


def count_strips(layout: Layout, step: int) -> int:
    """Into how many strips to cut an image, so that the windows of one fit in memory with ease."""
    return int(layout.rasters[layout.scanned][:, [WIDTH, HEIGHT]].prod(1).sum()) // (step**2 * _STRIP_WINDOWS) + 1


def windows_in_strip(layout: Layout, step: int, index: int, count: int) -> Ints:
    """The windows inside the scanned levels, `step` pixels apart, in one of `count` horizontal strips.

    A strip spans all levels, so a stage that looks across scales can share its work between them.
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
    """The scanned level whose boxes are nearest in size to each of these."""
    first, window = layout.scanned[0], layout.window
    steps = np.log((boxes[:, 3] - boxes[:, 1]) * layout.scales[first] / window.box_height) / np.log(window.scale_step)
    return first + np.rint(steps).clip(0, len(layout.scanned) - 1).astype(np.int64)


def windows_near(layout: Layout, boxes: Array, radius: int = 0) -> Ints:
    """The windows inside their level within `radius` pixels of any of the boxes, each once, in order."""
    if not len(boxes):
        return np.empty(0, np.int64)
    levels, window = levels_of(layout, boxes), layout.window
    corners = centres(boxes) * layout.scales[levels, None] - (window.width / 2, window.height / 2)
    offsets = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    # The nudge settles ties, which are the rule between odd windows and even ones.
    x, y = np.floor(corners + 0.51).astype(np.int64).T[:, :, None] + offsets[:, None]
    last_position = _last_positions(layout)[levels]
    inside = (x >= 0) & (y >= 0) & (x <= last_position[:, :1]) & (y <= last_position[:, 1:])
    addresses = np.sort(address_of(layout, levels[:, None], x, y)[inside])
    return addresses[np.diff(addresses, prepend=-1) > 0]


def positions_of(layout: Layout, addresses: Ints) -> tuple[Ints, Ints]:
    """The level of each address, and its (x, y) there."""
    levels = _levels_at(layout, addresses)
    y, x = np.divmod(addresses - layout.rasters[levels, OFFSET], layout.rasters[levels, STRIDE])
    return levels, np.column_stack([x, y])


def boxes_of(layout: Layout, addresses: Ints) -> Floats:
    (levels, corners), window = positions_of(layout, addresses), layout.window
    middles = corners + np.array([window.width, window.height]) / 2
    boxes = from_centres(middles, np.array([[window.box_width, window.box_height]]))
    return (boxes / layout.scales[levels, None]).astype(np.float32)


def gather(pyramid: Pyramid, addresses: Ints, shape: tuple[int, int]) -> Bytes:
    """The (n, height, width) patches at the addresses, which must lie within their levels' margins."""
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
