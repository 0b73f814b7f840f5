"""Patches tiled into one image, so that a stage can run on them exactly as it runs on a photo."""

import math

import numpy as np

from facesieve.arrays import Array, Bytes, Ints
from facesieve.geometry import from_centres
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.windows import address_of, gather, windows_near
from facesieve.training.patches import PatchFormat

_COLUMNS = 64
_SURROUND = 0.35  # The room for search regions around the window, as a fraction of its sides.


def mosaic_format(window: Window) -> PatchFormat:
    """The format of a mosaic's patches: one scale step larger than the window, with room around it."""
    sides = (math.ceil(side * (1 + 2 * _SURROUND) * window.scale_step) for side in (window.width, window.height))
    return PatchFormat(next(sides), next(sides), window.box_height * window.scale_step)


class Mosaic:
    """A pyramid of patches in the `mosaic_format`. `addresses` holds the window at the centre of each patch."""

    def __init__(self, patches: Bytes, window: Window) -> None:
        count, height, width = patches.shape
        padded = np.pad(patches, ((0, -count % _COLUMNS + _COLUMNS), (0, 0), (0, 0)))
        image = padded.reshape(-1, _COLUMNS, height, width).transpose(0, 2, 1, 3).reshape(-1, _COLUMNS * width)
        step = window.scale_step
        self.pyramid = Pyramid(image, window, window.box_height / step**0.5, window.box_height * step**2)
        self._level = self.pyramid.layout.scanned[1]
        self._corners = np.column_stack(np.divmod(np.arange(count), _COLUMNS)[::-1]) * (width, height)
        extent = step * np.array([[window.box_width, window.box_height]])
        self.addresses: Ints = windows_near(
            self.pyramid.layout, from_centres(self._corners + (width / 2, height / 2), extent)
        )

    def cut(self, centres: Array, width: int, height: int) -> Bytes:
        """Cut a piece from each patch at the window's scale. `centres` is (n, 2), in the patches' coordinates."""
        layout = self.pyramid.layout
        corners = (self._corners + centres) * layout.scales[self._level] - (width / 2, height / 2)
        x, y = np.rint(corners).astype(np.int64).clip(0, layout.rasters[self._level, 2:] - (width, height)).T
        return gather(self.pyramid, address_of(layout, self._level, x, y), (height, width))
