"""A network's layers, as a model file holds them."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.kernels.tile import BLOCK_CHANNELS
from facesieve.model.parts import Part


@dataclass(frozen=True, eq=False)
class Layer(Part, kind="layer"):
    """A convolution: `(source * weights + biases) * scales + shortcut * shortcut_scales`.

    An output layer gives these values as floats; a network's last layer is always one. Any other layer rounds them
    to whole numbers and clips them to 0..127, which is also its ReLU.
    """

    weights: Array  # (channels, rows, columns, the source's channels) int8
    biases: Array  # (channels,) int32
    scales: Floats  # (channels,)
    stride: int
    padding: int = 0  # Pixels of zeros around the source.
    name: str = ""
    source: str | None = None  # The name of an earlier layer; by default, the one just before.
    shortcut: str | None = None  # The name of an earlier layer with as many channels.
    shortcut_scales: Floats | None = None
    upsample_shortcut: bool = False  # The shortcut is half as large, and each of its pixels serves four.
    is_output: bool = False

    @property
    def channels(self) -> int:
        return len(self.weights)

    def check(self) -> None:
        self.require_array("weights", np.int8, (None, None, None, None))
        _, _, columns, inputs = self.weights.shape
        is_whole_blocks = self.channels % BLOCK_CHANNELS == 0 and self.channels <= 1024
        self.require(is_whole_blocks, f"outputs must be {BLOCK_CHANNELS}, ... 1024")
        self.require(columns * inputs % 4 == 0, "a row of weights must be a multiple of 4 long")
        self.require(self.weights[0].size <= 1 << 16, "the sums can overflow")
        self.require_array("biases", np.int32, (self.channels,), 1 << 30)
        self.require_array("scales", np.float32, (self.channels,), 1e3)
        self.require_number("stride", 1, 8, whole=True)
        self.require_number("padding", 0, 3, whole=True)
        if self.shortcut is not None:
            self.require_array("shortcut_scales", np.float32, (self.channels,), 1e3)
        names = self.name, self.source or "", self.shortcut or ""
        self.require(all(isinstance(name, str) for name in names), "names must be text")
        flags = self.upsample_shortcut, self.is_output
        self.require(all(isinstance(flag, bool) for flag in flags), "its flags must be true or false")
