from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facesieve import ModelError
from facesieve.kernels.workers import Workers
from facesieve.nn import executor
from facesieve.nn.inputs import TONE_LINES, to_input
from facesieve.nn.network import GridNetwork
from tests.nn.reference import plain_outputs, random_grid_network

NETWORK = random_grid_network(np.random.default_rng(0))


def loaded(images):
    space = executor.workspace(NETWORK.program, *images.shape[:3])
    space.activations[:] = 99  # Whatever was in memory before must not matter.
    space.activations[: images.size] = images.ravel()
    return space


@given(st.integers(0, 10_000), st.integers(1, 3), st.integers(1, 7), st.integers(1, 7))
def test_a_graph_is_exact_at_any_size(seed, count, rows, columns):
    images = np.random.default_rng(seed).integers(128, size=(count, 8 * rows, 8 * columns, 4), dtype=np.uint8)
    space = loaded(images)
    executor.forward(NETWORK.program, space, count)
    expected = plain_outputs(NETWORK.layers, images)
    assert expected[-1].std() > 0.01
    np.testing.assert_array_equal(space.outputs, np.concatenate([grid.ravel() for grid in expected]))


def test_threads_divide_a_layer_without_changing_it(rng, monkeypatch):
    monkeypatch.setattr(executor, "_PRODUCTS_PER_TASK", 1)
    image = rng.integers(128, size=(1, 104, 56, 4), dtype=np.uint8)
    space = loaded(image)
    with Workers(3) as workers:
        executor.forward_on_threads(NETWORK.program, space, workers)
    expected = np.concatenate([grid.ravel() for grid in plain_outputs(NETWORK.layers, image)])
    np.testing.assert_array_equal(space.outputs, expected)


def test_nothing_beyond_the_halo_changes_a_cell(rng):
    image = rng.integers(128, size=(1, 2 * NETWORK.halo + 64 + 128, 16, 4), dtype=np.uint8)
    whole, cut = plain_outputs(NETWORK.layers, image), plain_outputs(NETWORK.layers, image[:, 64:-64])
    for (_, stride), full, part in zip(NETWORK.grids, whole, cut, strict=True):
        halo, shift = NETWORK.halo // stride, 64 // stride
        np.testing.assert_array_equal(part[:, halo:-halo], full[:, halo + shift : -halo - shift])


@pytest.mark.parametrize("length", [16, 64, 272])
@pytest.mark.parametrize("sorts", [False, True])
def test_the_input_is_sorted_and_toned(rng, length, sorts):
    values = rng.permutation(np.arange(length + 32) % 256).reshape(-1, 4)
    pixels = values.astype(np.uint8)
    to_input(pixels.ravel(), 16, 16 + length, sorts)
    inner = values[4:-4]
    if sorts:
        inner[:, [2, 0]] = np.sort(inner[:, [2, 0]])
    inner[:] = np.min([np.floor(slope * inner) + offset for slope, offset in TONE_LINES], axis=0)
    np.testing.assert_array_equal(pixels, values)
    assert pixels[4:-4].max() <= 127


@pytest.mark.parametrize(
    ("index", "change"),
    [
        (0, {"padding": 1}),
        (1, {"padding": 0}),
        (1, {"source": "b"}),
        (2, {"shortcut": "stem"}),
        (2, {"shortcut_scales": None}),
        (2, {"upsample_shortcut": True}),
        (3, {"stride": 3}),
        (6, {"source": "c"}),
        (6, {"source": None}),
        (6, {"upsample_shortcut": False}),
    ],
    ids=str,
)
def test_a_graph_that_would_lead_the_kernels_astray_is_refused(index, change):
    def changed():
        return tuple(replace(layer, **change) if i == index else layer for i, layer in enumerate(NETWORK.layers))

    with pytest.raises(ModelError):
        GridNetwork(changed())
