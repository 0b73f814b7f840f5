"""The work of `crop` on each file of a batch."""

from dataclasses import dataclass, replace

from facesieve.collection.jobs import EditablePages, PictureJob
from facesieve.editing.cropping import Cropper
from facesieve.images.encoding import EncodedFile, encode


@dataclass(frozen=True, kw_only=True)
class CropJob(PictureJob):
    stem_ending = r"(_frame\d+)?_\d+"

    cropper: Cropper

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cropper.check_landmarks(len(self.detector.landmark_names))

    def edit(self, pages: EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        return [
            replace(encode([face], file_format)[0], stem_ending=f"_frame{frame}" * is_multipage + f"_{number}")
            for frame, (page, found) in enumerate(pages)
            for number, face in enumerate(self.cropper.crop(page, found), 1)
        ]
