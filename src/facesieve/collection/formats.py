"""The text formats of results. Every writer streams, so its memory does not grow with the number of images."""

import csv
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from facesieve.collection.results import Result
from facesieve.detector import Detector
from facesieve.files import FileKind, naming_os_errors
from facesieve.text import printable

Format = Literal["table", "jsonl", "csv", "coco", "coco-results", "fddb"]


class TextStream(Protocol):
    def write(self, text: str, /) -> object: ...


class Writer:
    """Writes results in one format. Call `write` for each result, and then `finish`."""

    start: bytes
    """A regular expression that recognises the start of its files. It must not match annotations that a user made."""

    def __init__(self, stream: TextStream, detector: Detector) -> None:
        self.stream, self.detector = stream, detector
        self.begin()

    def begin(self) -> None:
        pass

    def write(self, result: Result) -> None:
        if result.detections is not None:
            self.write_page(result, result.detections.to_records())

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        pass


class TableWriter(Writer):
    start = rb"confidence +x0 +y0 +x1 +y1 +path\r?\n"

    _ROW = "{:>10} {:>6} {:>6} {:>6} {:>6}  {}\n"

    def begin(self) -> None:
        self.stream.write(self._ROW.format("confidence", "x0", "y0", "x1", "y1", "path"))

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        name = printable(str(result.path)) + f" (frame {result.frame})" * (result.frames > 1)
        rows = [(f"{record['confidence']:.3f}", *map(round, record["box"])) for record in records]
        for row in rows or [("none", *"----")]:
            self.stream.write(self._ROW.format(*row, name))


class JsonlWriter(Writer):
    """One JSON record for each page. Each includes `settings`, so that a resumed run can check that they match."""

    start = rb'\{"path": ".*, "(error": "|height": \d+, "detections": \[)'

    def __init__(self, stream: TextStream, detector: Detector, settings: str | None = None) -> None:
        super().__init__(stream, detector)
        self._settings = settings

    def write(self, result: Result) -> None:
        record: dict[str, object] = {"path": str(result.path)}
        if result.detections is None:
            record["error"] = result.error
        else:
            record |= {"frame": result.frame, "frames": result.frames} if result.frames > 1 else {}
            record |= {"width": result.width, "height": result.height, "detections": result.detections.to_records()}
            record |= {"settings": self._settings} if self._settings else {}
        self.stream.write(json.dumps(record) + "\n")


class CsvWriter(Writer):
    start = rb'"path","frame","width","height","x0","y0","x1","y1","confidence",.*"error"\r?\n'

    def begin(self) -> None:
        points = [f"{_formula_safe(name)}_{axis}" for name in self.detector.landmark_names for axis in "xy"]
        columns = "path", "frame", "width", "height", "x0", "y0", "x1", "y1", "confidence", *points, "error"
        self._rows = csv.writer(self.stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        self._rows.writerow(columns)
        self._column_count = len(columns)

    def write(self, result: Result) -> None:
        page = [] if result.error else [result.frame, result.width, result.height]
        records = result.detections.to_records() if result.detections else []
        found = [[*r["box"], r["confidence"], *(v for point in r["landmarks"] or () for v in point)] for r in records]
        for cells in found or [[]]:
            row = [_formula_safe(str(result.path)), *page, *cells, *[""] * self._column_count][: self._column_count - 1]
            self._rows.writerow([*row, _formula_safe(result.error or "")])


def _formula_safe(name: str) -> str:
    """Put `./` before a name that a spreadsheet would run as a formula. It is still the same path."""
    return "./" * (name[:1].isspace() or name.startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20"))) + name


class CocoWriter(Writer):
    """A whole COCO file, whose annotations have scores."""

    start = rb'\{"info": \{\}, "categories": \[\{"id": 1, .*"keypoints": .*\], "images": \[(\r?\n|\])'

    def begin(self) -> None:
        category = {"id": 1, "name": self.detector.label, "keypoints": self.detector.landmark_names}
        self.stream.write(f'{{"info": {{}}, "categories": [{json.dumps(category)}], "images": [')
        self._annotations = tempfile.SpooledTemporaryFile(1 << 20, "w+")  # noqa: SIM115 - closed by `finish`
        self._image_count = self._box_count = 0

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        self._image_count += 1
        image = {
            "id": self._image_count,
            "file_name": _posix_path(result),
            "width": result.width,
            "height": result.height,
        }
        image |= {"frame": result.frame} if result.frames > 1 else {}
        self.stream.write("," * (self._image_count > 1) + "\n" + json.dumps(image))
        for record in records:
            self._box_count += 1
            entry = {"id": self._box_count, "image_id": self._image_count, "category_id": 1, "iscrowd": 0} | _coco_box(
                record
            )
            with naming_os_errors(tempfile.gettempdir()):
                self._annotations.write("," * (self._box_count > 1) + "\n" + json.dumps(entry))

    def finish(self) -> None:
        with self._annotations:
            self.stream.write('], "annotations": [')
            self._annotations.seek(0)
            shutil.copyfileobj(self._annotations, self.stream)
            self.stream.write("]}\n")


@dataclass(frozen=True)
class CocoIds:
    """A data set's id for each image, keyed by the image's real path, and its id for one class."""

    images: Mapping[str, int | str]
    category: int | str

    def of_image(self, path: Path | None) -> int | str | None:
        return self.images.get(os.path.realpath(str(path)))


class CocoResultsWriter(Writer):
    """The list that pycocotools' `loadRes` takes. It must use the data set's own ids."""

    start = rb'\[(\r?\n\{"image_id": .*, "category_id": .*, "bbox": .*, "area": .*, "score": |\]\r?\n\Z)'

    def __init__(self, stream: TextStream, detector: Detector, ids: CocoIds) -> None:
        super().__init__(stream, detector)
        self._ids = ids

    def begin(self) -> None:
        self.stream.write("[")
        self._separator = "\n"

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        if result.frame > 0:  # Annotations describe only a file's first page.
            return
        ids = {"image_id": self._ids.of_image(result.path), "category_id": self._ids.category}
        for record in records:
            self.stream.write(self._separator + json.dumps(ids | _coco_box(record)))
            self._separator = ",\n"

    def finish(self) -> None:
        self.stream.write("]\n")


def _coco_box(record: dict[str, Any]) -> dict[str, Any]:
    box = _xywh(record)
    entry = {"bbox": box, "area": round(box[2] * box[3], 2), "score": record["confidence"]}
    if points := record["landmarks"]:
        entry |= {"keypoints": [v for point in points for v in (*point, 2)], "num_keypoints": len(points)}
    return entry


class FddbWriter(Writer):
    # Any number of images without detections, then a row of five numbers. FDDB's own annotations have six.
    start = rb"(.+\r?\n0\r?\n)*(.+\r?\n[1-9]\d*\r?\n(\d+\.\d+ ){4}[\d.e-]+\r?\n|\Z)|(.+\r?\n0\r?\n){100}"

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        name = _posix_path(result).removesuffix(result.path.suffix if result.path else "")
        self.stream.write(f"{printable(name)}{f'_frame{result.frame}' * (result.frames > 1)}\n{len(records)}\n")
        for record in records:
            self.stream.write(" ".join(map(str, [*_xywh(record), record["confidence"]])) + "\n")


def _posix_path(result: Result) -> str:
    """The path with forward slashes, as data sets write it, on Windows too."""
    return result.path.as_posix() if result.path else ""


def _xywh(record: dict[str, Any]) -> list[float]:
    left, top, right, bottom = record["box"]
    return [left, top, round(right - left, 2), round(bottom - top, 2)]


WRITERS: dict[str, type[Writer]] = {
    "table": TableWriter,
    "jsonl": JsonlWriter,
    "csv": CsvWriter,
    "coco": CocoWriter,
    "coco-results": CocoResultsWriter,
    "fddb": FddbWriter,
}

RESULTS = FileKind("results file", b"|".join(writer.start for writer in WRITERS.values()))

FORMAT_OF_SUFFIX: dict[str, Format] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "coco"}
