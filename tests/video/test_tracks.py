"""Tracks, on scenes whose detections are made up."""

import numpy as np
import pytest

from facesieve import Detections
from facesieve.geometry import intersections, sizes
from facesieve.video.appearance import GrayFrame, _correlate
from facesieve.video.following import Follower, Sighting
from facesieve.video.motion import Motion, MotionEstimator, thumbnail_of
from facesieve.video.tracking import Tracker
from tests.builders import texture

SIZE = 200, 120
STILL = Motion(np.zeros(2), is_cut=False)


def found(*boxes, confidence=0.9, labels=None):
    labels = np.array(labels or ["face"] * len(boxes), str)
    return Detections(np.float32(boxes).reshape(-1, 4), np.full(len(boxes), confidence, np.float32), labels=labels)


def sightings(pictures, detections):
    estimator = MotionEstimator()
    for number, picture in enumerate(pictures):
        motion = estimator.update(thumbnail_of(picture), SIZE)
        yield Sighting(number / 25, detections(number), motion, GrayFrame.of(picture))


def follow(pictures, detections):
    follower = Follower(SIZE, 0.5, lambda boxes: np.full(len(boxes), 0.05))
    return [faces for _, faces in follower.follow(sightings(pictures, detections))]


def is_held(box, faces):
    box = np.float32([box]).clip(0, SIZE * 2)
    return intersections(box, faces.xyxy).max(initial=0) >= 0.95 * sizes(box).prod()


def test_crossing_objects_keep_their_tracks():
    tracker = Tracker()
    for step in range(30):
        rightwards, leftwards = [6 * step, 40, 6 * step + 30, 70], [170 - 6 * step, 45, 200 - 6 * step, 75]
        boxes = [rightwards] if 13 <= step <= 15 else [rightwards, leftwards]
        assert [track.id for track in tracker.update(found(*boxes), step / 25, STILL)] == [1, 2][: len(boxes)]


def test_a_track_has_one_class_and_ends_after_a_long_gap():
    tracker, box = Tracker(), [10, 10, 40, 40]
    steps = [(0, ["cat"]), (0.1, ["dog"]), (0.2, ["cat"]), (0.3, []), (2, ["cat"])]
    tracks = [tracker.update(found(*[box] * len(labels), labels=labels), time, STILL) for time, labels in steps]
    assert [[track.id for track in each] for each in tracks] == [[1], [2], [1], [], [3]]


def test_a_fast_pan_and_a_flash_are_no_cuts(gray):
    views = [gray[60:180, left : left + 200] for left in (0, 25, 50, 75)]
    estimator = MotionEstimator()
    motions = [estimator.update(thumbnail_of(v), SIZE) for v in [*views, views[-1] // 2 + 120, gray[135:255, :200]]]
    assert [motion.is_cut for motion in motions] == [True, False, False, False, False, True]
    np.testing.assert_allclose(motions[2].shift, (-25, 0), atol=3)


def test_correlation_matches_its_formula(rng):
    template, region = (rng.uniform(0, 255, (side, side)).astype(np.float32) for side in (20, 22))
    template[:5], region[:, -6:] = np.nan, np.nan
    _correlate(template, region, correlations := np.empty((3, 3), np.float32))
    window = region[1:21, 2:22]
    both = ~np.isnan(template + window)
    assert correlations[1, 2] == pytest.approx(np.corrcoef(template[both], window[both])[0, 1], abs=1e-3)


def test_a_face_seen_once_is_followed_from_edge_to_edge_and_not_past_a_cut(rng):
    scene, other = texture(rng, 120, 480), texture(rng, 120, 200)
    pictures = [other] * 3 + [scene[:, 4 * step : 4 * step + 200] for step in range(60)] + [other] * 3
    boxes = {3 + step: [200 - 4 * step, 40, 240 - 4 * step, 80] for step in range(60)}
    followed = follow(pictures, lambda number: found(boxes[number]) if number == 33 else found())
    assert all(is_held(boxes[number], followed[number]) for number in range(5, 62))
    assert [len(faces) for faces in followed[:3] + followed[-3:]] == [0] * 6
    assert {int(track) for faces in followed for track in faces.track_ids} == {1}


def test_a_gap_is_filled_and_the_ends_are_extended_where_nothing_can_be_followed():
    def box(number):
        return [20 + number, 40, 60 + number, 80]

    blank = [np.full(SIZE[::-1], 90, np.uint8)] * 80
    followed = follow(blank, lambda number: found(box(number)) if number in (20, 21, 22, 44, 45) else found())
    assert all(is_held(box(number), followed[number]) for number in range(17, 49))
    assert not followed[5] and not followed[70]  # noqa: PT018


def test_weak_detections_count_only_if_they_keep_coming(rng):
    pictures, box = [texture(rng, 120, 200)] * 40, [20, 40, 60, 80]
    assert not any(follow(pictures, lambda number: found(box, confidence=0.2) if number == 20 else found()))
    steady = follow(pictures, lambda number: found(box, confidence=0.3) if number % 2 else found())
    assert all(is_held(box, faces) for faces in steady)


def test_patches_are_steadier_than_detections_and_hold_them(rng):
    boxes = np.float32([40, 30, 100, 100]) + rng.uniform(-4, 4, (40, 4))
    followed = follow([texture(rng, 120, 200)] * 40, lambda number: found(boxes[number]))
    patches = np.concatenate([faces.xyxy for faces in followed])
    assert ((patches - boxes) * (-1, -1, 1, 1) > -1e-3).all()
    assert np.abs(np.diff(patches, axis=0)).mean() < np.abs(np.diff(boxes, axis=0)).mean() / 3


def test_a_long_video_is_not_held_whole(rng):
    pictures = iter([texture(rng, 120, 200)] * 1000)
    next(Follower(SIZE, 0.5, lambda boxes: np.zeros(len(boxes))).follow(sightings(pictures, lambda _: found())))
    assert len(list(pictures)) > 800
