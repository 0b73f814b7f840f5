"""From a model's int8 layers back to floats, so that training can go on from them."""

from collections.abc import Sequence

import numpy as np
import torch

from facesieve.arrays import Array
from facesieve.nn.inputs import MIDDLE, SPREAD
from facesieve.nn.layers import Layer
from facesieve.training.networks.device import Tensor
from facesieve.training.networks.module import Conv, Module

_ACTIVATION_UNIT = 1 / 24  # The float that an activation of 1 becomes. The largest, 127, is then about 5.


def design_of(layers: Sequence[Layer]) -> list[Conv]:
    return [
        Conv(
            layer.name,
            layer.channels,
            side=layer.weights.shape[1],
            stride=layer.stride,
            padding=layer.padding,
            source=layer.source,
            shortcut=layer.shortcut,
            upsample_shortcut=layer.upsample_shortcut,
            is_output=layer.is_output,
        )
        for layer in layers
    ]


@torch.no_grad()
def load_hidden_layers(module: Module, layers: Sequence[Layer], inputs: Tensor) -> None:
    """Make the module's hidden layers compute what the int8 layers of the same names do.

    Quantising folded batch normalisation into the weights. It is put back with the statistics of a batch of `inputs`.
    """
    units: dict[str, Array] = {}  # For each layer and channel, the float that an activation of 1 becomes.
    for index, layer in enumerate(layers):
        if layer.is_output or layer.name not in module.norms:
            continue
        unit = np.full(layer.channels, _ACTIVATION_UNIT)
        if layer.shortcut and layer.shortcut_scales is not None:
            # A float shortcut is a plain sum, so the int8 one's scales go into the units.
            unit = units[layer.shortcut] / layer.shortcut_scales
        source_unit, zero = (units[layer.source or layers[index - 1].name], 0) if index else (1 / SPREAD, MIDDLE)
        units[layer.name], gain = unit, layer.scales * unit
        filters = layer.weights * gain[:, None, None, None] / source_unit
        biases = (layer.biases + zero * layer.weights.sum((1, 2, 3))) * gain
        _set_layer(module, layer.name, torch.from_numpy(filters).permute(0, 3, 1, 2), torch.from_numpy(biases))

    sums: dict[str, Tensor] = {}
    hooks = [
        norm.register_forward_pre_hook(lambda _, given, name=name: sums.update({name: given[0]}))
        for name, norm in module.norms.items()
        if name in units
    ]
    module.eval()(inputs.float())
    for hook in hooks:
        hook.remove()
    for name, values in sums.items():
        norm, (variance, mean) = module.norms[name], torch.var_mean(values, (0, 2, 3))
        norm.bias += norm.weight * mean
        norm.weight *= (variance + norm.eps).sqrt()
        norm.running_mean, norm.running_var = mean, variance


def _set_layer(module: Module, name: str, filters: Tensor, biases: Tensor) -> None:
    """Each filter gets a length of 1, which suits the learning rate, and its normalisation makes up for that."""
    lengths = filters.flatten(1).norm(dim=1).clamp(min=1e-12)
    module.convolutions[name].weight.copy_(filters / lengths[:, None, None, None])
    module.norms[name].weight.copy_(lengths)
    module.norms[name].bias.copy_(biases)
