"""Random graphs of layers, and the plain formula for running them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facesieve.nn.layers import Layer
from facesieve.nn.network import GridNetwork


def random_layer(rng, name, inputs, channels, side=3, stride=1, padding=1, **links):
    """Weights span all of int8, and activations reach both ends of their range."""
    weights = rng.integers(-128, 128, (channels, side, side, inputs)).astype(np.int8)
    scales = np.float32(rng.uniform(0.005, 0.02, channels) / np.sqrt(weights[0].size))
    if links.get("is_output"):
        scales /= 100
    if "shortcut" in links:
        links["shortcut_scales"] = np.float32(rng.uniform(0.2, 1, channels))
    return Layer(weights, rng.integers(-999, 999, channels, np.int32), scales, stride, padding, name, **links)


def random_grid_network(rng):
    """It has every feature of a layer, and every width of tile."""
    point = {"side": 1, "padding": 0}
    return GridNetwork(
        (
            random_layer(rng, "stem", 4, 16, side=4, stride=4, padding=0),
            random_layer(rng, "a", 16, 48, stride=2),
            random_layer(rng, "b", 48, 48, shortcut="a"),
            random_layer(rng, "c", 48, 64, stride=2),
            random_layer(rng, "d", 64, 48, side=5, padding=2),
            random_layer(rng, "coarse", 48, 16, is_output=True, **point),
            random_layer(rng, "e", 48, 48, source="b", shortcut="d", upsample_shortcut=True),
            random_layer(rng, "fine", 48, 16, is_output=True, **point),
        )
    )


def plain_outputs(layers, images):
    """The maps of the output layers, for (n, rows, columns, channels) images."""
    maps, result, outputs = {}, images.astype(int), []
    for layer in layers:
        source = maps[layer.source] if layer.source else result
        padded = np.pad(source, [(0, 0), (layer.padding,) * 2, (layer.padding,) * 2, (0, 0)])
        windows = sliding_window_view(padded, layer.weights.shape[1:3], (1, 2))[:, :: layer.stride, :: layer.stride]
        sums = np.tensordot(windows, layer.weights.astype(float), ((3, 4, 5), (3, 1, 2))) + layer.biases
        values = sums.astype(np.float32) * layer.scales
        if layer.shortcut:
            factor = 1 + layer.upsample_shortcut
            added = maps[layer.shortcut].repeat(factor, 1).repeat(factor, 2)[:, : values.shape[1], : values.shape[2]]
            values += added.astype(np.float32) * layer.shortcut_scales
        if layer.is_output or layer is layers[-1]:
            outputs.append(values)
        maps[layer.name] = result = (values + np.float32(0.5)).clip(0, 127).astype(int)
    return outputs
