import itertools
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import facesieve
from facesieve.editing.blur_policy import choose, doubt
from facesieve.editing.blur_search import BlurSearch, fuse
from facesieve.geometry import intersections, sizes
from tests.builders import detections
from tests.editing.measures import detail_left


def labelled(boxes, confidence, labels=None):
    return replace(detections(boxes, confidence), labels=np.array(labels or ["face"] * len(confidence), str))


def squares(sides, confidence):
    """They do not overlap."""
    return labelled([[1000 * n, 0, 1000 * n + side, side] for n, side in enumerate(sides)], confidence)


def test_a_weak_detection_must_earn_its_area(detector):
    found = squares([990, 900, 200, 40, 200, 40], [0.5, 0.2, 0.2, 0.06, 0.06, 0.01])
    choice = choose(found, (1000, 1000), BlurSearch.of(detector, {}))
    assert choice == (found[[0, 2, 3]], found[[1]])
    assert choose(found, (1000, 1000), BlurSearch.of(detector, {"threshold": 0.05})).covered == found[:5]


def test_weak_detections_share_a_budget(detector):
    found = squares([200] * 10, np.linspace(0.25, 0.2, 10))
    covered = choose(found, (1000, 1000), BlurSearch.of(detector, {})).covered
    assert 0 < len(covered) < 4
    assert covered == found[: len(covered)]


def test_fusing_keeps_what_one_search_is_sure_of_and_averages_the_rest():
    first = labelled([[0, 0, 40, 40], [100, 0, 140, 40], [200, 0, 240, 40]], [0.6, 0.4, 0.3])
    second = labelled([[4, 0, 46, 40], [100, 0, 140, 40], [200, 0, 240, 40]], [0.9, 0.2, 0.2], ["face", "face", "cat"])
    fused = fuse([first, second], sure=0.5)
    np.testing.assert_allclose(fused.confidence, [0.9, 0.3, 0.15, 0.1])
    assert (fused.xyxy[0].tolist(), fused.labels.tolist()) == ([0, 0, 46, 40], ["face", "face", "face", "cat"])


@pytest.mark.parametrize("box", [(0, 0, 320, 256), (100, 65, 190, 180), (130, 0, 320, 256)])
@pytest.mark.parametrize("zoom", [0.3, 3])
def test_what_detect_finds_is_covered_at_any_size(detector, portrait, box, zoom):
    part = portrait.crop(box)
    pixels = np.asarray(part.resize([round(zoom * side) for side in part.size]))
    search, found = BlurSearch.of(detector, {}), detector.detect(pixels)
    covered = choose(search.fully(pixels), pixels.shape[1::-1], search).covered
    assert found or box[0] == 130
    np.testing.assert_allclose(intersections(found.xyxy, covered.xyxy).max(1, initial=0), sizes(found.xyxy).prod(1))


def test_a_sideways_face_among_upright_ones_is_covered(portrait):
    group = Image.new("RGB", (960, 320))
    for left, picture in ((0, portrait), (320, portrait), (640, portrait.rotate(90, expand=True))):
        group.paste(picture, (left, 0))
    face = np.s_[135:215, 710:812]
    assert detail_left(np.asarray(group)[face], np.asarray(facesieve.blur(group))[face]) < 0.05


def test_max_size_leaves_a_large_face(portrait):
    face = np.s_[70:172, 105:185]
    assert detail_left(np.asarray(portrait)[face], np.asarray(facesieve.blur(portrait, max_size=16))[face]) > 0.8


def test_doubt():
    amounts = [doubt(np.array(c)) for c in ([0.99, 0.04], [0.99, 0.2], [0.99, 0.3, 0.4], [], [0.04])]
    assert amounts[0] == 0
    assert amounts == sorted(set(amounts))


def test_a_false_patch_does_not_hide_a_miss(cli, portrait, tmp_path, monkeypatch):
    portrait.save(tmp_path / "a.png")
    monkeypatch.setattr(BlurSearch, "fully", lambda *_: labelled([0, 0, 20, 20], [0.09]))
    assert f"doubtful, 1 of 1 weak: {tmp_path / 'a.png'}" in cli("blur", tmp_path / "a.png", "-o", tmp_path / "out")[1]


@pytest.mark.parametrize(("finders", "is_covered"), [({0}, True), ({1}, False), ({2}, False), ({3}, False)])
def test_a_huge_box_needs_detect_itself_or_agreement(detector, monkeypatch, finders, is_covered):
    """The searches come in this order: `detect`'s, the mirrored one, the fine one, and the one at any rotation."""
    calls = itertools.count()
    small, huge = [45, 0, 55, 10], [5, 5, 95, 95]

    def detect(*_, **__):
        return labelled([small, huge], [0.99, 0.95])[: 2 if next(calls) in finders else 1]

    monkeypatch.setattr(facesieve.Detector, "detect", detect)
    search = BlurSearch.of(detector, {})
    covered = choose(search.fully(np.zeros((100, 100, 3), np.uint8)), (100, 100), search).covered
    assert (huge in covered.xyxy.tolist()) == is_covered


@pytest.mark.parametrize("degrees", [0, 90, 180])
def test_a_close_up_is_covered_at_any_rotation(portrait, degrees):
    close = portrait.crop((85, 50, 205, 190)).resize((360, 420)).rotate(degrees, expand=True)
    middle = np.s_[120:260, 120:260]
    assert detail_left(np.asarray(close)[middle], np.asarray(facesieve.blur(close))[middle]) < 0.05
