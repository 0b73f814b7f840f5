from pathlib import Path

import numpy as np
import pytest

from facesieve.datasets import Example
from facesieve.training.data.sampling import objects_of
from facesieve.training.data.splitting import hold_out, related_groups, thumbnail
from tests.builders import texture


def labelled(images):
    return [Example.of(image, [0, 0, 9, 9]) for image in images]


def thumbnails(images):
    return np.array([thumbnail(image) for image in images])


def test_changed_copies_stay_on_one_side(rng):
    originals = [texture(rng, 40, 48) for _ in range(20)]
    images = [*originals, *(image[:, ::-1] // 2 for image in originals), *(np.rot90(image) for image in originals)]
    examples = labelled(images)
    held_out = hold_out(examples, thumbnails(images), objects_of(examples), rng).reshape(3, 20)
    assert held_out.sum(1).tolist() == [4, 4, 4]
    assert (held_out == held_out[0]).all()


@pytest.mark.parametrize("copy", ["img{}_aug2.jpg", "img{}_flipped.png", "aug3_img{}.jpg", "img{}.rf.0a1b.jpg"])
def test_copies_are_known_by_their_names(copy, rng):
    names = [Path(pattern.format(number)) for pattern in ("img{}.jpg", copy) for number in (1, 10, 2)]
    unrelated = thumbnails([texture(rng, 64, 64) for _ in names])
    assert [sorted(group) for group in related_groups(labelled(names), unrelated, 2)] == [[0, 3], [2, 5], [1, 4]]


def test_neighbouring_frames_stay_on_one_side(rng):
    clips = [texture(rng, 40, 60) for _ in range(10)]
    frames = [clip[:, 2 * step : 2 * step + 40] for clip in clips for step in range(8)]
    shuffled = rng.permutation(80)
    examples = labelled(Path(f"frame{number}.jpg") for number in shuffled)
    held_out = hold_out(examples, thumbnails(frames)[shuffled], objects_of(examples), rng)
    assert sorted(held_out[np.argsort(shuffled)].reshape(10, 8).sum(1)) == [0] * 8 + [8] * 2


def test_a_fixed_camera_still_gives_images_to_validate_on(rng):
    scene = texture(rng, 64, 64)
    images = [scene + rng.integers(3, size=scene.shape, dtype=np.uint8) for _ in range(30)]
    examples = labelled(images)
    assert 6 <= hold_out(examples, thumbnails(images), objects_of(examples), rng).sum() <= 15
