from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from facesieve import Detector
from facesieve.classifiers import components as components_module
from facesieve.classifiers.components import Component, Components
from facesieve.classifiers.scorer import Linear, Outputs, PatchClassifier
from facesieve.classifiers.window_stage import WindowStage
from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import full_mask
from facesieve.geometry import centres, from_centres, sizes
from facesieve.kernels.workers import Workers
from facesieve.scan.clustering import ClusterMerge, MaximumMerge
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates
from facesieve.scan.windows import windows_near
from facesieve.studies.heisele import setting
from tests.builders import texture

WINDOW = Window(19, 17, 20, 24, 1.2)


def classifier(rng, width=19, height=17):
    weights = np.float32(rng.normal(size=width * height))
    return PatchClassifier(EqualisedGray(full_mask(width, height)), Linear(weights - weights.mean(), 0))


def responses(part, pixels):
    windows = sliding_window_view(pixels, part.features.shape)
    return part.decision_function(windows.reshape(-1, *part.features.shape)).reshape(windows.shape[:2])


@pytest.mark.parametrize("step", [1, 3])
def test_the_first_stage_scores_every_window(rng, step):
    stage, image = WindowStage(classifier(rng), step), texture(rng, 70, 90)
    with Workers(3) as workers:
        pyramid = Pyramid(image, WINDOW, 20, workers=workers)
        found = stage.run(pyramid, None, 2.0)
    expected = []
    for level in pyramid.layout.scanned:
        if (np.array(pyramid.level(level).shape) >= (17, 19)).all():
            scores = responses(stage.classifier, pyramid.level(level))[::step, ::step]
            y, x = np.nonzero(scores >= 2)
            places = np.column_stack([step * x + 9.5, step * y + 8.5]) / pyramid.layout.scales[level]
            expected.append(np.column_stack([places, scores[y, x]]))
    np.testing.assert_allclose(np.column_stack([centres(found.boxes), found.scores]), np.vstack(expected), atol=1e-3)


def test_a_later_stage_scores_each_nearby_window_once(rng):
    stage, pyramid = WindowStage(classifier(rng), search_radius=2), Pyramid(texture(rng, 70, 90), WINDOW, 20)
    everything = stage.run(pyramid, None, -99)
    inner = np.flatnonzero((np.abs(centres(everything.boxes) - (45, 35)) < 5).all(1))[0]
    found = stage.run(pyramid, everything[np.array([inner, inner + 1, inner, 0])], -99)
    assert len(found) == 5 * 6 + 3 * 3
    assert set(map(tuple, np.c_[found.boxes, found.scores])) <= set(
        map(tuple, np.c_[everything.boxes, everything.scores])
    )


def test_the_papers_setting_has_14_scales():
    layout = Pyramid(np.zeros((400, 400), np.uint8), setting.WINDOW, setting.MIN_SIZE, setting.MAX_SIZE).layout
    np.testing.assert_allclose(layout.scales[layout.scanned], np.geomspace(1.2, 0.1, 14))


def test_outputs_combine_classifiers(rng):
    parts, patches = (classifier(rng), classifier(rng)), rng.integers(256, size=(9, 17, 19), dtype=np.uint8)
    combined = PatchClassifier(Outputs(parts), Linear(np.float32([2, -1]), 3))
    expected = 2 * parts[0].decision_function(patches) - parts[1].decision_function(patches) + 3
    np.testing.assert_allclose(combined.decision_function(patches), expected, atol=1e-4)


def two_parts(rng):
    parts = (
        Component("a", classifier(rng, 9, 7), -4.2, -3.1, 2, 1),
        Component("b", classifier(rng, 5, 6), 3.3, 4.4, 1, 3),
    )
    return Components(parts, Linear(np.float32([1, 2]), 0.5))


def test_components_take_the_maximum_over_a_region_and_three_scales(rng):
    stage, pyramid = two_parts(rng), Pyramid(texture(rng, 90, 90), WINDOW, 20)
    layout = pyramid.layout
    level = layout.scanned[1]
    box = from_centres(np.array([[40.5, 38.5]]), np.array([[20, 24]])) / layout.scales[level]
    (score,), (keypoints,) = stage.score(pyramid, windows_near(layout, box))
    best = []
    for part in stage.components:
        options, extent = [], np.array(part.classifier.features.shape[::-1])
        for near in range(level - 1, level + 2):
            centre = np.array([40.5 + part.x, 38.5 + part.y]) * layout.scales[near] / layout.scales[level]
            (x, y), scores = (np.rint(centre - extent / 2).astype(int), responses(part.classifier, pyramid.level(near)))
            for row in range(y - part.radius_y, y + part.radius_y + 1):
                for column in range(x - part.radius_x, x + part.radius_x + 1):
                    options.append((scores[row, column], *((column, row) + extent / 2) / layout.scales[near]))
        best.append(max(options))
    assert score == pytest.approx(best[0][0] + 2 * best[1][0] + 0.5, abs=1e-3)
    np.testing.assert_allclose(keypoints, np.array(best)[:, 1:], atol=1e-3)


def test_windows_share_their_parts_responses(rng, monkeypatch):
    scored, original = [], components_module.score_patches
    monkeypatch.setattr(components_module, "score_patches", lambda c, p, at: scored.append(at) or original(c, p, at))
    pyramid = Pyramid(texture(rng, 90, 90), WINDOW, 20)
    stage = two_parts(rng)
    windows = stage.run(pyramid, None, -999)
    assert len(scored) == 2
    assert all(len(set(addresses)) == len(addresses) < 2 * len(windows) for addresses in scored)


@given(st.integers(1, 60), st.integers(1, 60))
def test_any_small_image_is_safe(height, width):
    rng = np.random.default_rng(0)
    image, thresholds = (rng.integers(256, size=(height, width), dtype=np.uint8), np.full((3, 2), -999, np.float32))
    detector = Detector(WINDOW, (WindowStage(classifier(rng), 2), two_parts(rng)), MaximumMerge(0.4, 2, 1), thresholds)
    found = detector.detect(image, threshold=0)
    assert found.landmarks.shape == (len(found), 2, 2)
    assert bool(found) or min(height, width) < 22


def random_candidates(seed):
    rng = np.random.default_rng(seed)
    heights = np.exp(rng.uniform(3, 4.5, (150, 1)))
    return Candidates.of(from_centres(rng.uniform(0, 150, (150, 2)), heights), rng.normal(size=150))


def neighbours(candidates, max_distance, ratio):
    heights, middles = sizes(candidates.boxes)[:, 1], centres(candidates.boxes)
    near = np.abs(middles[:, None] - middles).max(2) <= max_distance * heights[:, None]
    return near & (np.abs(np.log(heights[:, None] / heights)) <= np.log(ratio))


@given(st.integers(0, 999), st.floats(-2, 2))
def test_the_maximum_rule_equals_both_heuristics_at_any_threshold(seed, threshold):
    everything = random_candidates(seed)
    detections = everything[everything.scores >= threshold]
    near = neighbours(detections, 0.3, 2)
    is_best = ~(near & (detections.scores > detections.scores[:, None])).any(1)
    merged = MaximumMerge(0.3, 2, 3).merge(everything)
    kept = merged.boxes[merged.scores >= threshold]
    assert sorted(kept.tolist()) == sorted(detections.boxes[is_best & (near.sum(1) >= 3)].tolist())


def test_rowleys_rule_keeps_centroids_and_drops_strays_and_overlaps():
    strong, weak, far, stray = [[0, 0], [2, 0], [1, 3]], [[20, 0], [21, 0]], [[99, 0], [101, 0]], [[200, 0]]
    boxes = from_centres(np.array(strong + weak + far + stray), np.array([[40, 40]]))
    rule, candidates = (ClusterMerge(0.1, 1.5, 2), Candidates.of(boxes, [3, 3, 3, 2, 2, 1, 2, 9]))
    merged = rule.merge(candidates)
    np.testing.assert_allclose(centres(merged.boxes), [[1, 1], [100, 0]])
    assert merged.scores.tolist() == [3, 1.5]
    assert len(replace(rule, min_count=3).merge(candidates)) == 1
    np.testing.assert_allclose(
        replace(rule, count_weight=2).merge(candidates).scores, [3, 1.5] + 2 * np.log([3, 2]), 1e-6
    )
