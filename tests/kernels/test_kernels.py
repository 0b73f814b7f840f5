"""Each kernel against a plain formula. test_portability.py runs this file again for other CPUs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from facesieve.classifiers import sieve as sieve_module
from facesieve.classifiers.verifier import Verifier, encode_targets
from facesieve.features.channels import patch_channels
from facesieve.features.crops import crop_candidates
from facesieve.geometry import centres, from_centres
from facesieve.nn.inputs import normalise
from facesieve.scan.pyramid import MARGIN, Pyramid, Window
from facesieve.scan.resample import GRAY, Canvas, Raster, resample, resample_turned
from facesieve.scan.stage import Candidates
from tests.builders import random_network, random_sieve, texture

WINDOW = Window(24, 24, 16, 20)
seeds = st.integers(0, 10_000)


def plain_channels(pixels):
    """Cells near the edge are wrong, as the shifts wrap around."""
    pixels = pixels.astype(int)

    def mean(a, b):
        return (a + b + 1) // 2

    def pooled(values):
        rows = mean(values[::2], values[1::2])
        return rows[:, ::2] + rows[:, 1::2]

    def blurred(cells):
        for axis in range(2):
            cells = mean(mean(np.roll(cells, 1, axis), np.roll(cells, -1, axis)), cells)
        return cells

    edges = [
        np.abs(np.roll(pixels, (y, x), (0, 1)) - np.roll(pixels, (-y, -x), (0, 1)))
        for y, x in ((0, 1), (1, 0), (1, 1), (1, -1))
    ]
    gray = pooled(pixels) // 2
    return np.array([gray, blurred(gray), *(blurred(pooled(edge).clip(max=255)) for edge in edges)])


def with_margin(pyramid, level):
    offset, stride, width, height = pyramid.layout.rasters[level]
    start = offset - MARGIN * stride - MARGIN
    return pyramid.pixels[start:][: stride * (height + 2 * MARGIN)].reshape(-1, stride)[:, : width + 2 * MARGIN]


def plain_sieve(sieve, pyramid, threshold):
    """Rows of x, y and score, for a 12x12-cell window that may overhang by five cells."""
    found = []
    for level in pyramid.layout.scanned:
        pixels = with_margin(pyramid, level)
        channels = plain_channels(np.pad(pixels, [(0, side % 2) for side in pixels.shape]))[:, 3:-3, 3:-3]
        windows = sliding_window_view(channels, (12, 12), (1, 2)).transpose(1, 2, 0, 3, 4)
        cells = windows[:, :, sieve.cells[..., 0], sieve.cells[..., 1], sieve.cells[..., 2]]
        codes = ((cells[..., 0] > cells[..., 1] + sieve.margins) << np.arange(4)).sum(-1)
        running = sieve.tables[np.arange(len(sieve.tables)), codes].cumsum(-1)[..., 7::8] / 32
        scores = np.where(
            (running >= sieve.exit_offsets + sieve.exit_slopes * threshold).all(-1), running[..., -1], -999
        )
        scores = scores[:: sieve.row_step]
        ranked = scores - 1e-9 * np.arange(scores.size).reshape(scores.shape)
        peaks = (ranked == ndimage.maximum_filter(ranked, 3, mode="constant", cval=-9999)) & (scores > -999)
        y, x = np.nonzero(peaks)
        scale = pyramid.layout.scales[level]
        found.append(np.column_stack([(2 * x + 2) / scale, (2 * sieve.row_step * y + 2) / scale, scores[peaks]]))
    return np.concatenate(found)


def plain_network(network, crops):
    maps = crops[..., None].astype(int)
    for layer in network.layers:
        windows = sliding_window_view(maps, layer.weights.shape[1:3], (1, 2))[:, :: layer.stride, :: layer.stride]
        sums = np.einsum("nyxcij,oijc->nyxo", windows, layer.weights.astype(int)) + layer.biases
        values = sums.astype(np.float32) * layer.scales
        maps = (values + np.float32(0.5)).clip(0, 127).astype(int)
    return values[:, 0, 0]


def gray_raster(image):
    pixels = np.r_[image.ravel(), np.zeros(16, np.uint8)]
    pixels.flags.writeable = False
    return Raster(pixels, 0, image.shape[1], image.shape[1], image.shape[0], GRAY)


def crops_of(pyramid, boxes, width, height, box_height, roll=0):
    crops = np.zeros(len(boxes) * width * height + 64, np.uint8)
    crop_candidates(pyramid.levels, Candidates.of(boxes, 0, rolls=roll).table, width, height, box_height, crops)
    crops = crops[:-64].reshape(-1, height, width)
    for crop in crops:
        normalise(crop.ravel(), 0, crop.size)
    return crops


@given(seeds, st.integers(1, 70), st.integers(1, 40), st.floats(0.2, 2), st.floats(-30, 60), st.floats(-30, 30))
def test_resampling_is_bilinear_to_a_sixteenth_of_a_pixel(seed, width, height, step, left, top):
    source = np.random.default_rng(seed).integers(256, size=(height, width), dtype=np.uint8)
    out = np.zeros((20, 64), np.uint8)
    resample(gray_raster(source), left, top, step, Canvas(out.ravel(), 0, 64, 50), 0, 20)
    y, x = (np.indices((20, 50)) + 0.5) * step - 0.5
    errors = []
    for nudge in (-1e-4, 1e-4):  # A position halfway between two sixteenths may round either way.
        for other in (-1e-4, 1e-4):
            places = np.floor(16 * np.array([y + top + nudge, x + left + other]) + 0.5) / 16
            errors.append(abs(out[:, :50] - ndimage.map_coordinates(source / 1, places, order=1, mode="nearest")))
    assert np.min(errors, axis=0).max() <= 0.5 + 1e-9


@given(seeds, st.integers(1, 70), st.floats(0.2, 3), st.floats(-7, 7), st.floats(-900, 900), st.floats(-30, 60))
def test_turned_resampling_is_bilinear_to_a_sixteenth_of_a_pixel(seed, width, step, roll, x, y):
    source = np.random.default_rng(seed).integers(256, size=(33, width), dtype=np.uint8)
    out, x = np.zeros((12, 20), np.uint8), x / 10 ** (seed % 3)
    resample_turned(gray_raster(source), x, y, step, roll, Canvas(out.ravel(), 0, 20, 20), 12)
    down, across = np.indices(out.shape) + 0.5
    places = (across - 10 + 1j * (down - 6)) * step * np.exp(1j * roll) + x - 0.5 + 1j * (y - 0.5)
    errors = []
    for nudge in 1e-3 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]):
        rounded = np.floor(16 * np.array([(places + nudge).imag, (places + nudge).real]) + 0.5) / 16
        errors.append(abs(out - ndimage.map_coordinates(source / 1, rounded, order=1, mode="nearest")))
    assert np.min(errors, axis=0).max() <= 0.5 + 1e-9


@pytest.mark.parametrize("min_size", [9, 24, 70])
def test_every_level_shows_a_point_where_its_scale_says(min_size):
    y, x = np.indices((241, 322)) + 0.5
    blob = (250 * np.exp(-((x - 201.3) ** 2 + (y - 97.6) ** 2) / 300)).round().astype(np.uint8)
    pyramid = Pyramid(blob, WINDOW, min_size)
    assert len(pyramid.layout.scanned) > 5
    for level in pyramid.layout.scanned:
        centre = np.add(ndimage.center_of_mass(pyramid.level(level)), 0.5)
        np.testing.assert_allclose(centre, pyramid.layout.scales[level] * np.array([97.6, 201.3]), atol=0.08)


def test_channels(rng):
    patches = rng.integers(256, size=(5, 20, 76), dtype=np.uint8)
    expected = [plain_channels(patch)[:, 2:-2, 2:-2] for patch in patches]
    np.testing.assert_array_equal(patch_channels(patches), expected)


@pytest.mark.parametrize(("height", "width"), [(24, 24), (37, 151), (300, 45), (170, 191)])
@pytest.mark.parametrize("row_step", [1, 2])
def test_the_sieve_finds_the_local_maxima_of_its_formula(rng, monkeypatch, height, width, row_step):
    monkeypatch.setattr(sieve_module, "_MOST_WINDOWS_FOR_EVERY_ROW", 0)
    monkeypatch.setattr(sieve_module, "_BAND_CELLS", 1)
    monkeypatch.setattr(sieve_module, "_MIN_BAND_ROWS", 13)
    image = texture(rng, height, width)
    image[height // 2 :, : width // 2] = 77  # Flat, for ties.
    sieve, pyramid = replace(random_sieve(rng), row_step=row_step), Pyramid(image, WINDOW, 20)
    for threshold in (-30.0, 1.0):
        found, expected = sieve.run(pyramid, None, threshold), plain_sieve(sieve, pyramid, threshold)
        assert len(expected)
        np.testing.assert_allclose(np.column_stack([centres(found.boxes), found.scores]), expected, atol=1e-3)


def test_a_turned_sieve_reads_the_same_cells_of_a_turned_patch(rng):
    sieve = replace(random_sieve(rng), turns=4)
    patch = np.kron(texture(rng, 8, 8) // 8 * 8, np.ones((4, 4), np.uint8))  # Smooth, so that rounding matters little.
    values = []
    for turn, cells in enumerate(sieve.turned_cells(12)):
        channels = patch_channels(np.rot90(patch, -turn)[None].copy())[0]
        values.append(channels[tuple(np.moveaxis(cells, -1, 0))].astype(int))
    assert values[0].std() > 20
    assert np.abs(np.diff(values, axis=0)).max() <= 2


def test_each_turn_of_the_sieve_is_a_search_with_its_turned_cells(rng):
    sieve, pyramid = replace(random_sieve(rng), turns=4), Pyramid(texture(rng, 70, 90), WINDOW, 20)
    found = sieve.run(pyramid, None, 1.0)
    for turn, cells in enumerate(sieve.turned_cells(12)):
        expected = replace(sieve, cells=cells, turns=1).run(pyramid, None, 1.0)
        assert len(expected)
        np.testing.assert_array_equal(
            found[np.isclose(found.rolls, turn * np.pi / 2)].table[:, :5], expected.table[:, :5]
        )


def test_a_crop_is_the_normalised_neighbourhood_of_its_box(rng):
    image = texture(rng, 60, 80)
    crop = crops_of(Pyramid(image, WINDOW, 24), np.float32([[30, 20, 40, 32]]), 20, 16, 12.0)[0]
    region = image[18:34, 25:45].astype(float)
    expected = (64 + 24 * (region - region.mean()) / np.sqrt(region.var() + 16)).clip(0, 127)
    assert abs(crop - expected).max() <= 0.501


@pytest.mark.parametrize("quarters", range(-2, 6))
@pytest.mark.parametrize("width", [16, 20])
def test_the_crop_of_a_turned_candidate_is_upright(rng, quarters, width):
    image, box = texture(rng, 60, 60), np.float32([[25, 24, 35, 36]])
    upright = crops_of(Pyramid(image, WINDOW, 24), box, width, 16, 12.0)
    turned = crops_of(Pyramid(np.rot90(image, -quarters), WINDOW, 24), box, width, 16, 12.0, quarters * np.pi / 2)
    np.testing.assert_array_equal(turned, upright)


@pytest.mark.parametrize("count", [0, 1, 8, 21])
def test_the_network_is_exact(rng, count):
    network, pyramid = random_network(rng), Pyramid(texture(rng, 90, 120), WINDOW, 24)
    boxes = np.float32(from_centres(rng.uniform(-10, 130, (count, 2)), rng.uniform(10, 70, (count, 2))))
    expected = plain_network(network, crops_of(pyramid, boxes, 20, 16, 12.0))
    np.testing.assert_array_equal(Verifier(network, 12).outputs(pyramid, Candidates.of(boxes, 0)), expected)


def test_training_targets_undo_the_verifiers_corrections(rng):
    verifier, pyramid = (Verifier(random_network(rng), 12, keypoints=5), Pyramid(texture(rng, 90, 120), WINDOW, 24))
    boxes = np.float32(from_centres(rng.uniform(20, 70, (9, 2)), rng.uniform(20, 40, (9, 2))))
    outputs = verifier.outputs(pyramid, Candidates.of(boxes, 0))
    result = verifier.run(pyramid, Candidates.of(boxes, np.zeros(9)), -1e9)
    outputs[:, 1:5] = outputs[:, 1:5].clip(-verifier.max_change, verifier.max_change)
    np.testing.assert_array_equal(result.scores, outputs[:, 0])
    np.testing.assert_allclose(
        encode_targets(boxes, result.boxes, result.keypoints)[:, 1:], outputs[:, 1:15], atol=1e-4
    )


def test_corrections_turn_with_the_candidate(rng):
    verifier = Verifier(random_network(rng), 12, keypoints=5, corrects_roll=True)
    image, box = texture(rng, 64, 64), from_centres(np.array([[32, 32]]), np.array([[10, 12]]))
    upright = verifier.run(Pyramid(image, WINDOW, 24), Candidates.of(box, 0), -1e9)
    turned = verifier.run(Pyramid(np.rot90(image, -1), WINDOW, 24), Candidates.of(box, 0, rolls=np.pi / 2), -1e9)
    np.testing.assert_allclose(turned.rolls, upright.rolls + np.pi / 2, atol=1e-4)
    for before, after in ((centres(upright.boxes), centres(turned.boxes)), (upright.keypoints[0], turned.keypoints[0])):
        np.testing.assert_allclose(after, np.column_stack([64 - before[:, 1], before[:, 0]]), rtol=1e-4, atol=1e-3)
