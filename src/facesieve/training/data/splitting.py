"""Choosing the validation images, so that no copy or neighbouring frame of one is trained on.

Related images are grouped, and a group is never divided. The groups are then held out in runs, in the order of their
file names. So frames and copies that do not look alike, but are named alike, mostly stay together too.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from facesieve.arrays import Array, Bytes, Mask
from facesieve.datasets.example import Example
from facesieve.training.data.sampling import Samples

_FRACTION, _MAX_IMAGES = 0.2, 100  # Of the images with objects, those to hold out.
_RUNS = 6  # About this many runs are held out.
_THUMBNAIL_SIDE = 16
# Two images are related if their thumbnails have this correlation, or the lower one if their names are adjacent.
_COPY_CORRELATION, _FRAME_CORRELATION = 0.92, 0.7
_MAX_COPIES = 8  # Of one image, the most similar ones to link it with. The others are linked through these.
_CHUNK = 1000
# What tools add to a file's name when they make a changed copy: Roboflow's hash, or a word and perhaps a number.
_COPY_WORD = r"(aug(mented)?|copy|flip(ped)?|[hv]flip|mirror(ed)?|rot(ated?)?|blur(red)?|noisy?e?|bright)"
_COPY_MARKS = re.compile(rf"\.rf\.[0-9a-f]+$|(?<=\d)[ _-]+{_COPY_WORD}(?![a-z]).*$|^{_COPY_WORD}\d*[ _-]+", re.I)


def thumbnail(pixels: Bytes) -> Bytes:
    """A tiny square RGB copy of gray or RGB pixels."""
    step = max(min(pixels.shape[:2]) // (8 * _THUMBNAIL_SIDE), 1)
    picture = Image.fromarray(pixels[::step, ::step]).resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX)
    return np.asarray(picture.convert("RGB"))


def hold_out(examples: Sequence[Example], thumbnails: Bytes, objects: Samples, rng: np.random.Generator) -> Mask:
    """For each example, whether it is for validation. At most half of the objects of any class are."""
    counts = np.zeros((len(examples), objects.classes.max() + 1))
    np.add.at(counts, (objects.images, objects.classes), 1)
    has_objects = counts.sum(1) > 0
    fraction = min(_FRACTION, _MAX_IMAGES / has_objects.sum())
    quotas = np.array([int(fraction * (~has_objects).sum()), math.ceil(fraction * has_objects.sum())])
    groups = related_groups(examples, thumbnails, max_size=max(len(examples) // 3, 1))

    held_out = np.zeros(len(examples), bool)
    runs = np.array_split(np.arange(len(groups)), round(_RUNS / fraction))
    for group in (groups[index] for run in rng.permutation(len(runs)) for index in runs[run]):
        kind = has_objects[group].any()
        has_room = (has_objects[held_out] == kind).sum() < quotas[int(kind)]
        if has_room and (counts[held_out].sum(0) + counts[group].sum(0) <= counts.sum(0) / 2).all():
            held_out[group] = True
    return held_out & has_objects[held_out].any()


def related_groups(examples: Sequence[Example], thumbnails: Bytes, max_size: int) -> list[list[int]]:
    """Group copies of an image, and neighbouring frames of a video. The groups are in the order of their names.

    The most similar images are joined first. A group stops growing at `max_size`, since from a fixed camera every
    image is like every other.
    """
    sources = [_source_name(example, index) for index, example in enumerate(examples)]
    order = sorted(range(len(examples)), key=lambda index: _natural_key(sources[index]))
    first_of_source = {source: index for index, source in reversed(list(enumerate(sources)))}
    links = [(math.inf, index, first_of_source[source]) for index, source in enumerate(sources)]
    links += _similar_pairs(thumbnails, order)
    groups = DisjointSet(order)
    for similarity, a, b in sorted(links, reverse=True):
        if similarity == math.inf or groups.subset_size(a) + groups.subset_size(b) <= max_size:
            groups.merge(a, b)
    members: dict[int, list[int]] = {}
    for index in order:
        members.setdefault(groups[index], []).append(index)
    return list(members.values())


def _similar_pairs(thumbnails: Bytes, order: Sequence[int]) -> Iterator[tuple[float, int, int]]:
    """The correlation and the indices of images that look alike, even if one is mirrored or rotated."""
    pictures = thumbnails.astype(np.float32)
    pictures -= pictures.mean((1, 2), keepdims=True)
    pictures /= np.sqrt((pictures**2).sum((1, 2, 3), keepdims=True)) + 1e-6

    def flat(images: Array) -> Array:
        return images.reshape(len(images), -1)

    for a, b in itertools.pairwise(order):
        if (correlation := float(np.vdot(pictures[a], pictures[b]))) > _FRAME_CORRELATION:
            yield correlation, a, b
    for start in range(0, len(pictures), _CHUNK):
        chunk = pictures[start : start + _CHUNK]
        best = np.zeros((len(chunk), len(pictures)), np.float32)
        for view in (np.rot90(side, turns, (1, 2)) for side in (chunk, chunk[:, :, ::-1]) for turns in range(4)):
            np.maximum(best, flat(view) @ flat(pictures).T, out=best)
        for row, correlations in enumerate(best):
            copies = np.flatnonzero(correlations > _COPY_CORRELATION)
            for other in copies[np.argsort(-correlations[copies], kind="stable")[:_MAX_COPIES]].tolist():
                yield float(correlations[other]), start + row, other


def _source_name(example: Example, index: int) -> str:
    """The path of the image that this one is a copy of, without its extension. Arrays are named by their order."""
    if isinstance(example.image, np.ndarray):
        return str(index)
    path = Path(example.image)
    return str(path.parent / _COPY_MARKS.sub("", path.stem))


def _natural_key(name: str) -> list[str]:
    """Sorts "frame9" before "frame10"."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
