"""Cutting out a picture of each face."""

import contextlib
import numbers
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
from PIL import Image, ImageColor

from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.aligning import ARCFACE_LANDMARKS, ARCFACE_SIZE, arcface_frame
from facesieve.editing.frames import Colour, Frame, Size, cut_out
from facesieve.editing.framing import CENTRED_MARGIN, PORTRAIT_MARGIN, Subject, choose_frame, roll_of
from facesieve.editing.given_boxes import Boxes, as_detections
from facesieve.editing.regions import check_margin, pixel_regions
from facesieve.errors import OptionError
from facesieve.geometry import sizes
from facesieve.images import ImageLike, read_editable
from facesieve.loading import load
from facesieve.options import DEFAULTS, SearchOptions

Framing = Literal["portrait", "centred"]
Alignment = Literal["arcface"]

_LONGEST_SIDE = 8192
_CONFIDENCE_POWER = 3  # In choosing the largest face, a confidence of 0.8 counts as half the height.


def crop(
    image: ImageLike,
    detections: Boxes | None = None,
    *,
    largest: bool = False,
    margin: float | None = None,
    size: int | Size | None = None,
    level: bool = False,
    framing: Framing | None = None,
    pad: bool = False,
    pad_colour: str | Colour | None = None,
    detector: Detector | None = None,
    **options: Unpack[SearchOptions],
) -> list[Image.Image]:
    """Return a picture of each face in the image's first page, best first.

    Each keeps the colour profile. Its `info["transform"]` is the 2x3 matrix from the image to the crop.

    Args:
        detections: The faces, as `Detections` or as rows of left, top, right and bottom in pixels.
            By default they are detected.
        largest: Crop only the largest face. A doubtful detection counts as smaller than it is.
        margin: The fraction of a box's size to add on each side; by default 0.75 for a portrait, or else 0.25.
        size: The width and height of each crop in pixels, or one number for a square.
        level: Rotate each crop so that the eyes, which are the first two landmarks, are level.
        framing: "portrait" keeps the hair in and puts the eyes on the upper third. It is the default for faces, if
            there is a `size`. "centred" puts the box in the middle.
        pad: Let the frame run past the image's edge. By default it slides and shrinks to stay inside.
        pad_colour: The colour past the edge: a name, "#rrggbb", or red, green and blue from 0 to 255. By default it
            is black, or transparent if the image has transparency.
        detector: The model to detect with; by default `face`.
        options: See `facesieve.SearchOptions`.
    """
    cropper = Cropper(
        largest=largest, margin=margin, size=size, level=level, framing=framing, pad=pad, pad_colour=pad_colour
    )
    return _crop_first_page(image, detections, cropper, detector, options)


def align(
    image: ImageLike,
    detections: Detections | None = None,
    *,
    largest: bool = False,
    size: int | Size = ARCFACE_SIZE,
    pad_colour: str | Colour | None = None,
    detector: Detector | None = None,
    **options: Unpack[SearchOptions],
) -> list[Image.Image]:
    """Return a picture of each face for a recogniser: rotated, scaled and shifted onto ArcFace's five points.

    The faces need five landmarks: the eyes, the nose and the corners of the mouth. The arguments and the pictures are
    otherwise those of `crop`.
    """
    cropper = Cropper(align="arcface", largest=largest, size=size, pad_colour=pad_colour)
    return _crop_first_page(image, detections, cropper, detector, options)


@dataclass(frozen=True, kw_only=True)
class Cropper:
    """Crops faces in one way. The fields are the arguments of `crop`, and are checked on construction."""

    largest: bool = False
    margin: float | None = None
    size: int | Size | None = None
    level: bool = False
    framing: Framing | None = None
    pad: bool = False
    pad_colour: str | Colour | None = None
    align: Alignment | None = None

    def __post_init__(self) -> None:
        _as_size(self.size)
        _as_colour(self.pad_colour)
        if self.margin is not None:
            check_margin(self.margin)
        if self.framing not in (None, *typing.get_args(Framing)):
            raise OptionError(f"framing must be 'portrait' or 'centred', not {self.framing!r}")
        if self.align and (self.margin is not None or self.framing):
            raise OptionError("aligning sets the frame, so it takes no margin and no framing")

    @property
    def output_size(self) -> Size | None:
        """None if each crop keeps the photo's scale."""
        return _as_size(ARCFACE_SIZE if self.align and self.size is None else self.size)

    def check_detector(self, detector: Detector) -> None:
        """Raise `OptionError` if the model lacks the landmarks that these crops need."""
        names = detector.landmark_names
        self._check_landmarks(len(names))
        if self.align and names != ARCFACE_LANDMARKS:
            raise OptionError(f"aligning needs the landmarks {', '.join(ARCFACE_LANDMARKS)}, not {', '.join(names)}")

    def _check_landmarks(self, count: int) -> None:
        if self.align and count != len(ARCFACE_LANDMARKS):
            raise OptionError(f"aligning needs five landmarks (the eyes, the nose, the mouth's corners), not {count}")
        if self.level and count < 2:
            raise OptionError("levelling needs a model with landmarks")

    def select(self, faces: Detections) -> Detections:
        """The faces to crop."""
        if not (self.largest and faces):
            return faces
        return faces[int((np.sqrt(sizes(faces.xyxy).prod(1)) * faces.confidence**_CONFIDENCE_POWER).argmax())]

    def frame(self, face: Detections, photo_size: Size) -> Frame:
        """The frame of a single detection."""
        landmarks = np.empty((0, 2)) if face.landmarks is None else face.landmarks[0].astype(float)
        self._check_landmarks(len(landmarks))
        output_size = self.output_size
        if self.align and output_size:
            return arcface_frame(landmarks, output_size)

        is_face = face.labels is None or face.labels[0].casefold() == "face"
        is_portrait = self.framing == "portrait" if self.framing else is_face and output_size is not None
        margin = (PORTRAIT_MARGIN if is_portrait else CENTRED_MARGIN) if self.margin is None else self.margin
        box = face.xyxy.astype(float).reshape(2, 2).clip(0, photo_size)
        if not (box[1] > box[0]).all():
            raise OptionError(f"the box {face.xyxy[0].tolist()} has no area in the {photo_size} image")
        if not (output_size or self.level or self.pad or is_portrait):  # Then the crop is a copy of whole pixels.
            left, top, right, bottom = pixel_regions(face.xyxy, photo_size, margin)[0]
            size = right - left, bottom - top
            return Frame(np.array([left + right, top + bottom]) / 2, np.array(size), 0, size)
        points = landmarks if len(landmarks) >= 2 and np.isfinite(landmarks).all() else None
        angle = roll_of(points, is_face=is_face) if self.level and points is not None else 0
        return choose_frame(Subject(box, points, angle, is_portrait), photo_size, output_size, margin, pad=self.pad)

    def cut_out(self, picture: Image.Image, frame: Frame) -> Image.Image:
        # Recognisers are trained on bilinear crops. Bicubic ones are sharper.
        interpolation = Image.Resampling.BILINEAR if self.align else Image.Resampling.BICUBIC
        return cut_out(picture, frame, _as_colour(self.pad_colour), interpolation)


def _crop_first_page(
    image: ImageLike, detections: Boxes | None, cropper: Cropper, detector: Detector | None, options: SearchOptions
) -> list[Image.Image]:
    options = DEFAULTS | options
    picture, search_picture = read_editable(image, options["channels"], options["max_pixels"])
    if detections is None:
        detector = detector or load()
        cropper.check_detector(detector)
        detections = detector.detect(search_picture, **options)
    crops = []
    for face in cropper.select(as_detections(detections, picture.size)):
        frame = cropper.frame(face, picture.size)
        crops.append(cropper.cut_out(picture, frame))
        crops[-1].info["transform"] = frame.transform.tolist()
    return crops


def _as_size(size: int | Size | None) -> Size | None:
    if size is None:
        return None
    sides = tuple(size) if isinstance(size, Sequence | np.ndarray) else (size, size)
    if len(sides) != 2 or not all(isinstance(side, numbers.Integral) and 1 <= side <= _LONGEST_SIDE for side in sides):
        raise OptionError(f"size must be from 1 to {_LONGEST_SIDE} pixels, or such a width and height, not {size!r}")
    return int(sides[0]), int(sides[1])


def _as_colour(colour: str | Colour | None) -> Colour | None:
    if colour is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        values = ImageColor.getrgb(colour) if isinstance(colour, str) else colour
        if len(values) == 3 and all(value in range(256) for value in values):
            return int(values[0]), int(values[1]), int(values[2])
    raise OptionError(f"the pad colour must be an opaque colour, such as white or '#dde5ee', not {colour!r}")
