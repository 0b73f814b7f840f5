"""Colour in the pyramid, the crops and the dense stage, against gray and against plain formulas."""

import mmap
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facesieve.classifiers import dense
from facesieve.features.crops import crop_candidates
from facesieve.geometry import centres, sizes
from facesieve.nn.inputs import CHANNEL_ORDER, to_input
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.resample import GRAY, Canvas, Raster, resample, resample_turned
from facesieve.scan.stage import Candidates
from tests.builders import texture
from tests.nn.reference import plain_outputs, random_grid_network

WINDOW = Window(48, 48, 15, 19, is_scanned=False)
STAGE = dense.Dense(random_grid_network(np.random.default_rng(0)), (6.0, 12.0, 12.0))


def pyramid_of(image, min_size=12, max_size=None):
    return Pyramid(image, WINDOW, min_size, max_size, is_colour=True)


def colour_texture(rng, height, width):
    return np.dstack([texture(rng, height, width) for _ in range(3)])


def level_0(pyramid):
    levels = pyramid.levels
    return Raster(levels.image, *levels.rasters[0].tolist(), levels.image_format)


def in_order(found):
    return found.table[np.lexsort(found.table.round(2).T)]


@given(st.integers(0, 9999), st.integers(1, 30), st.floats(0.2, 2), st.floats(-9, 20), st.sampled_from([3, -3, 4, 1]))
def test_each_channel_is_resampled_as_a_gray_image_is(seed, width, step, left, layout):
    rgb = np.random.default_rng(seed).integers(256, size=(9, width, 3), dtype=np.uint8)
    if layout == 1:
        rgb[:] = rgb[..., :1]
    image = {3: rgb, -3: rgb[..., ::-1].copy()[..., ::-1], 4: rgb[..., CHANNEL_ORDER].copy()[..., :3], 1: rgb[..., 0]}[
        layout
    ]

    def both_ways(source):
        channels = source.format.channels
        upright, turned = np.zeros((2, 8, 32, channels), np.uint8)
        resample(source, left, 1.3, step, Canvas(upright.ravel(), 0, 32 * channels, 32), 0, 8)
        resample_turned(source, left, 4.0, step, seed / 100, Canvas(turned.ravel(), 0, 32 * channels, 32), 8)
        return np.array([upright, turned])

    grays = [both_ways(level_0(pyramid_of(rgb[..., channel]))._replace(format=GRAY)) for channel in CHANNEL_ORDER]
    np.testing.assert_array_equal(both_ways(level_0(pyramid_of(image))), np.concatenate(grays, axis=-1))


@pytest.mark.skipif(sys.platform != "linux", reason="it protects a page with Linux's mprotect")
@pytest.mark.parametrize("shape", [(50, 41, 3), (50, 41), (50, 41, 4), (3, 6, 3), (60, 16)])
def test_nothing_past_the_callers_array_is_read(rng, shape):
    """The array ends where a forbidden page starts, so one byte too many would end the process."""
    import ctypes

    pages = np.frombuffer(mmap.mmap(-1, 4 * mmap.PAGESIZE), np.uint8)
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages[-mmap.PAGESIZE :].ctypes.data), mmap.PAGESIZE, 0)
    image = pages[: -mmap.PAGESIZE][-np.prod(shape) :].reshape(shape)
    image = image[..., 1:] if shape[2:] == (4,) else image
    image[:] = rng.integers(256, size=image.shape)
    pyramid, crops = pyramid_of(image, min_size=4), np.zeros((48, 48, 4), np.uint8)
    STAGE.run(pyramid, None, 0.0)
    corner = Candidates.of(np.array([[shape[1] - 4, shape[0] - 4, shape[1] + 4, shape[0] + 4]]), 0)
    crop_candidates(pyramid.levels, corner.table, 48, 48, 24.0, crops.ravel())
    assert crops[-1, -1, 0] == image[-1, -1].ravel()[0]


def test_each_level_is_the_mean_of_four_pixels_of_the_last(rng):
    rgb = rng.integers(256, size=(64, 96, 3), dtype=np.uint8)
    pyramid = pyramid_of(rgb)
    offset, stride, width, height = pyramid.layout.rasters[1]
    level = pyramid.pixels[offset:][: stride * height].reshape(height, -1, 4)[:, :width]
    np.testing.assert_array_equal(level, (rgb.reshape(32, 2, 48, 2, 3).sum((1, 3))[..., CHANNEL_ORDER] + 2) // 4)


def test_the_dense_stage_reads_a_candidate_from_each_cell(rng):
    rgb = colour_texture(rng, 80, 96)
    toned = np.ascontiguousarray(rgb[..., CHANNEL_ORDER])
    to_input(toned.ravel(), 0, toned.size, True)
    expected = []
    for (_, stride), grid in zip(STAGE.network.grids, plain_outputs(STAGE.network.layers, toned[None]), strict=True):
        values, places = grid[0].reshape(-1, 16), np.indices(grid.shape[1:3]).reshape(2, -1).T[:, ::-1]
        boxes = np.hstack([places + 0.5 + values[:, 1:3], np.exp(values[:, 3:5])]) * stride
        expected.append(np.column_stack([boxes, values[:, 0], np.arctan2(values[:, 6], values[:, 5])]))
    expected = np.concatenate(expected)
    threshold = float(np.quantile(expected[:, 4], 0.3, method="midpoint"))
    expected = expected[(expected[:, 4] >= threshold) & (expected[:, 3] >= 12 / 1.4)]
    found = STAGE.run(pyramid_of(rgb), None, threshold)
    assert len(expected) > 10
    table = np.column_stack([centres(found.boxes), sizes(found.boxes), found.scores, found.rolls])
    np.testing.assert_allclose(table, expected, atol=1e-3)


def test_bands_change_nothing(rng, monkeypatch):
    pyramid = pyramid_of(colour_texture(rng, 900, 80))
    whole = STAGE.run(pyramid, None, -9.0)
    monkeypatch.setattr(dense, "_BAND_PIXELS", 1)
    assert len(list(STAGE._bands(pyramid))) > 2
    np.testing.assert_allclose(in_order(STAGE.run(pyramid, None, -9.0)), in_order(whole), atol=1e-3)


@pytest.mark.parametrize("turn", range(4))
def test_each_turn_is_a_search_of_the_turned_image(rng, turn):
    rgb = colour_texture(rng, 80, 96)
    found = replace(STAGE, turns=4).run(pyramid_of(rgb), None, -9.0)
    expected = STAGE.run(pyramid_of(np.rot90(rgb, turn)), None, -9.0)
    places = (centres(expected.boxes) - np.divide(np.rot90(rgb, turn).shape[1::-1], 2)) @ (1, 1j) * 1j**turn + 48 + 40j
    rows = np.column_stack([places.real, places.imag, expected.scores, expected.rolls + turn * np.pi / 2])
    ours = np.column_stack([centres(found.boxes), found.scores, found.rolls])
    assert len(rows) > 10
    assert np.abs(rows[:, None] - ours).max(2).min(1).max() < 1e-3
