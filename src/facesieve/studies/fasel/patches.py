"""The faces that stand in for FERET, and the non-faces."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np

from facesieve.arrays import Array, Bytes
from facesieve.datasets.example import Example
from facesieve.datasets.faces import read_portraits, read_set
from facesieve.errors import DataError
from facesieve.features.gray import LogisticGray
from facesieve.features.masks import oval_mask
from facesieve.geometry import sizes
from facesieve.images import read_gray
from facesieve.loading import load
from facesieve.scan.pyramid import Window
from facesieve.studies.lab import Lab, cached
from facesieve.training.alignment import align, mean_shape
from facesieve.training.data.sampling import Samples, objects_of
from facesieve.training.patches import Jitter, cut_windows, random_background

WINDOW = Window(20, 20, box_width=21, box_height=27, scale_step=1.2)
FEATURES = LogisticGray(oval_mask(WINDOW.width, WINDOW.height))

Split = tuple[int, ...]
TRAINING, VALIDATION, TEST = (0, 1), (2,), (3,)
"""The number of a photo or a person, modulo 4, decides its split."""

ANY_POSE, FRONTAL, LIT_HALF, STUDIO, ORL = "any pose", "frontal", "evenly lit half", "evenly lit fifth", "ORL"

# The largest error of a face's aligned landmarks, in box heights; and the fraction with the most even light to keep.
_SELECTIONS = {
    ANY_POSE: (np.inf, 1),
    FRONTAL: (0.03, 1),
    LIT_HALF: (0.03, 0.5),
    STUDIO: (0.03, 0.2),
    ORL: (np.inf, 1),
}

MISALIGNED = {"off by half a pixel": 0.5, "off by a pixel": 1.0}
"""The studio faces, each moved at random by this standard deviation in x and in y."""


@cached
def faces(lab: Lab, kind: str, split: Split) -> tuple[list[Example], Samples]:
    """Decoded images of one face each, and those faces aligned by their landmarks."""
    max_error, fraction = _SELECTIONS[kind]
    source = _read_orl(lab.data) if kind == ORL else _portraits(lab.data)
    examples = [example for example in source if example.attributes["photo"] % 4 in split]
    aligned = align(objects_of(examples), _mean_shape(lab.data), max_error)
    if fraction < 1:
        unevenness = _asymmetry(cut_windows(examples, aligned, WINDOW, Jitter(), np.random.default_rng(0)))
        aligned = aligned[unevenness <= np.quantile(unevenness, fraction)]
    aligned = aligned[np.random.default_rng(0).permutation(len(aligned))[:1000]]
    decoded = [replace(examples[index], image=examples[index].gray()) for index in aligned.images]
    return decoded, replace(aligned, images=np.arange(len(aligned)))


def chosen_faces(lab: Lab, kind: str, split: Split) -> tuple[list[Example], Samples]:
    """As `faces`, but `kind` may also be one of `MISALIGNED`."""
    if kind not in MISALIGNED:
        return faces(lab, kind, split)
    examples, aligned = faces(lab, STUDIO, split)
    pixel = sizes(aligned.boxes)[:, 1:] / WINDOW.box_height
    shifts = np.random.default_rng(split).normal(0, MISALIGNED[kind], (len(aligned), 2)) * pixel
    return examples, replace(aligned, boxes=aligned.boxes + np.tile(shifts, 2))


def _asymmetry(patches: Bytes) -> Array:
    """How much each patch differs from its mirror image. On a frontal face, that is mostly light from one side."""
    pictures = FEATURES.transform(patches).reshape(patches.shape)
    return ((pictures - pictures[:, :, ::-1]) ** 2).mean((1, 2))


@functools.lru_cache(maxsize=1)
def _portraits(data: Path) -> list[Example]:
    """One portrait with landmarks from each photo."""
    portraits = [p for p in read_portraits(data) if p.keypoints.size and not np.isnan(p.keypoints).any()]
    by_photo = {p.attributes.get("photo", number): p for number, p in enumerate(portraits)}
    return [replace(portrait, attributes={"photo": photo}) for photo, portrait in by_photo.items()]


@functools.lru_cache(maxsize=1)
def _mean_shape(data: Path) -> Array:
    return mean_shape(objects_of(_portraits(data)))


def _read_orl(data: Path) -> list[Example]:
    """ORL comes without landmarks, so the `face` model places them."""
    examples, margin = [], 20
    for person, folder in enumerate(sorted((data / "orl").glob("s*/"))):
        for file in sorted(folder.glob("*.pgm")):
            image = np.pad(read_gray(file), margin, mode="edge")
            found = load("face").detect(image, min_size=60)
            if len(found) and found.landmarks is not None:
                example = Example.of(image, found.xyxy[0])
                keypoints = found.landmarks[:1].astype(float)
                examples.append(replace(example, keypoints=keypoints, exhaustive=False, attributes={"photo": person}))
    if not examples:
        raise DataError(f"{data / 'orl'} must hold the folders s1 to s40, with faces as PGM files")
    return examples


@functools.lru_cache(maxsize=2)
def scenery(data: Path, split: Split) -> list[Example]:
    """Decoded in advance, because every round of every condition reads it."""
    examples = read_set(data, "train/scenery")
    return [replace(example, image=example.gray()) for number, example in enumerate(examples) if number % 4 in split]


@cached
def non_faces(lab: Lab, split: Split, hardest: float = 1) -> Bytes:
    """Up to 20,000 random windows of scenery, from the fraction `hardest` that correlates best with the mean face."""
    rng, count = np.random.default_rng(0), lab.size(20_000, 5000)
    if hardest == 1:
        return random_background(scenery(lab.data, split), WINDOW, count, rng)
    pool = random_background(scenery(lab.data, split), WINDOW, 20 * count, rng, window_fraction=0.012)
    mean_face = FEATURES.transform(cut_windows(*faces(lab, STUDIO, TRAINING), WINDOW, Jitter(), rng)).mean(0)
    template = (mean_face - mean_face[FEATURES.mask.ravel()].mean()).astype(np.float32)
    likeness = np.concatenate([FEATURES.transform(piece) @ template for piece in np.array_split(pool, 100)])
    return rng.permutation(pool[likeness >= np.quantile(likeness, 1 - hardest)])[:count]
