import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from facesieve.geometry import from_centres, intersections, ious, sizes
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.stage import Candidates


@given(st.integers(0, 10_000), st.integers(0, 120), st.sampled_from([0.1, 0.3, 0.5]), st.sampled_from([0.7, 1]))
def test_overlap_merge_is_greedy_suppression(seed, count, max_iou, max_inside):
    rng = np.random.default_rng(seed)
    boxes = from_centres(rng.uniform(0, 200, (count, 2)), np.exp(rng.uniform(2, 5, (count, 2))))
    candidates = Candidates.of(boxes, rng.normal(size=count))
    inside = intersections(boxes, boxes) / sizes(boxes).prod(1) > max_inside + 1e-9
    suppresses = (ious(boxes, boxes) > max_iou) | inside
    kept = []
    for index in np.argsort(-candidates.scores):
        if not suppresses[kept, index].any():
            kept.append(index)
    merged = OverlapMerge(max_iou, max_inside).merge(candidates)
    np.testing.assert_array_equal(merged.boxes, candidates.boxes[kept])


def test_blending_weighs_by_the_exponential_of_the_score():
    boxes = np.float32([[4, 0, 44, 40], [0, 0, 40, 40], [17, 0, 57, 40]])
    candidates = Candidates.of(boxes, np.log(np.float32([1, 3, 2])), boxes[:, None, :2].copy())
    merged = OverlapMerge(0.3, blend_iou=0.5).merge(candidates)
    np.testing.assert_allclose(merged.boxes, [[1, 0, 41, 40]], atol=1e-5)
    np.testing.assert_allclose(merged.keypoints, [[[1, 0]]], atol=1e-5)
    assert candidates.boxes[1, 0] == 0


def test_only_like_rolls_blend_however_they_are_counted():
    boxes = np.float32([[0, 0, 40, 40], [4, 0, 44, 40], [0, 4, 40, 44]])
    candidates = Candidates.of(boxes, [1e-6, 0, 0], rolls=np.array([-0.7, 2 * np.pi - 0.9, np.pi]))
    merged = OverlapMerge(0.3, blend_iou=0.5).merge(candidates)
    np.testing.assert_allclose(merged.boxes, [[2, 0, 42, 40]], atol=1e-4)
    np.testing.assert_allclose(merged.rolls, [-0.8], atol=1e-5)
    assert len(OverlapMerge(0.3).for_any_roll().merge(candidates)) == 2


def test_one_object_gets_one_class_but_another_class_may_lie_inside_it():
    boxes = np.array([[0, 0, 100, 100], [4, 0, 104, 100], [30, 60, 70, 80], [20, 20, 40, 40]])
    merged = OverlapMerge(0.3, 0.7, 0.5).merge(Candidates.of(boxes, [4, 3, 2, 1], classes=np.array([2, 0, 1, 2])))
    assert (merged.boxes.tolist(), merged.classes.tolist()) == (boxes[[0, 2]].tolist(), [2, 1])
