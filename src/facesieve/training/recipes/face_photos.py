"""The photos that `face` learns from: scaled down, labelled and packed into shards.

SCRFD-2.5G, the teacher, adds what the publishers left out: boxes for unboxed photos, and landmarks for all.
"""

import functools
import io
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from facesieve.arrays import Array, Bytes, Mask
from facesieve.datasets.example import Example
from facesieve.datasets.faces import LANDMARKS, read_portraits, read_set, require
from facesieve.detections import Detections
from facesieve.geometry import centres, ious, sizes
from facesieve.images import read_picture
from facesieve.kernels.workers import available_cores
from facesieve.progress import steps
from facesieve.training.networks.shards import Photo, write_shard

# The teacher's scores.
_SURE, _POSSIBLE, _FAINT = 0.55, 0.13, 0.04

_TEACHER_LANDMARK_WEIGHT = 0.3
_USUAL_ASPECT = 0.78  # An upright face's width over its height.
_FAIRFACE_BOX = np.array([[0.125, 0.04, 0.875, 0.96]])  # In sides of the crop.

# For each source: the photos in one shard, and the most that are used.
_SHARDING = {
    "wider": (650, None),
    "portraits": (15_000, None),
    "fairface": (20_000, 20_000),
    "masks": (2_600, None),
    "scenery": (1_000, None),
    "everyday": (1_900, None),
    "news": (4_000, 8_000),
}


def write_shards(data: Path, folder: Path) -> list[Path]:
    """Write the shards that `folder` lacks, and return the paths of all."""
    require(data, "more/wider", "more/fddb", "more/voc-trainval", "more/voc-test", "more/coco-people")
    require(data, "more/mafa", "more/masks", "more/fairface", "train/portraits", "train/scenery", "peers")
    sources, jobs = _list_sources(data), {}
    for source, (per_shard, most) in _SHARDING.items():
        examples = [sources[source][index] for index in np.random.default_rng(0).permutation(len(sources[source]))]
        for number, start in enumerate(range(0, len(examples[:most]), per_shard)):
            jobs[folder / f"{source}-{number}.npz"] = source, examples[:most][start : start + per_shard]
    missing = [path for path in jobs if not path.exists()]
    if missing:
        teacher = _Teacher(data / "peers/scrfd_2.5g.onnx", sources["portraits"])
        with steps("Labelling", len(missing)) as advance, ThreadPoolExecutor(available_cores()) as pool:
            for path in missing:
                source, examples = jobs[path]
                write_shard(list(pool.map(functools.partial(_prepare, teacher.detect, source), examples)), path)
                advance(f"wrote {path.name}")
    return list(jobs)


def read_masked(data: Path, *, held_out: bool) -> list[Example]:
    """Photos of masked faces. A tenth is held out from training, to measure on."""
    files = [*(data / "more/mafa").glob("**/JPEGImages/*"), *(data / "more/masks/images").iterdir()]
    chosen = [file for file in sorted(files) if (zlib.crc32(file.stem.encode()) % 10 == 0) == held_out]
    return [_with_voc_boxes(file) for file in chosen]


def _with_voc_boxes(image: Path) -> Example:
    from facesieve.datasets.xml_formats import parse_voc

    (file,) = image.parents[1].glob(f"[Aa]nnotations/{image.stem}.xml")
    return replace(parse_voc(ElementTree.parse(file).getroot(), file)[0], image=image, exhaustive=False)


def _list_sources(data: Path) -> dict[str, list[Example]]:
    """An example is `exhaustive` if it has a box for every face, so that the teacher adds none."""

    def unboxed(folder: str) -> list[Example]:
        return [replace(Example.of(file), exhaustive=False) for file in sorted((data / folder).glob("**/*.jpg"))]

    def without_boxes(voc: Example) -> Example:
        has_people = any(box.label == "person" for box in voc.box_info)
        return replace(Example.of(voc.image), exhaustive=not has_people)

    voc = [without_boxes(_with_voc_boxes(file)) for file in sorted(data.glob("more/voc-*/**/*.jpg"))]
    return {
        "wider": read_set(data, "more/wider"),
        "portraits": [portrait for portrait in read_portraits(data) if portrait.keypoints.size],
        "fairface": unboxed("more/fairface"),
        "masks": read_masked(data, held_out=False),
        "scenery": read_set(data, "train/scenery"),
        "everyday": voc + unboxed("more/coco-people"),
        "news": unboxed("more/fddb"),
    }


class _Teacher:
    """SCRFD, with its landmarks moved to where the portraits' publishers put theirs."""

    def __init__(self, file: Path, portraits: list[Example]) -> None:
        from facesieve.datasets.scrfd import Scrfd

        self._scrfd = Scrfd(file)
        theirs, published = [], []
        for portrait in portraits[::3]:
            found = self._detect_with_margin(np.asarray(read_picture(portrait.image, "RGB")))[:1]
            if found and found.confidence[0] > _SURE and ious(found.xyxy, portrait.boxes[:1]) > 0.5:
                assert found.landmarks is not None
                theirs.append(found.landmarks[0] @ (1, 1j))
                published.append(portrait.keypoints[0] @ (1, 1j))
        # As complex numbers about their mean, so that the fitted map holds at any place, size and roll.
        middles = np.mean(theirs, axis=1, keepdims=True)
        self._correction = np.linalg.lstsq(np.array(theirs) - middles, np.array(published) - middles, rcond=1e-4)[0]

    def detect(self, rgb: Bytes) -> Detections:
        found = self._detect_with_margin(rgb)
        assert found.landmarks is not None
        points = found.landmarks @ (1, 1j)
        middles = points.mean(1, keepdims=True)
        points = middles + (points - middles) @ self._correction
        return replace(found, landmarks=np.stack([points.real, points.imag], axis=-1))

    def _detect_with_margin(self, rgb: Bytes) -> Detections:
        """SCRFD misses a face that fills its image."""
        margin = 24 if min(rgb.shape[:2]) < 128 else 0
        found = self._scrfd.detect(np.pad(rgb, ((margin,) * 2, (margin,) * 2, (0, 0)), constant_values=128), _FAINT)
        assert found.landmarks is not None
        return Detections(found.xyxy - margin, found.confidence, found.landmarks - margin)


def _prepare(teacher: Callable[[Bytes], Detections], source: str, example: Example) -> Photo:
    picture = read_picture(example.image, "RGB")
    if source == "fairface":
        example = replace(Example.of(example.image, _FAIRFACE_BOX * picture.width), exhaustive=False)
    scale = _stored_scale(source, example, picture)
    picture = picture.resize((round(picture.width * scale), round(picture.height * scale)), Image.Resampling.BICUBIC)
    stored = picture.convert("L") if source in ("portraits", "scenery") else picture
    stored.save(jpeg := io.BytesIO(), "JPEG", quality=88 if source == "portraits" else 75, optimize=True)
    example = replace(example, boxes=example.boxes * scale, keypoints=example.keypoints * scale)
    boxes, ignored, landmarks, weights = _label(example, teacher(np.asarray(picture)), source in ("wider", "portraits"))
    rolls = _rolls(landmarks)
    upright = np.hstack([centres(boxes), _upright_sizes(sizes(boxes), np.nan_to_num(rolls))]).astype(np.float32)
    classes = np.zeros(len(boxes), np.int64)
    return Photo(jpeg.getvalue(), source, upright, ignored, rolls, np.nan_to_num(landmarks), weights, classes)


def _stored_scale(source: str, example: Example, picture: Image.Image) -> float:
    """Photos are stored no larger than their faces need, so that all fit in a GPU's memory."""
    if source == "wider":
        scale = max(50 / np.median(sizes(example.boxes)[:, 1]), 0.45)
        return 1.0 if scale > 0.85 else float(scale)
    longest_side = {"fairface": 72, "news": 330, "masks": 420}.get(source, 500)
    return min(longest_side / max(picture.size), 1.0)


def _label(example: Example, found: Detections, keep_boxes: bool) -> tuple[Array, Mask, Array, Array]:
    """The published boxes and then the teacher's: boxes, ignored, landmarks (or NaN) and the landmarks' weights.

    Unless `keep_boxes`, a published box only confirms the teacher's, since it is drawn by another convention.
    """
    assert found.landmarks is not None
    boxes, confidence = example.boxes.copy(), np.zeros(len(example.boxes))
    landmarks = np.full((len(boxes), len(LANDMARKS), 2), np.nan)
    overlaps = ious(example.boxes, found.xyxy)
    for index, row in enumerate(overlaps):
        matches = np.flatnonzero(row > (0.5 if keep_boxes else 0.3))
        if len(matches):
            confidence[index], landmarks[index] = found.confidence[matches[0]], found.landmarks[matches[0]]
            boxes[index] = boxes[index] if keep_boxes else found.xyxy[matches[0]]

    # What the teacher alone sees is a face if it is sure, and ignored if it may be one.
    is_new = overlaps.max(0, initial=0) < 0.2
    added = found[is_new & (found.confidence > (_SURE if example.exhaustive else _POSSIBLE))]
    assert added.landmarks is not None
    boxes, landmarks = np.concatenate([boxes, added.xyxy]), np.concatenate([landmarks, added.landmarks])
    ignored = np.concatenate([example.ignored, (added.confidence < _SURE) | example.exhaustive])
    confidence = np.concatenate([confidence, added.confidence])

    widths, heights = sizes(boxes).T
    landmarks[(confidence < 0.4) | (heights < 14) | (widths > 1.25 * heights)] = np.nan  # Unsure, tiny or sideways.
    weights = _TEACHER_LANDMARK_WEIGHT * (np.isfinite(landmarks[:, 0, 0]) & (confidence > _SURE) & (heights > 24))
    if example.keypoints.size:
        landmarks[: len(example.keypoints)], weights[: len(example.keypoints)] = example.keypoints, 1
    return boxes, ignored, landmarks.astype(np.float32), weights.astype(np.float32)


def _rolls(landmarks: Array) -> Array:
    """From the lines across the face and the line down it. In profile the first are short, and count for less."""
    left_eye, right_eye, _, left_mouth, right_mouth = (landmarks @ (1, 1j)).T
    across = right_eye - left_eye + right_mouth - left_mouth
    down = left_mouth + right_mouth - left_eye - right_eye
    return np.angle(across - 1j * down).astype(np.float32)


def _upright_sizes(extents: Array, rolls: Array) -> Array:
    """The width and height of the rolled oval that fills each axis-aligned box.

    Near 45 degrees every oval has a square box, so there the usual shape is assumed.
    """
    squares = np.maximum(extents, 1) ** 2
    total, evidence = squares.sum(1), np.cos(2 * rolls)
    seen, usual = (squares[:, 1] - squares[:, 0]) / total, (1 - _USUAL_ASPECT**2) / (1 + _USUAL_ASPECT**2)
    doubt = 0.3 * (1 - evidence**2)
    elongation = ((seen * evidence + usual * doubt) / (evidence**2 + doubt)).clip(-0.9, 0.9)
    return np.sqrt(total[:, None] / 2 * np.column_stack([1 - elongation, 1 + elongation]))
