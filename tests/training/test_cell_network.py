from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import correlate

import facesieve
from facesieve.classifiers.cell_network import CellNetwork, FloatLayer
from facesieve.datasets import Example
from facesieve.datasets.fitting import fit_to_image
from facesieve.geometry import sizes
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates
from facesieve.training.calibration import best_threshold
from facesieve.training.data import pieces
from facesieve.training.data.sampling import Samples, objects_of
from facesieve.training.data.targets import NO_OBJECT, Overlaps, box_targets
from facesieve.training.recipes.planning import default_min_size
from facesieve.training.stages.backpropagation import Convolution, TrainableNetwork
from tests.builders import texture

LAYERS = Convolution((2, 2), 2, 5), Convolution((2, 3), 1, 4), Convolution((2, 2), 1, 3)


def plain_forward(layers, maps):
    for index, layer in enumerate(layers):
        maps = np.maximum(maps, 0) if index else maps.astype(float)
        sums = [correlate(maps, filters[None], "valid")[..., 0] for filters in np.moveaxis(layer.weights, 3, 0)]
        maps = np.stack(sums, axis=-1)[:, :: layer.stride, :: layer.stride] + layer.biases
    return maps[:, 0, 0]


def test_the_gradients_match_finite_differences(rng, monkeypatch):
    network, maps = TrainableNetwork(LAYERS, 3, rng), rng.standard_normal((4, 6, 8, 3), np.float32)
    direction, seen = rng.standard_normal((4, 3), np.float32), []
    monkeypatch.setattr(network, "_update", lambda gradients, _: seen.extend(gradients))
    layers = network.frozen()
    np.testing.assert_allclose(network.step(maps, lambda _: direction, 0), plain_forward(layers, maps), atol=1e-5)
    for position, gradient in enumerate(seen):
        index, name = position % 3, ("weights", "biases")[position // 3]
        values = getattr(layers[index], name)
        nudge = 1e-4 * rng.standard_normal(values.shape, np.float32)
        nudged = [*layers[:index], replace(layers[index], **{name: values + nudge}), *layers[index + 1 :]]
        change = ((plain_forward(nudged, maps) - plain_forward(layers, maps)) * direction).sum()
        assert change == pytest.approx(np.vdot(gradient, nudge), rel=0.02)


def test_the_stage_computes_its_layers_and_refuses_those_that_do_not_fit(rng):
    layers = tuple(TrainableNetwork((*LAYERS[:2], Convolution((2, 2), 1, 5)), 32, rng).frozen())
    stage, cells = CellNetwork(layers, 6, 8, 24, 18, is_colour=True), rng.standard_normal((9, 6, 8, 32), np.float32)
    np.testing.assert_allclose(stage.forward(cells), plain_forward(layers, cells), atol=1e-5)
    for wrong in ({"rows": 4}, {"columns": 12}, {"classes": 3}, {"layers": layers[1:]}):
        with pytest.raises(facesieve.ModelError):
            replace(stage, **wrong)


def test_the_targets_turn_a_wide_candidate_into_its_object(rng):
    candidate = Samples.upright(np.zeros(1), np.array([[20.0, 30, 660, 85]]), np.ones(1))
    wanted = Samples.upright(np.zeros(1), np.array([[10.0, 25, 781, 86]]), np.ones(1), np.array([[[700.0, 40]]]))
    answer = np.float32([0, *box_targets(candidate, np.zeros(1, bool), wanted, (0,))[0]])
    layer = FloatLayer(np.zeros((1, 1, 32, 7), np.float32), answer)
    pyramid = Pyramid(texture(rng, 100, 800), Window(24, 24, 18, 18), 50)
    stage = CellNetwork((layer,), 1, 1, 4, 4, is_colour=False, keypoints=1)
    found = stage.run(pyramid, Candidates.of(candidate.boxes, 0), -1)
    np.testing.assert_allclose(found.boxes, wanted.boxes, atol=0.01)
    np.testing.assert_allclose(found.keypoints, wanted.keypoints, atol=0.01)


def test_boxes_on_ignored_or_unlabelled_ground_are_not_background():
    example = replace(
        Example.of(np.zeros((99, 99)), [[0, 0, 20, 20], [50, 50, 90, 90]]), ignored=np.array([False, True])
    )
    examples = [example, replace(example, exhaustive=False)]
    boxes = np.tile([[2.0, 0, 22, 20], [60, 60, 70, 70], [30, 0, 50, 20]], (2, 1))
    overlaps = Overlaps.of(Samples.upright(np.repeat([0, 1], 3), boxes, np.ones(6)), objects_of(examples), examples)
    assert overlaps.objects.tolist() == [0, NO_OBJECT, NO_OBJECT, 1, NO_OBJECT, NO_OBJECT]
    assert overlaps.is_known.tolist() == [True, False, True, True, False, False]


def test_a_large_image_is_cut_to_pieces_that_show_each_object_once(monkeypatch):
    monkeypatch.setattr(pieces, "_PIXELS", 20_000)
    image, boxes = (
        np.zeros((1200, 1600), np.uint8),
        [[100, 100, 212, 212], [230, 100, 342, 212], [1400, 900, 1512, 1012]],
    )
    for shade, (x0, y0, x1, y1) in zip((80, 160, 240), boxes, strict=True):
        image[y0:y1, x0:x1] = shade
    cut = pieces.cut_into_pieces([fit_to_image(Example.of(image, boxes))], is_colour=False, padded=[False], seed=0)
    objects = objects_of(cut.examples)
    assert sum(piece.image.size for piece in cut.examples) < 110_000
    assert sizes(objects.boxes).tolist() == [[56, 56]] * 3
    for index, (x0, y0, x1, y1), shade in zip(objects.images, objects.boxes.astype(int), (80, 160, 240), strict=True):
        assert cut.examples[index].image[y0:y1, x0:x1].mean() == pytest.approx(shade, rel=0.02)


def test_one_small_object_does_not_keep_a_large_image_in_memory(monkeypatch):
    monkeypatch.setattr(pieces, "_PIXELS", 20_000)
    example = fit_to_image(Example.of(np.zeros((1500, 2000), np.uint8), [[9, 9, 49, 49], [500, 300, 1500, 1300]]))
    cut = pieces.cut_into_pieces([example], is_colour=False, padded=[False], seed=0)
    assert sizes(objects_of(cut.examples).boxes).tolist() == [[40, 40], [112, 112]]
    assert sum(piece.image.size for piece in cut.examples) < 80_000


@pytest.mark.parametrize(("image_side", "height", "expected"), [(600, 140, 20), (3000, 900, 100), (400, 14, 12)])
def test_the_search_starts_well_below_the_labelled_sizes(image_side, height, expected):
    examples = [replace(Example.of(np.zeros((1, 1)), [0, 0, height, height]), width=image_side, height=image_side)]
    assert default_min_size(examples, objects_of(examples)) == expected


def test_the_threshold_has_the_best_f1():
    confidence, hits = np.repeat([0.9, 0.3, 0.06], 100), np.repeat([True, True, False], 100)
    assert 0.06 < best_threshold(confidence, hits, 200) < 0.3
    assert best_threshold(np.repeat([0.95, 0.6], 100), hits[100:], 100) > 0.6
