"""Post-training quantisation of a network to 8-bit weights and 7-bit activations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import torch

from facesieve.arrays import Array
from facesieve.nn.inputs import MIDDLE, SPREAD, TOP
from facesieve.nn.layers import Layer
from facesieve.training.networks.device import Tensor
from facesieve.training.networks.module import Module

_CLIPPED_SHARE = 2e-5  # Of each channel's activations. Clipping the rarest leaves finer steps for the rest.
# A channel's range is at least this fraction of the largest range in its layer, because a channel that is nearly zero
# on the calibration batches may be larger on other images.
_LEAST_RANGE = 0.05
_SHARED_FIELDS = "name", "padding", "source", "shortcut", "upsample_shortcut", "is_output"


def quantise(filters: Array, biases: Array, zero: int, output_unit: Array, stride: int) -> Layer:
    """The layer for `((bytes - zero) * filters + biases) / output_unit`.

    The filters are (outputs, rows, columns, inputs).
    """
    step = np.maximum(np.abs(filters).max((1, 2, 3)) / 127, np.abs(biases) / 2**24 + 1e-12)
    weights = np.rint(filters / step[:, None, None, None])
    offsets = np.rint(biases / step) - zero * weights.sum((1, 2, 3))
    return Layer(weights.astype(np.int8), offsets.astype(np.int32), (step / output_unit).astype(np.float32), stride)


@torch.no_grad()
def quantise_network(module: Module, batches: Iterable[Tensor]) -> tuple[Layer, ...]:
    """The module's layers, with each channel's range on the batches of inputs fitted to 0..127."""
    units = _activation_units(module.eval(), batches)
    layers: list[Layer] = []
    for design in module.design:
        convolution = module.convolutions[design.name]
        filters = convolution.weight.permute(0, 2, 3, 1)
        if design.is_output:
            biases, output_unit = convolution.bias, np.ones(1)
        else:  # Batch normalisation folds into the weights.
            norm, output_unit = module.norms[design.name], units[design.name]
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            filters, biases = filters * gain[:, None, None, None], norm.bias - gain * norm.running_mean
        unit, zero = (units[design.source or layers[-1].name], 0) if layers else (np.array([1 / SPREAD]), MIDDLE)
        layer = quantise(filters.cpu().numpy() * unit, biases.cpu().numpy(), zero, output_unit, design.stride)
        links = {name: getattr(design, name) for name in _SHARED_FIELDS}
        scales = (units[design.shortcut] / output_unit).astype(np.float32) if design.shortcut else None
        layers.append(replace(layer, shortcut_scales=scales, **links))
    return tuple(layers)


def _activation_units(module: Module, batches: Iterable[Tensor]) -> Mapping[str, Array]:
    """For each hidden layer and channel, the quantisation scale: the float value that the integer 1 stands for."""
    largest: dict[str, list[Tensor]] = {name: [] for name in module.norms}
    counts = dict.fromkeys(largest, 0)
    for inputs in batches:
        maps = module.maps(inputs.float())
        for name, kept in largest.items():
            values = maps[name].transpose(0, 1).flatten(1)
            kept.append(values.topk(min(100, values.shape[1])).values)
            counts[name] += values.shape[1]
    units = {}
    for name, kept in largest.items():
        ranges = torch.cat(kept, 1).topk(int(_CLIPPED_SHARE * counts[name]) + 1).values[:, -1].cpu().numpy()
        units[name] = np.maximum(ranges, _LEAST_RANGE * ranges.max() + 1e-6) / TOP
    return units
