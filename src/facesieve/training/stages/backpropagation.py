"""Training a small convolutional network in NumPy. Nearly all the time goes to matrix products."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from facesieve.arrays import Floats
from facesieve.classifiers.cell_network import FloatLayer, windows_of

_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99
_WEIGHT_DECAY = 0.1
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


class Convolution(NamedTuple):
    shape: tuple[int, int]  # Of its window, in rows and columns.
    stride: int
    channels: int


class TrainableNetwork:
    """Convolutions without padding, with a ReLU between them. The last must give a single pixel.

    The hidden layers' weights are trained with Muon (Jordan et al. 2024), which takes about half as many steps as Adam
    does here. The other parameters are trained with Adam.
    """

    def __init__(self, layers: Sequence[Convolution], inputs: int, rng: np.random.Generator) -> None:
        self.layers = layers
        self.weights: list[Floats] = []  # Each is (window rows * window columns * inputs, outputs).
        for (rows, columns), _, channels in layers:
            fan_in = rows * columns * inputs
            self.weights.append(rng.standard_normal((fan_in, channels), np.float32) * (1 / fan_in) ** 0.5)
            inputs = channels
        self.weights[-1] *= 0.1
        self.biases = [np.zeros(layer.channels, np.float32) for layer in layers]
        self._momenta = [np.zeros_like(values) for values in (*self.weights, *self.biases)]
        self._squares = [np.zeros_like(values) for values in self._momenta]
        self._steps = 0

    def step(self, maps: Floats, loss_gradient: Callable[[Floats], Floats], rate: float) -> Floats:
        """Learn from one batch, and return the outputs before that, (n, channels). `loss_gradient` takes those."""
        # 1. Forward. A convolution is a product of the matrix of its input's windows with its weights.
        inputs, matrices = [], []
        for index, (layer, weights, biases) in enumerate(zip(self.layers, self.weights, self.biases, strict=True)):
            inputs.append(np.maximum(maps, 0, out=maps) if index else maps)
            windows = windows_of(maps, layer.shape, layer.stride)
            matrices.append(windows.reshape(-1, len(weights)))
            maps = (matrices[-1] @ weights).reshape(*windows.shape[:3], -1)
            maps += biases

        # 2. Backward.
        gradient = loss_gradient(maps[:, 0, 0])
        weight_gradients: list[Floats] = []
        bias_gradients: list[Floats] = []
        for index in reversed(range(len(self.layers))):
            weight_gradients.insert(0, matrices[index].T @ gradient)
            bias_gradients.insert(0, np.ones(len(gradient), np.float32) @ gradient)
            if index:
                gradient = _input_gradient(gradient @ self.weights[index].T, inputs[index], self.layers[index])
        self._update([*weight_gradients, *bias_gradients], rate)
        return maps[:, 0, 0]

    def frozen(self) -> list[FloatLayer]:
        return [
            FloatLayer(weights.reshape(*layer.shape, -1, layer.channels), biases, layer.stride)
            for layer, weights, biases in zip(self.layers, self.weights, self.biases, strict=True)
        ]

    def _update(self, gradients: Sequence[Floats], rate: float) -> None:
        self._steps += 1
        parameters = zip((*self.weights, *self.biases), gradients, self._momenta, self._squares, strict=True)
        for index, (values, gradient, momentum, squares) in enumerate(parameters):
            momentum += (1 - _MOMENTUM) * (gradient - momentum)
            if index < len(self.layers) - 1:
                like_adam = 0.2 * max(values.shape) ** 0.5  # So that one rate suits both.
                values *= 1 - rate * _WEIGHT_DECAY
                values -= rate * like_adam * _orthogonalised(gradient + _MOMENTUM * (momentum - gradient))
            else:
                squares += (1 - _SQUARES_MOMENTUM) * (gradient**2 - squares)
                values -= rate * momentum / (np.sqrt(squares / (1 - _SQUARES_MOMENTUM**self._steps)) + 1e-8)


def _input_gradient(of_windows: Floats, inputs: Floats, layer: Convolution) -> Floats:
    """Add up the gradients of the windows that each input is in, and pass them back through the ReLU."""
    gradient = np.zeros_like(inputs)
    windows = windows_of(gradient, layer.shape, layer.stride)
    of_windows = of_windows.reshape(windows.shape)
    if windows.shape[1:3] == (1, 1):
        windows[:] = of_windows
    else:
        for row, column in np.ndindex(layer.shape):  # One place at a time, because the windows overlap.
            windows[:, :, :, row, column] += of_windows[:, :, :, row, column]
    gradient *= inputs > 0
    return gradient.reshape(-1, inputs.shape[3])


def _orthogonalised(matrix: Floats) -> Floats:
    """The tall matrix with its singular values moved near 1. The iteration works on its small Gram matrix."""
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    gram = matrix.T @ matrix
    identity = product = np.eye(len(gram), dtype=np.float32)
    for _ in range(4):
        factor = a * identity + b * gram + c * gram @ gram
        product, gram = product @ factor, factor @ gram @ factor
    return matrix @ product
