"""What the review page is told about one file. `page.js` reads these entries.

A *face* is what one click covers or leaves visible: a box in a photo, or a whole track in a video or an animation.
A *still* is a picture that the page shows: each page of a photo, or one of a few frames of a video.
"""

import base64
import io
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from facesieve.collection.results import Result
from facesieve.collection.videos import VideoTask
from facesieve.editing.blur_policy import SURE, doubt
from facesieve.editing.regions import copy_region, pixel_regions
from facesieve.geometry import intersections, sizes
from facesieve.images.colour import to_srgb
from facesieve.images.decoding import ImageFile
from facesieve.text import printable

_PHOTO_SIDE, _FRAME_SIDE, _THUMBNAIL_SIDE = 1280, 800, 96  # The longest side of each kind of picture, in pixels.
_MOST_STILLS, _LEAST_FRAMES_A_STILL = 24, 15
_THUMBNAILS_A_TRACK = 4
_THUMBNAIL_MARGIN = 0.2
_SURE_TRACK = 0.9  # A track has the highest confidence of all its frames, so it is weak up to a higher one.
_ON_A_FACE = 0.3  # A box is on another if their overlap is this fraction of the smaller one.


@dataclass
class _Face:
    label: str
    track: int | None
    is_visible: bool
    confidence: float = 0.0
    boxes: dict[int, list[float]] = field(default_factory=dict)  # By frame.


def entry_for(file: Path | VideoTask, results: Sequence[Result], max_pixels: int) -> dict[str, Any]:
    faces, first = _faces_of(results), results[0]
    is_moving = isinstance(file, VideoTask) or any(_has_tracks(result) for result in results)
    spans = _spans(len(results)) if is_moving else [range(number, number + 1) for number in range(len(results))]
    span_of = {span[len(span) // 2]: span for span in spans}
    shown_in: dict[int, list[int]] = {}  # For each frame, the faces that need a thumbnail from it.
    for number, face in enumerate(faces if is_moving else ()):
        frames = list(face.boxes)
        for place in set(np.linspace(0, len(frames) - 1, 2 * _THUMBNAILS_A_TRACK + 1)[1::2].astype(int).tolist()):
            shown_in.setdefault(frames[place], []).append(number)

    stills, thumbnails = [], [list[str]() for _ in faces]
    wanted = span_of.keys() | shown_in.keys()
    if isinstance(file, VideoTask):
        path, pictures = file.file, _frames_of(file, wanted)
    else:
        path, pictures = file, _pages_of(file, wanted, max_pixels, may_shrink=not is_moving)
    for frame, picture in pictures:
        for number in shown_in.get(frame, ()):
            (region,) = pixel_regions(np.array([faces[number].boxes[frame]]), picture.size, _THUMBNAIL_MARGIN)
            thumbnails[number].append(_data_url(copy_region(picture, region), _THUMBNAIL_SIDE))
        if span := span_of.get(frame):
            image = _data_url(picture, _FRAME_SIDE if is_moving else _PHOTO_SIDE)
            stills.append({"frame": frame, "first": span[0], "last": span[-1], "image": image})

    return {
        "name": printable(str(first.path)),
        "path": os.path.realpath(path),
        "doubt": doubt(np.array([face.confidence for face in faces])),
        "isMoving": is_moving,
        "frames": [[result.width, result.height, result.time] for result in results],
        "stills": stills,
        "faces": [
            {
                "confidence": face.confidence,
                "label": face.label,
                "track": face.track,
                "visible": face.is_visible,
                "boxes": face.boxes,
                "thumbnails": small,
                "weakOnIt": weak,
            }
            for face, small, weak in zip(faces, thumbnails, _weak_on_each(faces), strict=True)
        ],
    }


def _has_tracks(result: Result) -> bool:
    return any(found is not None and found.track_ids is not None for found in (result.detections, result.visible))


def _faces_of(results: Sequence[Result]) -> list[_Face]:
    """Best first."""
    faces: dict[object, _Face] = {}
    for result in results:
        for is_visible, found in ((False, result.detections), (True, result.visible)):
            for record in found.to_records() if found else ():
                track, label = record.get("track") or None, record.get("label", "")
                key = (track, is_visible) if track else len(faces)
                if key in faces and result.frame in faces[key].boxes:  # A hand-edited file may repeat a track's number.
                    key = len(faces)
                face = faces.setdefault(key, _Face(label, track, is_visible))
                face.confidence = max(face.confidence, record["confidence"])
                face.boxes[result.frame] = record["box"]
    return sorted(faces.values(), key=lambda face: -face.confidence)


def _weak_on_each(faces: list[_Face]) -> list[list[int]]:
    """For each face, the later ones that are weak, and that are on it in most of their frames."""
    in_frame: dict[int, list[int]] = {}
    for number, face in enumerate(faces):
        for frame in face.boxes:
            in_frame.setdefault(frame, []).append(number)
    frames_on: Counter[tuple[int, int]] = Counter()
    for frame, numbers in in_frame.items():
        boxes = np.array([faces[number].boxes[frame] for number in numbers])
        areas = sizes(boxes).prod(1)
        is_on = np.triu(intersections(boxes, boxes) > _ON_A_FACE * np.minimum.outer(areas, areas), 1)
        frames_on.update((numbers[first], numbers[second]) for first, second in np.argwhere(is_on).tolist())
    weak_on: list[list[int]] = [[] for _ in faces]
    for (stronger, weaker), count in frames_on.items():
        if (
            faces[weaker].confidence < (_SURE_TRACK if faces[weaker].track else SURE)
            and count > len(faces[weaker].boxes) / 2
        ):
            weak_on[stronger].append(weaker)
    return weak_on


def _spans(frame_count: int) -> list[range]:
    """Divide the frames among the stills."""
    count = min(max(frame_count // _LEAST_FRAMES_A_STILL, 1), _MOST_STILLS)
    return [range(frame_count * still // count, frame_count * (still + 1) // count) for still in range(count)]


def _frames_of(video: VideoTask, wanted: Collection[int]) -> Iterator[tuple[int, Image.Image]]:
    with video.open() as opened:
        for frame in video.watch(opened.frames(), "previewing", opened.expected_frames):
            if frame.index in wanted:
                yield frame.index, Image.fromarray(frame.rgb())


def _pages_of(
    file: Path, wanted: Collection[int], max_pixels: int, *, may_shrink: bool
) -> Iterator[tuple[int, Image.Image]]:
    with ImageFile(file, max_pixels) as opened:
        for number in sorted(wanted):
            reduction = max(max(opened.seek(number).size) // _PHOTO_SIDE, 1) if may_shrink else 1
            picture, _ = opened.page(number, reduction=reduction)
            with opened.guard():
                yield number, to_srgb(picture)


def _data_url(picture: Image.Image, longest_side: int) -> str:
    scale = min(longest_side / max(picture.size), 1)
    small = picture.resize(
        [max(round(side * scale), 1) for side in picture.size], Image.Resampling.BILINEAR, reducing_gap=2
    )
    small.info = {}
    small.save(encoded := io.BytesIO(), "JPEG", quality=60)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
