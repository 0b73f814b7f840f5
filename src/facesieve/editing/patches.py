"""The patches that hide faces, painted on arrays of pixels.

A patch is made from at most 4x4 averages of the pixels under it, and from nothing else. So the detail of a face is not
scrambled but gone, and no sharpening can bring it back.
"""

import typing
from dataclasses import dataclass
from typing import Literal

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.editing.regions import check_margin
from facesieve.errors import OptionError

Style = Literal["blur", "mosaic", "fill"]

BLUR_MARGIN = 0.15
"""The fraction of a box's size that is added on each side."""

_MOST_CELLS = 4  # Along each side.
_LEAST_CELL_SIZE = 4  # Pixels. Smaller cells would leave a tiny face almost as it was.
_SMOOTHNESS = 0.8  # The standard deviation, in cells, of the bell curves that blend the averages.
_FADING_PART = 0.25  # The outer part of the margin, in which a rounded patch fades out.
_RADIUS_PER_MARGIN = 3  # Up to 1 / (1 - sqrt(0.5)), which is 3.4, a rounded corner still holds the box's corner.


@dataclass(frozen=True)
class Look:
    style: Style = "blur"
    margin: float = BLUR_MARGIN

    def __post_init__(self) -> None:
        check_margin(self.margin)
        if self.style not in (styles := typing.get_args(Style)):
            raise OptionError(f"style must be {' or '.join(map(repr, styles))}, not {self.style!r}")

    def opacity(self, box: Array, xs: Array, ys: Array) -> Floats:
        """How much the patch for `box` hides each pixel, from 0 to 1. The pixels' centres are at `xs` and `ys`."""
        if self.style != "blur" or not self.margin:
            return np.ones((len(ys), len(xs)), np.float32)
        # Lengths are in units of the box's width and height.
        fade = _FADING_PART * self.margin
        solid = 0.5 + self.margin - fade
        radius = min(_RADIUS_PER_MARGIN * (self.margin - fade), solid)
        across, down = (
            np.maximum(np.abs(places - (low + high) / 2) / max(high - low, 1) - (solid - radius), 0).astype(np.float32)
            for places, low, high in ((xs, box[0], box[2]), (ys, box[1], box[3]))
        )
        beyond_solid = np.sqrt(across**2 + down[:, None] ** 2) - radius
        return (1 - beyond_solid / fade).clip(0, 1)

    def paint(self, pixels: Array, opacity: Floats) -> None:
        """Paint a patch over all of `pixels`, in place. They are (rows, columns) or (rows, columns, channels)."""
        row_edges, column_edges = (self._cell_edges(length) for length in opacity.shape)
        cell_areas = np.outer(np.diff(row_edges), np.diff(column_edges))
        down, across = self._weights(row_edges), self._weights(column_edges)
        is_solid = opacity == 1
        for channel in np.moveaxis(np.atleast_3d(pixels), 2, 0):
            row_sums = np.array([rows.sum(0, dtype=float) for rows in np.split(channel, row_edges[1:-1])])
            averages = np.add.reduceat(row_sums, column_edges[:-1], axis=1) / cell_areas
            patch = down @ averages.astype(np.float32) @ across.T
            patch = np.where(is_solid, patch, channel + opacity * (patch - channel))
            channel[:] = patch if channel.dtype.kind == "f" else np.rint(patch)

    def _cell_edges(self, length: int) -> Array:
        count = 1 if self.style == "fill" else min(max(length // _LEAST_CELL_SIZE, 1), _MOST_CELLS)
        return np.arange(count + 1) * length // count

    def _weights(self, edges: Array) -> Floats:
        """(pixels, cells): how much each cell's average counts at each pixel along one side."""
        cells, lengths = len(edges) - 1, np.diff(edges)
        if self.style != "blur":
            return np.eye(cells, dtype=np.float32).repeat(lengths, axis=0)
        distances = (np.arange(edges[-1])[:, None] + 0.5 - (edges[:-1] + lengths / 2)) / lengths.mean()
        bells = np.exp(-0.5 * (distances / _SMOOTHNESS) ** 2)
        return (bells / bells.sum(1, keepdims=True)).astype(np.float32)
