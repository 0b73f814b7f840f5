"""The work of `crop` on each file of a batch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from facesieve.collection.jobs import PictureJob
from facesieve.collection.results import Result
from facesieve.detections import Detections
from facesieve.editing.cropping import Cropper
from facesieve.editing.frames import Frame, Size
from facesieve.images.decoding import ImageFile
from facesieve.images.encoding import EncodedFile, editable, encode
from facesieve.options import SearchOptions

_DETAILED_HEIGHT = 48  # Pixels. A face that is decoded taller than this gets no better box or landmarks.
_LONGEST_LABEL = 40  # Characters, in a file's name.


@dataclass(frozen=True)
class Crop:
    file: EncodedFile
    face: Detections  # Of length one.
    frame: Frame


@dataclass(frozen=True)
class CroppedPage(Result):
    """A page's result, with the crops that were cut while its pixels were at hand."""

    crops: tuple[Crop, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CropJob(PictureJob):
    cropper: Cropper

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cropper.check_detector(self.detector)

    @property
    def crop_ending(self) -> str:
        """A regular expression for what a crop's name adds to the stem of its source's."""
        labels = "|".join(re.escape(self._label_ending(label)) for label in self.detector.labels)
        return rf"(_frame\d+)?_\d+({labels})(-\d+)?"

    def find(self, image: Any, options: SearchOptions) -> list[Result]:
        with self._open(image) as file:
            return [self._crop_page(image, file, number, options) for number in range(len(file.frames))]

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        return [crop.file for _, crop in crops_of(results)]

    def _crop_page(self, image: Any, file: ImageFile, number: int, options: SearchOptions) -> CroppedPage:
        """Decode the page once, for both the search and the crops, and no larger than they are likely to need."""
        min_size = options.get("min_size") or 0
        picture, size = _decode(file, number, min_size / _DETAILED_HEIGHT if self.cropper.output_size else 1)
        with file.guard():
            searched = editable(file.page(number)[0]) if file.has_16_bit_colour else picture  # See `read_editable`.
        found = self._detect(searched, size, options)
        faces = self.cropper.select(found)
        frames = [self.cropper.frame(face, size) for face in faces]

        # A face was too small to fill its crop at the reduced size.
        scale = max((frame.scale for frame in frames), default=0)
        if picture.size != size and scale * _reduction(picture, size) > 1:
            with self._open(image) as again:
                picture, _ = _decode(again, number, 1 / scale)

        crops = []
        page_ending = f"_frame{number}" if len(file.frames) > 1 else ""
        with file.guard():
            for rank, (face, frame) in enumerate(zip(faces, frames, strict=True), 1):
                piece = self.cropper.cut_out(picture, frame.reduced(_reduction(picture, size)))
                ending = f"{page_ending}_{rank}{self._label_ending(face.to_records()[0]['label'])}"
                crops.append(Crop(replace(encode([piece], file.opened.format)[0], stem_ending=ending), face, frame))
        return CroppedPage(None, *size, detections=found, frame=number, frames=len(file.frames), crops=tuple(crops))

    def _detect(self, picture: Image.Image, size: Size, options: SearchOptions) -> Detections:
        """Search a picture that may be reduced. The options and the result are in pixels of the full `size`."""
        reduction, options = _reduction(picture, size), options.copy()
        if min_size := options.get("min_size"):
            options["min_size"] = min_size / reduction
        if max_size := options.get("max_size"):
            options["max_size"] = max_size / reduction
        found = self.detector.detect(picture, **options)
        landmarks = None if found.landmarks is None else found.landmarks * reduction
        return replace(
            found, xyxy=np.minimum(found.xyxy * reduction, np.array(size * 2, np.float32)), landmarks=landmarks
        )

    def _label_ending(self, label: str) -> str:
        """What a crop's name says of its class. A label is a user's text, so only its letters and digits are used."""
        if len(self.detector.labels) == 1:
            return ""
        return "_" + ("-".join(re.findall(r"\w+", label))[:_LONGEST_LABEL] or "object")


def crops_of(results: Sequence[Result]) -> list[tuple[Result, Crop]]:
    """Each crop of a file with its page, in the order in which they are written."""
    return [(page, crop) for page in results if isinstance(page, CroppedPage) for crop in page.crops]


def _decode(file: ImageFile, number: int, reduction: float) -> tuple[Image.Image, Size]:
    """An `editable` page, and its full size. A JPEG is decoded up to `reduction` times smaller."""
    if reduction < 2 or file.opened.format not in ("JPEG", "MPO"):
        picture = file.editable_page(number)
        return picture, picture.size
    _, size = file.page(number, reduction=int(reduction))
    return file.editable_page(number), size  # The file keeps what it has decoded.


def _reduction(picture: Image.Image, full_size: Size) -> int:
    """How many times smaller the picture was decoded: 1, 2, 4 or 8. The decoder rounds its size up."""
    return 2 ** round(np.log2(max(full_size) / max(picture.size)))
