import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal, special, stats

from facesieve import OptionError
from facesieve.features.census import WithCensus
from facesieve.features.edges import Gradients, HaarWavelets
from facesieve.features.gray import EqualisedGray, LogisticGray
from facesieve.features.masks import face_mask, full_mask, oval_mask
from facesieve.kernels.matrix import Multiplier
from facesieve.training.reduction import ilc, pca
from tests.builders import texture


def patches(rng, count=20, side=19):
    return np.array([texture(rng, side, side) for _ in range(count)])


def test_the_face_mask_has_the_papers_count():
    assert face_mask().sum() == 283
    assert (face_mask() == face_mask()[:, ::-1]).all()


@given(st.integers(0, 999), st.integers(1, 256))
def test_equalising_gives_mid_ranks(seed, top):
    pixels = np.random.default_rng(seed).integers(top, size=(3, 19, 19), dtype=np.uint8)
    expected = (stats.rankdata(pixels[:, face_mask()], axis=1) - 0.5) / 283
    np.testing.assert_allclose(EqualisedGray(face_mask(), plane=False).transform(pixels), expected, atol=1e-6)


def test_the_best_fit_plane_is_subtracted(rng):
    pixels, mask = patches(rng) // 2, face_mask()
    design = np.column_stack([*np.nonzero(mask), np.ones(283)])
    residuals = pixels[:, mask].T - design @ np.linalg.lstsq(design, pixels[:, mask].T)[0]
    features = EqualisedGray(mask).transform(pixels)
    # Residuals are rounded to whole intensities, so each rank may move among those within one of it.
    gaps = residuals.T[:, :, None] - residuals.T[:, None]
    assert ((gaps > 1.01).mean(2) <= features).all()
    assert (features <= (gaps > -1.01).mean(2)).all()
    lit = pixels + np.uint8(3 * np.arange(19) + 2 * np.arange(19)[:, None])
    assert np.abs(EqualisedGray(mask).transform(lit) - features).mean() < 1e-4


def test_logistic_normalisation(rng):
    pixels, mask = patches(rng, side=20), oval_mask(20, 20)
    pixels[0] = 200
    inside = pixels[:, mask].astype(float)
    z = (pixels - inside.mean(1)[:, None, None]) / (inside.std(1)[:, None, None] + 1e-9)
    expected = special.expit(np.pi * 0.8 * z / np.sqrt(3)) * mask
    np.testing.assert_allclose(LogisticGray(mask).transform(pixels), expected.reshape(-1, 400), atol=3e-4)


def test_gradients_and_wavelets(rng):
    pixels = patches(rng, 1)
    image = EqualisedGray(full_mask(19, 19)).transform(pixels).reshape(19, 19)
    sobel = np.hypot(ndimage.sobel(image, 0), ndimage.sobel(image, 1))[1:-1, 1:-1].ravel()
    np.testing.assert_allclose(Gradients().transform(pixels)[0], sobel / sobel.max(), atol=1e-5)
    masks = [
        np.kron(signs, np.ones((half, half))) / half**2
        for half in (1, 2)
        for signs in ([[1, -1], [1, -1]], [[1, 1], [-1, -1]], [[1, -1], [-1, 1]])
    ]
    signed = np.concatenate([signal.correlate2d(image, mask, "valid").ravel() for mask in masks])
    np.testing.assert_allclose(HaarWavelets(signed=True).transform(pixels)[0], 0.5 + signed / 4, atol=1e-5)
    wavelets = np.abs(signed)
    assert HaarWavelets().size == 1740
    np.testing.assert_allclose(HaarWavelets().transform(pixels)[0], wavelets / wavelets.max(), atol=1e-5)


@pytest.mark.parametrize(
    "features",
    [EqualisedGray(face_mask()), LogisticGray(face_mask()), Gradients(), HaarWavelets(), HaarWavelets(signed=True)],
)
def test_features_lie_in_the_unit_range_and_check_their_input(features, rng):
    values = features.transform(np.concatenate([patches(rng), np.zeros((1, 19, 19), np.uint8)]))
    assert values.min() >= 0
    assert values.max() <= 1
    assert features.transform(np.zeros((0, 19, 19), np.uint8)).shape == (0, features.size)
    with pytest.raises(OptionError, match=r"\(n, 19, 19\), not uint8 \(2, 20, 20\)"):
        features.transform(patches(rng, 2, 20))


@given(st.integers(0, 300), st.integers(1, 40), st.integers(1, 40), st.booleans())
def test_the_matrix_product(count, rows, columns, triangular):
    rng = np.random.default_rng(count)
    x, matrix, offsets = (rng.normal(size=(count, rows)), rng.normal(size=(rows, columns)), rng.normal(size=columns))
    matrix = np.triu(matrix) if triangular else matrix
    np.testing.assert_allclose(Multiplier(matrix, offsets)(np.float32(x)), x @ matrix + offsets, atol=1e-4)


def test_pca_decorrelates_and_ilc_separates(rng):
    pixels, is_object, gray = patches(rng, 200), np.arange(200) < 100, EqualisedGray(face_mask())
    pixels[is_object, 4:7, 4:15] //= 3
    covariance = np.cov(pca(gray, pixels, 5).transform(pixels).T)
    np.testing.assert_allclose(
        covariance, np.diag(np.linalg.eigvalsh(np.cov(gray.transform(pixels).T))[:-6:-1]), atol=1e-3
    )
    directions = ilc(gray, pixels, is_object, 3)
    np.testing.assert_allclose(directions.matrix.T @ directions.matrix, np.eye(3), atol=1e-4)
    first = directions.transform(pixels)[:, 0]
    assert first[is_object].min() > first[~is_object].max()


def test_census_codes(rng):
    pixels, gray = patches(rng, 3, 20), LogisticGray(full_mask(20, 20))
    expected = [gray.transform(pixels)]
    for span, inner in ((1, pixels), (2, pixels), (3, pixels[:, 1:19, 1:19])):
        blocks = inner.reshape(3, 20 // span, span, 20 // span, span).sum((2, 4))
        nine = sliding_window_view(blocks, (3, 3), (1, 2)).reshape(3, -1, 9)
        codes = (np.delete(nine, 4, axis=2) > nine.mean(2, keepdims=True)) @ (1 << np.arange(8))
        expected.append((codes + 0.5) / 256)
    np.testing.assert_array_equal(WithCensus(gray).transform(pixels), np.hstack(expected))
