import numpy as np
import pytest

from facesieve import DataError, OptionError
from facesieve.datasets.heads import Studio, read_heads
from facesieve.datasets.heads.rasteriser import rasterise
from facesieve.evaluation import evaluate


def test_the_rasteriser_fills_shades_and_hides():
    far, near, reversed_ = [0, 1, 2], [3, 4, 5], [6, 8, 7]
    points = np.float32(
        [[0, 0, 0], [20, 0, 0], [0, 20, 0], [0, 0, 5], [8, 0, 5], [0, 8, 5], [0, 0, 9], [20, 0, 9], [0, 20, 9]]
    )
    albedo, light = np.float32([0.5] * 3 + [1] * 3 + [0] * 3), np.float32([0.8, 0, 0.6])
    out = np.full((12, 16), -1, np.float32)
    rasterise(points, np.uint32([near, far, reversed_]), albedo, light, 0.2, out)
    y, x = np.indices(out.shape) + 0.5
    np.testing.assert_allclose(out[::-1], np.select([x + y <= 8, x + y <= 20], [0.8, 0.4], -1), atol=1e-5)


@pytest.fixture
def dome(tmp_path):
    """A mesh of one's own: a bulge with a dark dot on the vertex that is given as the nose."""
    y, x = np.indices((41, 41)).reshape(2, -1) - 20.0
    corner = np.arange(41 * 41).reshape(41, 41)[:-1, :-1].ravel()
    landmarks = np.full(68, 20 * 41 + 20)
    landmarks[36:42], landmarks[42:48], landmarks[[48, 54]] = (26 * 41 + 14, 26 * 41 + 26, (13 * 41 + 15, 13 * 41 + 25))
    arrays = {
        "shapes": np.array([np.c_[x, y, -(x**2 + y**2) / depth] for depth in (40, 60)]),
        "triangles": np.r_[np.c_[corner, corner + 1, corner + 42], np.c_[corner, corner + 42, corner + 41]],
        "landmarks68": landmarks,
        "albedo": np.tile(np.hypot(x, y) > 1.2, (2, 1)),
    }
    return tmp_path / "dome.npz", arrays


def test_landmarks_are_exact_on_a_mesh_of_ones_own(dome):
    np.savez(dome[0], **dome[1])
    for face in read_heads(dome[0]).render(10, Studio(60, 70, 70, azimuth=(-20, 20), roll=(-30, 30))):
        y, x = np.nonzero(face.image < 25)
        np.testing.assert_allclose([x.mean() + 0.5, y.mean() + 0.5], face.keypoints[0, 2], atol=0.5)
        assert face.keypoints[0, 0, 0] < face.keypoints[0, 1, 0]
        assert face.keypoints[0, 0, 1] < face.keypoints[0, 3, 1]


def test_only_the_named_variations_apply(dome):
    np.savez(dome[0], **dome[1], expression=np.ones((1, 41 * 41, 3)))
    heads = read_heads(dome[0])
    plain, beard, moved = (heads.render(1, Studio(varied=v))[0].image for v in (False, ("beards",), ("expressions",)))
    np.testing.assert_array_equal(beard, plain)  # This mesh has its own albedo, so nothing is painted.
    assert (moved != plain).any()
    with pytest.raises(OptionError, match="skin tones"):
        Studio(varied=("hats",))


def test_a_bad_mesh_names_the_file_and_the_cause(dome):
    path, arrays = dome
    np.savez(path, **arrays | {"triangles": arrays["triangles"] + 1})
    with pytest.raises(DataError, match=r"dome\.npz: triangles .* 0 to 1680"):
        read_heads(path)
    np.savez(path, shapes=arrays["shapes"])
    with pytest.raises(DataError, match="'triangles' is missing"):
        read_heads(path)


def test_painted_heads_pass_for_faces(data, detector):
    summary = evaluate(detector, read_heads(data / "heads/heads.npz").render(40, Studio(96, 96, 48)), threshold=0.9)
    assert summary.recall >= 0.95
    assert summary.median_landmark_error < 0.05
