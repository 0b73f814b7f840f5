from dataclasses import replace

import numpy as np

from facesieve import Detections, draw

BLANK = np.zeros((120, 300, 3), np.uint8)


def found(*labels):
    boxes = np.float32([[10 + 90 * index, 40, 90 + 90 * index, 110] for index in range(len(labels))])
    return Detections(boxes, np.full(len(labels), 0.5, np.float32), labels=np.array(labels))


def colours(detections, **options):
    picture = draw(BLANK, detections, **options)
    return [picture.getpixel((int(left), 80)) for left in detections.xyxy[:, 0]]


def tag_width(detections, **options):
    return np.asarray(draw(BLANK, detections, **options))[:40].any((0, 2)).sum()


def test_each_class_has_its_own_colour():
    cat, dog, other_cat = colours(found("cat", "dog", "cat"))
    assert cat == other_cat != dog
    assert colours(found("dog"), classes=("cat", "dog")) == [dog]


def test_the_name_is_drawn_where_it_tells_something():
    plain = tag_width(found("face"))
    assert tag_width(found("cat"), classes=("cat",)) == plain
    assert tag_width(found("cat"), classes=("cat", "dog")) == tag_width(found("cat")) > plain
    assert tag_width(replace(found("face"), track_ids=np.array([12]))) > plain


def test_any_text_can_be_a_name():
    assert tag_width(found("long" * 100)) == 300
    for name, drawn in (("café", "cafe"), ("猫", "class 1"), ("a\nb\0", "class 1")):
        assert draw(BLANK, found(name)) == draw(BLANK, found(drawn))
