"""The convolution's inner loop at its limits. test_portability.py runs this file again for other CPUs."""

import numpy as np
import pytest

from facesieve.kernels.overflow import mergeable_runs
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


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(("channels", "quads"), [(16, 2), (32, 7), (48, 12), (16, 301)])
def test_sums_at_the_edge_of_int16_are_exact(rng, sign, channels, quads):
    """Four weights that add up to 258 just fit an int16 when every input is 127, and 259 do not."""
    weights = np.tile([64, 65], (channels, 2, quads, 2))
    assert mergeable_runs(np.int8(sign * weights).transpose(1, 2, 0, 3).copy())[:, :-1].all()
    for _ in range(3):
        weights[tuple(rng.integers(weights.shape))] += 1
    assert_exact(sign * weights, np.full((1, 3, quads + 4, 4), 127))
    assert_exact(sign * weights, rng.integers(128, size=(1, 3, quads + 4, 4)))
