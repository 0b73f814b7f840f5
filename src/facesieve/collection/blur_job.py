"""The work of `blur` on each file of a batch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from facesieve.collection.jobs import EditablePages, PictureJob, as_results
from facesieve.collection.results import Result
from facesieve.collection.reviewed import check_reviewed
from facesieve.editing.blur_policy import find_faces_to_cover
from facesieve.editing.covering import cover
from facesieve.editing.regions import check_margin
from facesieve.images.encoding import EncodedFile, encode
from facesieve.options import SearchOptions


@dataclass(frozen=True, kw_only=True)
class BlurJob(PictureJob):
    margin: float
    reviewed: Mapping[str, list[Result]] | None = None  # Boxes to cover instead of detecting, by the image's real path.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_margin(self.margin)

    def find(self, image: Any, options: SearchOptions) -> list[Result]:
        if self.reviewed is None:
            return as_results(find_faces_to_cover(image, self.detector, options))
        results = self.reviewed.get(os.path.realpath(image), [])
        with self._open(image) as file:
            page_sizes = [file.page(number, gray=True, reduction=8)[1] for number in range(len(file.frames))]
        check_reviewed(results, page_sizes)
        return results

    def edit(self, pages: EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        return encode((cover(page, found, self.margin) for page, found in pages), file_format)
