"""Small convolutional networks in integer arithmetic, which gives the same outputs on every CPU."""

import functools
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES, aligned, convert, dot4, load, load_quad, maximum, minimum, store
from facesieve.parts import Part

BLOCK = 16
"""Output channels in one vector. A layer has a multiple of this many."""

TOP = 127
"""The largest activation."""

BATCH = 8
"""Crops in one pass, and output pixels in one step of the convolution."""


@dataclass(frozen=True, eq=False)
class Layer(Part, kind="layer"):
    """A convolution without padding: `(inputs * weights + biases) * scales`.

    Every layer but a network's last then rounds to whole numbers and clips to 0..127.
    """

    weights: Array  # (outputs, rows, columns, inputs) int8
    biases: Array  # (outputs,) int32
    scales: Floats  # (outputs,)
    stride: int

    def check(self) -> None:
        self.require_array("weights", np.int8, (None, None, None, None))
        outputs, _, columns, inputs = self.weights.shape
        self.require(outputs % BLOCK == 0 and outputs <= 1024, f"outputs must be {BLOCK}, ... 1024")
        self.require(columns * inputs % 4 == 0, "a row of weights must be a multiple of 4 long")
        self.require(self.weights[0].size <= 1 << 16, "the sums can overflow")
        self.require_array("biases", np.int32, (outputs,), 1 << 30)
        self.require_array("scales", np.float32, (outputs,), 1e3)
        self.require_number("stride", 1, 8, whole=True)


@dataclass(frozen=True, eq=False)
class Network(Part, kind="network"):
    """Layers that reduce a normalised `height` x `width` crop to one vector."""

    width: int
    height: int
    layers: tuple[Layer, ...]

    def check(self) -> None:
        self.require_number("width", 4, 128, whole=True)
        self.require_number("height", 4, 128, whole=True)
        self.require(self.width * self.height % 16 == 0, "the input must be a multiple of 16 pixels")
        self.require_parts("layers", Layer)
        for layer, before, after in zip(self.layers, self.shapes, self.shapes[1:], strict=False):
            self.require(layer.weights.shape[3] == before[2] and min(after) > 0, "the layers do not fit")
        self.require(self.shapes[-1][:2] == (1, 1), "the last layer must give one pixel")

    @functools.cached_property
    def shapes(self) -> list[tuple[int, int, int]]:
        """Rows, columns and channels of the input and of each layer's output."""
        shapes = [(self.height, self.width, 1)]
        for layer in self.layers:
            (height, width, _), (outputs, rows, columns, _) = shapes[-1], layer.weights.shape
            shapes.append(((height - rows) // layer.stride + 1, (width - columns) // layer.stride + 1, outputs))
        return shapes

    @property
    def outputs(self) -> int:
        return self.shapes[-1][2]

    @functools.cached_property
    def program(self) -> tuple[Ints, Ints, Array, Array, Floats, int]:
        """The arguments of `forward` that describe the network."""
        steps, corners, weights = [], [], []
        for layer, before, after in zip(self.layers, self.shapes, self.shapes[1:], strict=False):
            outputs, rows, columns, inputs = layer.weights.shape
            crop, y, x = np.indices((BATCH, *after[:2])).reshape(3, -1)
            corners.append(((crop * before[0] + y * layer.stride) * before[1] + x * layer.stride) * inputs)
            weights.append(layer.weights.reshape(outputs // BLOCK, BLOCK, -1, 4).transpose(0, 2, 1, 3).ravel())
            steps.append((after[0] * after[1], outputs, rows, columns * inputs, before[1] * inputs))
        return (
            np.array(steps, np.int64),
            np.concatenate(corners, dtype=np.int64),
            aligned(np.concatenate(weights)),
            np.concatenate([layer.biases for layer in self.layers]),
            np.concatenate([layer.scales for layer in self.layers]),
            BATCH * max(rows * columns * channels for rows, columns, channels in self.shapes) + LANES,
        )


@kernel
def forward(
    steps: Ints,
    corners: Ints,
    weights: Array,
    biases: Array,
    scales: Floats,
    half: int,
    work: Bytes,
    count: int,
    out: Floats,
) -> None:
    """Run up to `BATCH` crops, at the start of `work`, into `BATCH` rows of `out`.

    Layers read one `half` of `work` and write the other. A step is a layer's output pixels, output
    channels, rows of weights, bytes in such a row, and bytes in a row of its input. `corners` has the
    first input byte of each output pixel.
    """
    source, target = 0, half
    corner = first_weight = first_channel = 0
    for layer in range(len(steps)):
        pixels, outputs, rows = steps[layer, 0], steps[layer, 1], steps[layer, 2]
        run, stride = steps[layer, 3], steps[layer, 4]
        is_last = layer == len(steps) - 1
        for channel in range(0, outputs, BLOCK):
            bias = load(biases, first_channel + channel, BLOCK)
            scale = load(scales, first_channel + channel, BLOCK)
            for pixel in range(0, count * pixels, BATCH):
                at = corners[corner + pixel :]
                a, b, c, d, e, f, g, h = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = bias
                weight = first_weight + channel * rows * run
                for row in range(rows):
                    for quad in range(run >> 2):
                        i = source + row * stride + 4 * quad
                        w = load(weights, weight, LANES)
                        weight += LANES
                        s0 = dot4(s0, load_quad(work, a + i), w)
                        s1 = dot4(s1, load_quad(work, b + i), w)
                        s2 = dot4(s2, load_quad(work, c + i), w)
                        s3 = dot4(s3, load_quad(work, d + i), w)
                        s4 = dot4(s4, load_quad(work, e + i), w)
                        s5 = dot4(s5, load_quad(work, f + i), w)
                        s6 = dot4(s6, load_quad(work, g + i), w)
                        s7 = dot4(s7, load_quad(work, h + i), w)
                to = pixel * outputs + channel
                for total in (s0, s1, s2, s3, s4, s5, s6, s7):
                    value = convert(total, np.float32) * scale
                    if is_last:
                        store(out, to, value)
                    else:
                        value = minimum(maximum(value + 0.5, 0), TOP)
                        store(work, target + to, convert(convert(value, np.int32), np.uint8))
                    to += outputs
        source, target = target, source
        corner += BATCH * pixels
        first_weight += outputs * rows * run
        first_channel += outputs
