"""A network in floats, for PyTorch to train. It has the same layers as the int8 one that it becomes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from facesieve.training.networks.device import DEVICE, Tensor


@dataclass(frozen=True)
class Conv:
    """The design of one layer: a convolution, batch normalisation, a sum with `shortcut`, and a ReLU.

    An output layer is the convolution alone.
    """

    name: str
    channels: int
    side: int = 3
    stride: int = 1
    padding: int = 1
    source: str | None = None  # By default, the layer before.
    shortcut: str | None = None
    upsample_shortcut: bool = False
    is_output: bool = False


def pointwise(name: str, channels: int, source: str | None = None, *, is_output: bool = False) -> Conv:
    return Conv(name, channels, side=1, padding=0, source=source, is_output=is_output)


class Module(torch.nn.Module):
    def __init__(self, design: Sequence[Conv], input_channels: int) -> None:
        super().__init__()
        self.design = tuple(design)
        self.convolutions, self.norms = torch.nn.ModuleDict(), torch.nn.ModuleDict()
        channels = {layer.name: layer.channels for layer in design}
        inputs = input_channels
        for layer in design:
            inputs = channels[layer.source] if layer.source else inputs
            convolution = torch.nn.Conv2d(
                inputs, layer.channels, layer.side, layer.stride, layer.padding, bias=layer.is_output
            )
            if layer.is_output:
                torch.nn.init.normal_(convolution.weight, std=0.01)
                torch.nn.init.zeros_(convolution.bias)
            else:
                self.norms[layer.name] = torch.nn.BatchNorm2d(layer.channels, momentum=0.01)
            self.convolutions[layer.name], inputs = convolution, layer.channels
        self.to(DEVICE, memory_format=torch.channels_last)

    def maps(self, inputs: Tensor) -> dict[str, Tensor]:
        """Every layer's result, by its name."""
        maps: dict[str, Tensor] = {}
        result = inputs
        for layer in self.design:
            result = self.convolutions[layer.name](maps[layer.source] if layer.source else result)
            if not layer.is_output:
                result = self.norms[layer.name](result)
                if layer.shortcut:
                    added = maps[layer.shortcut]
                    result = result + (_doubled(added) if layer.upsample_shortcut else added)
                result = functional.relu(result)
            maps[layer.name] = result
        return maps

    def forward(self, inputs: Tensor) -> list[Tensor]:
        maps = self.maps(inputs)
        return [maps[layer.name].float() for layer in self.design if layer.is_output]


def _doubled(features: Tensor) -> Tensor:
    """Nearest-neighbour upsampling. Its gradient is a plain sum, unlike that of `interpolate`."""
    count, channels, rows, columns = features.shape
    repeated = features.permute(0, 2, 3, 1)[:, :, None, :, None].expand(count, rows, 2, columns, 2, channels)
    return repeated.reshape(count, 2 * rows, 2 * columns, channels).permute(0, 3, 1, 2)
