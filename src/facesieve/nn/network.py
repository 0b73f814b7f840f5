"""The two kinds of network: one that reduces a crop to a vector, and one that maps a whole image to grids."""

import functools
from dataclasses import dataclass

from facesieve.model.parts import Part
from facesieve.nn.executor import workspace
from facesieve.nn.graph import NONE, Program, compile_layers
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.nn.layers import Layer

SIZE_MULTIPLE = 8
"""A `GridNetwork` takes any image whose sides are multiples of this."""


class _Layered(Part):
    layers: tuple[Layer, ...]
    sorts_red_and_blue: bool  # See `to_input`.

    @property
    def input_channels(self) -> int:
        return self.layers[0].weights.shape[3]

    @property
    def weight_count(self) -> int:
        return sum(layer.weights.size for layer in self.layers)

    @functools.cached_property
    def program(self) -> Program:
        return compile_layers(self.layers, self.input_channels)

    def check(self) -> None:
        self.require_parts("layers", Layer)
        self.require(self.input_channels in (1, COLOUR_CHANNELS), "the input must be gray or colour")
        self.require(isinstance(self.sorts_red_and_blue, bool), "sorts_red_and_blue must be true or false")


@dataclass(frozen=True, eq=False)
class Network(_Layered, kind="network"):
    """Layers that reduce a normalised `height` x `width` crop to one vector."""

    width: int
    height: int
    layers: tuple[Layer, ...]
    sorts_red_and_blue: bool = True

    def check(self) -> None:
        super().check()
        self.require_number("width", 4, 128, whole=True)
        self.require_number("height", 4, 128, whole=True)
        self.require(self.width * self.height % 16 == 0, "the input must be a multiple of 16 pixels")
        self.require(not any(layer.is_output for layer in self.layers[:-1]), "only the last layer can be an output")
        floats = len(workspace(self.program, 1, self.height, self.width).outputs)
        self.require(floats, "the layers do not fit")
        self.require(floats == self.outputs, "the last layer must give one pixel")

    @property
    def outputs(self) -> int:
        return self.layers[-1].channels


@dataclass(frozen=True, eq=False)
class GridNetwork(_Layered, kind="grid-network"):
    """Layers that give grids of vectors: one for each square cell of the image, at each output's stride."""

    layers: tuple[Layer, ...]
    sorts_red_and_blue: bool = True

    def check(self) -> None:
        super().check()
        for step, layer in zip(self.program.steps, self.layers, strict=True):
            _, rows, columns, _ = layer.weights.shape
            # These two forms keep the cells aligned with the image, whatever its size.
            is_centred = rows == columns == 2 * layer.padding + 1
            is_tiled = step["source"] == 0 and rows == columns == layer.stride and SIZE_MULTIPLE % rows == 0
            self.require(is_centred or is_tiled, "a filter must be centred on its pixel, or tile the input")
        for step, stride in zip(self.program.steps, self._strides[1:], strict=True):
            fits = step["shortcut"] == NONE or self._strides[step["shortcut"]] == stride << step["shortcut_shift"]
            self.require(fits, "the layers do not fit: a shortcut has another stride")
        self.require(max(self._strides) <= 64 and 64 % max(self._strides) == 0, "strides must divide 64")

    @functools.cached_property
    def _strides(self) -> list[int]:
        """Of each map, in input pixels."""
        strides = [1]
        for step in self.program.steps:
            strides.append(strides[step["source"]] * int(step["stride"]))
        return strides

    @functools.cached_property
    def grids(self) -> list[tuple[int, int]]:
        """The index of each output's map, and its stride."""
        return [(index, self._strides[index]) for index, each in enumerate(self.program.maps) if each["buffer"] == NONE]

    @functools.cached_property
    def halo(self) -> int:
        """How many input pixels a cell's receptive field extends past its edges, rounded up to a multiple of 64."""
        halos = [0]
        for step, stride in zip(self.program.steps, self._strides[1:], strict=True):
            through_source = halos[step["source"]] + int(step["padding"]) * self._strides[step["source"]]
            through_shortcut = (
                0 if step["shortcut"] == NONE else halos[step["shortcut"]] + stride * step["shortcut_shift"]
            )
            halos.append(max(through_source, int(through_shortcut)))
        return -(-max(halos) // 64) * 64
