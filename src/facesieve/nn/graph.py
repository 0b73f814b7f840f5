"""From layers that name one another to the flat tables that the executor runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.errors import ModelError
from facesieve.kernels.overflow import mergeable_runs
from facesieve.kernels.simd import aligned
from facesieve.kernels.tile import BLOCK_CHANNELS
from facesieve.nn.layers import Layer

NONE = -1
"""Marks "shortcut" in a step without a skip connection, and "buffer" in an output map, which has no byte buffer."""

# A step is one compiled layer, and a map is a feature map. Map 0 is the network's input, and step i writes map i + 1.
STEP = np.dtype(
    [
        (name, np.int64)
        for name in (
            "source",
            "shortcut",
            "shortcut_shift",  # 1 if the shortcut is upsampled
            "rows",  # of the filter
            "columns",
            "stride",
            "padding",
            "tile_channels",
            "first_weight",
            "first_channel",
        )
    ]
)

# A map holds a layer's result for a batch of images, each as rows of pixels inside a border of zeros.
# The fields from "rows" on depend on the input's size; see `executor.place_maps`.
MAP = np.dtype(
    [
        (name, np.int64)
        for name in (
            "channels",
            "border",
            "buffer",  # Maps that are never needed at once share one.
            "rows",
            "columns",
            "start",  # The index of the first image's first pixel, inside the border.
            "row_size",
            "image_size",
        )
    ]
)


class Program(NamedTuple):
    steps: Array
    maps: Array
    weights: Array  # For each step and each tile of channels: (rows, quads of input bytes, channels, 4).
    runs: Array  # One for each 64 bytes of weights; see `mergeable_runs`.
    biases: Array
    scales: Floats
    shortcut_scales: Floats


def compile_layers(layers: Sequence[Layer], input_channels: int) -> Program:
    """Raises `ModelError` unless every layer's source and shortcut exist and have the right channels."""
    steps, maps = np.zeros(len(layers), STEP), np.zeros(len(layers) + 1, MAP)
    maps["channels"] = [input_channels, *(layer.channels for layer in layers)]
    is_output = [False, *(layer.is_output or layer is layers[-1] for layer in layers)]
    named: dict[str, int] = {}
    weights: list[Array] = []
    for index, (step, layer) in enumerate(zip(steps, layers, strict=True)):
        source = index if layer.source is None else named.get(layer.source)
        shortcut = NONE if layer.shortcut is None else named.get(layer.shortcut)
        if source is None or shortcut is None or is_output[source] or (shortcut != NONE and is_output[shortcut]):
            raise ModelError(f"layer {index} must read earlier layers that are not outputs")
        _, rows, columns, inputs = layer.weights.shape
        if maps[source]["channels"] != inputs or (shortcut != NONE and maps[shortcut]["channels"] != layer.channels):
            raise ModelError(f"the layers do not fit: layer {index} has the wrong number of channels")
        if source == 0 and layer.padding:
            raise ModelError("the input cannot be padded")
        tile = next(width for width in (48, 32, BLOCK_CHANNELS) if layer.channels % width == 0)
        step["source"], step["shortcut"], step["shortcut_shift"] = source, shortcut, layer.upsample_shortcut
        step["rows"], step["columns"], step["stride"], step["padding"] = rows, columns, layer.stride, layer.padding
        step["tile_channels"], step["first_weight"] = tile, sum(earlier.size for earlier in weights)
        step["first_channel"] = maps["channels"][1 : index + 1].sum()
        maps[source]["border"] = max(maps[source]["border"], layer.padding)
        by_quad = layer.weights.reshape(layer.channels // tile, tile, -1, 4).transpose(0, 2, 1, 3).copy()
        weights.append(by_quad.reshape(-1, columns * inputs // 4, tile, 4))
        named[layer.name] = index + 1
    maps["buffer"] = _share_buffers(steps, is_output)
    return Program(
        steps,
        maps,
        aligned(np.concatenate(weights, axis=None)),
        np.concatenate([mergeable_runs(each) for each in weights], axis=None),
        np.concatenate([layer.biases for layer in layers]),
        np.concatenate([layer.scales for layer in layers]),
        np.concatenate([layer.shortcut_scales if layer.shortcut else 0 * layer.scales for layer in layers]),
    )


def _share_buffers(steps: Array, is_output: Sequence[bool]) -> list[int]:
    """Assign each map the first free buffer. A buffer is free once no remaining step reads the map that it holds."""
    last_reader = {int(step[field]): index for index, step in enumerate(steps) for field in ("source", "shortcut")}
    buffers, busy_until = [0], [last_reader[0]]
    for index in range(len(steps)):
        if is_output[index + 1]:
            buffers.append(NONE)
            continue
        free = next((buffer for buffer, until in enumerate(busy_until) if until < index), len(busy_until))
        busy_until[free : free + 1] = [last_reader.get(index + 1, index)]
        buffers.append(free)
    return buffers
