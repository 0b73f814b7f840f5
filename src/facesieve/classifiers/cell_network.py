"""The cell network: a later stage that names each candidate's class, and can be trained in seconds without PyTorch.

It stretches the candidate's box to a crop of fixed size, so one network serves every class and aspect ratio. Its first
features are not learned, but are oriented gradients and colours, so a few dozen objects are enough to train it.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from facesieve.arrays import Array, Floats
from facesieve.classifiers.verifier import Refiner, widths_to_heights
from facesieve.features.cells import CELL_CHANNELS, CELL_SIDE, describe_cells
from facesieve.features.crops import crop_footprints, footprints_of
from facesieve.geometry import centres, sizes
from facesieve.kernels.matrix import Multiplier
from facesieve.model.parts import Part
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Pyramid
from facesieve.scan.stage import Candidates

_CHUNK = 32  # Crops at a time. Their maps stay in the cache.


@dataclass(frozen=True, eq=False)
class FloatLayer(Part, kind="float-layer"):
    """A convolution without padding."""

    weights: Floats  # (rows, columns, inputs, outputs)
    biases: Floats
    stride: int = 1

    def check(self) -> None:
        self.require_array("weights", np.float32, (None, None, None, None), 1e4)
        self.require_array("biases", np.float32, self.weights.shape[3:], 1e4)
        self.require_number("stride", 1, 8, whole=True)

    @functools.cached_property
    def _multiply(self) -> Multiplier:
        return Multiplier(self.weights.reshape(-1, len(self.biases)), self.biases)

    def apply(self, maps: Floats) -> Floats:
        windows = windows_of(maps, self.weights.shape[:2], self.stride)
        flat = np.require(windows.reshape(-1, self.weights[..., 0].size), requirements=["C", "W"])
        return self._multiply(flat).reshape(*windows.shape[:3], -1)


def windows_of(maps: Floats, shape: tuple[int, ...], stride: int) -> Floats:
    """A view of each window in (n, rows, columns, channels) maps, as (n, down, across, *shape, channels)."""
    down, across = ((length - side) // stride + 1 for length, side in zip(maps.shape[1:3], shape, strict=True))
    image, row, column, _ = maps.strides
    strides = image, stride * row, stride * column, *maps.strides[1:]
    return as_strided(maps, (len(maps), down, across, *shape, maps.shape[3]), strides)


@dataclass(frozen=True, eq=False)
class CellNetwork(Refiner, kind="cell-network"):
    """Layers with a ReLU between them, which reduce a crop of `rows` by `columns` cells to one vector.

    That holds a `Verifier`'s outputs, except that each x is in widths of the candidate's box, and not in its heights.
    """

    layers: tuple[FloatLayer, ...]
    rows: int
    columns: int
    box_width: float  # In pixels of the crop.
    box_height: float
    is_colour: bool
    keypoints: int = 0
    classes: int = 1
    merge_first: MergeRule | None = None
    previous_score_weight: float = 0.0

    def check(self) -> None:
        super().check()
        self.require_parts("layers", FloatLayer)
        self.require_number("rows", 1, 64, whole=True)
        self.require_number("columns", 1, 64, whole=True)
        self.require_number("box_width", 2, 256)
        self.require(isinstance(self.is_colour, bool), "is_colour must be true or false")
        rows, columns, channels = self.rows, self.columns, CELL_CHANNELS
        for layer in self.layers:
            height, width, inputs, outputs = layer.weights.shape
            self.require(height <= rows and width <= columns and inputs == channels, "the layers do not fit")
            rows, columns, channels = (
                (rows - height) // layer.stride + 1,
                (columns - width) // layer.stride + 1,
                outputs,
            )
        self.require((rows, columns, channels) == (1, 1, self.output_count), "the last layer must give the outputs")

    @property
    def input_channels(self) -> int:
        return COLOUR_CHANNELS if self.is_colour else 1

    def describe(self) -> str:
        weights = sum(layer.weights.size for layer in self.layers)
        return f"network of {weights:,} weights on {self.columns}x{self.rows} cells"

    def outputs(self, pyramid: Pyramid, candidates: Candidates) -> Floats:
        extents = sizes(candidates.boxes)
        aspects = extents[:, 0] / extents[:, 1]
        steps = extents / (self.box_width, self.box_height)
        footprints = footprints_of(centres(candidates.boxes), steps, candidates.rolls)
        outputs = np.empty((len(candidates), self.output_count), np.float32)

        def verify(start: int, stop: int) -> None:
            for first in range(start, stop, _CHUNK):
                chunk = slice(first, min(first + _CHUNK, stop))
                crops = crop_footprints(pyramid, footprints[chunk], CELL_SIDE * self.columns, CELL_SIDE * self.rows)
                outputs[chunk] = self.forward(describe_cells(*crops, aspects[chunk]))

        pyramid.workers.divide(verify, len(candidates), _CHUNK)
        widths_to_heights(outputs, candidates, self.keypoints)
        return outputs

    def forward(self, cells: Floats) -> Array:
        maps = self.layers[0].apply(cells)
        for layer in self.layers[1:]:
            maps = layer.apply(np.maximum(maps, 0))
        return maps[:, 0, 0]
