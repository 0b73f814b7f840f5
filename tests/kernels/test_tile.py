"""The convolution's inner loop at its limits. test_portability.py runs this file again for other CPUs."""

import numpy as np
import pytest

from facesieve.nn import executor
from facesieve.nn.graph import compile_layers
from facesieve.nn.layers import Layer
from tests.nn.reference import plain_outputs


def assert_exact(weights, images):
    layers = [Layer(weights.astype(np.int8), np.zeros(len(weights), np.int32), np.ones(len(weights), np.float32), 1)]
    program = compile_layers(layers, 4)
    space = executor.workspace(program, *images.shape[:3])
    space.activations[: images.size] = images.ravel()
    executor.forward(program, space, len(images))
    np.testing.assert_array_equal(space.outputs, plain_outputs(layers, images)[0].ravel())


@pytest.mark.parametrize("channels", [16, 32, 48])
@pytest.mark.parametrize("quads", [1, 2, 3, 7])
def test_a_row_of_any_length_is_exact(rng, channels, quads):
    assert_exact(rng.integers(-128, 128, (channels, 2, quads, 4)), rng.integers(128, size=(1, 4, 11, 4)))


@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_products_do_not_saturate(weight):
    assert_exact(np.full((16, 3, 5, 4), weight), np.full((1, 4, 8, 4), 127))
