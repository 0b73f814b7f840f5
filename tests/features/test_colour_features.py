"""Colour in the sieve's channels and in the cell network's features, against plain formulas."""

from dataclasses import replace

import numpy as np
import pytest

from facesieve.classifiers.sieve import UNIT
from facesieve.features.cells import describe_cells
from facesieve.features.channels import patch_channels
from facesieve.features.colour import split_crops
from facesieve.features.crops import crop_footprints, footprints_of
from facesieve.features.hog import OrientedGradients
from facesieve.geometry import centres, sizes
from facesieve.scan.pyramid import MARGIN, Pyramid, Window
from tests.builders import random_sieve, texture

WINDOW = Window(24, 24, 18, 18)


def split(rgb):
    return split_crops(np.pad(rgb[..., [0, 1, 2, 1]].ravel(), (0, 128)), *rgb.shape[:3], 4)


def pooled(planes, side):
    *rest, height, width = planes.shape
    return planes.reshape(*rest, height // side, side, width // side, side).mean((-3, -1))


def test_luma_chroma_and_cells_match_their_formulas(rng):
    rgb = rng.integers(256, size=(3, 12, 20, 3), dtype=np.uint8)
    red, green, blue = np.moveaxis(rgb.astype(float), 3, 0)
    luma, chroma = split(rgb)
    np.testing.assert_allclose(luma, (red + 2 * green + blue) / 4, atol=0.5)
    np.testing.assert_allclose(chroma, 128 + pooled(np.array([red - green, (red + green) / 2 - blue]), 2) / 2, atol=1.3)

    cells, colours = describe_cells(luma, chroma, np.array([1, 2, 0.5])), pooled(chroma - 128.0, 2)
    aspects = np.broadcast_to(np.log([1, 2, 0.5])[:, None, None], (3, 3, 5))
    extras = [pooled(luma, 4) / 128 - 1, *(colours / 32), *(colours / (np.hypot(*colours) + 4)), aspects]
    np.testing.assert_allclose(cells[..., 26:], np.stack(extras, axis=-1), atol=1e-5)
    np.testing.assert_array_equal(cells[..., :26].reshape(3, -1), OrientedGradients(5, 3, 4).transform(luma))


def test_a_colour_sieve_scores_a_window_as_training_sees_it(rng):
    sieve = random_sieve(rng)
    cells = sieve.cells.copy()
    cells[..., 0] = rng.integers(9, size=cells.shape[:-1])
    sieve = replace(sieve, cells=cells, is_colour=True).without_exits()
    pyramid = Pyramid(np.dstack([texture(rng, 50, 75) for _ in range(3)]), WINDOW, 20, is_colour=True)
    found = sieve.run(pyramid, None, -1e6)
    assert len(found) > 50
    for middle, height, score in zip(centres(found.boxes), sizes(found.boxes)[:, 1], found.scores, strict=True):
        level = np.abs(pyramid.layout.scales - 18 / height).argmin()
        offset, stride, _, rows = pyramid.layout.rasters[level]
        padded = pyramid.pixels[offset - MARGIN * (stride + 4) :][: (rows + 2 * MARGIN) * stride].reshape(
            -1, stride // 4, 4
        )
        x, y = np.rint(middle * pyramid.layout.scales[level]).astype(int) + MARGIN - 16
        a, b = np.moveaxis(
            patch_channels(*split(padded[None, y : y + 32, x : x + 32]))[0][tuple(cells.T)].T.astype(int), 2, 0
        )
        codes = (a > b + sieve.margins) @ (1, 2, 4, 8)
        assert score == sieve.tables[np.arange(len(codes)), codes].sum() / UNIT


@pytest.mark.parametrize(("steps", "roll"), [((0.9, 0.5), 0), ((-0.6, 0.9), 0.5)])
def test_a_stretched_crop_samples_where_its_footprint_says(steps, roll):
    y, x = np.indices((60, 80)) + 0.5
    pyramid = Pyramid(np.uint8(np.rint(2 * x + 1.5 * y)), WINDOW, 20)
    crop = crop_footprints(pyramid, footprints_of(np.array([[40.3, 29]]), np.array([steps]), np.array([roll])), 20, 12)
    down, across = np.indices((12, 20)) + 0.5
    places = 40.3 + 29j + ((across - 10) * steps[0] + 1j * (down - 6) * steps[1]) * np.exp(1j * roll)
    np.testing.assert_allclose(crop[0][0], 2 * places.real + 1.5 * places.imag, atol=1.1)
