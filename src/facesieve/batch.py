"""Detecting in many files, where one bad file does not stop the rest."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from facesieve.detector import Detector
from facesieve.drawing import draw
from facesieve.errors import FacesieveError, OptionError
from facesieve.images import read_gray, write_picture
from facesieve.inputs import OutputNames, Source
from facesieve.results import Result


def detect_files(
    detector: Detector, sources: Sequence[Source], draw_to: Path | None = None, **options: Any
) -> Iterator[Result]:
    """A result for each source, in order. Wrong options raise at once."""
    detector.check_options(**options)
    if draw_to is None:
        return (_detect_file(detector, source.path, None, options) for source in sources)
    names = OutputNames(draw_to, sources)
    return (_detect_file(detector, s.path, names.claim(_drawing_name(s.name)), options) for s in sources)


def _drawing_name(name: Path) -> Path:
    return name if name.suffix.lower() in (".jpg", ".jpeg", ".png") else Path(f"{name}.jpg")


def _detect_file(detector: Detector, path: Path, drawing: Path | None, options: dict[str, Any]) -> Result:
    try:
        gray = read_gray(path)
        detections = detector.detect(gray, **options)
        if drawing:
            write_picture(draw(path, detections), drawing)
    except FacesieveError as error:
        # An option can be wrong for one image alone, and its error does not know the file.
        return Result(path, error=f"{path}: {error}" if isinstance(error, OptionError) else str(error))
    return Result(path, gray.shape[1], gray.shape[0], detections)
