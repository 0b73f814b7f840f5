"""The text formats of results. Every writer streams, so its memory does not grow with the number of images."""

import csv
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from facesieve.collection.results import Result
from facesieve.detector import Detector
from facesieve.files import FileKind, naming_os_errors
from facesieve.text import printable

Format = Literal["table", "jsonl", "csv", "coco", "coco-results", "fddb"]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class TextStream(Protocol):
    def write(self, text: str, /) -> object: ...


class Writer:
    """Writes results in one format. Call `write` for each result, and then `finish`."""

    start: bytes
    """A regular expression that recognises the start of its files. It must not match annotations that a user made."""

    def __init__(self, stream: TextStream, detector: Detector) -> None:
        self.stream, self.detector = stream, detector
        self.has_several_classes = len(detector.labels) > 1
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
    start = rb"confidence +x0 +y0 +x1 +y1 +(label +)?path\r?\n"

    def begin(self) -> None:
        self._label_width = max(len(printable(name)) for name in ("label", *self.detector.labels))
        self._write_row(("confidence", "x0", "y0", "x1", "y1"), "label", "path")

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        for record in records:
            numbers = f"{record['confidence']:.3f}", *map(round, record["box"])
            self._write_row(numbers, record["label"], _place(result, record.get("track")))
        if not records:
            self._write_row(("none", *"----"), "-", _place(result))

    def _write_row(self, numbers: Sequence[object], label: str, place: str) -> None:
        padded_label = f"{printable(label):{self._label_width}}  " if self.has_several_classes else ""
        self.stream.write("{:>10} {:>6} {:>6} {:>6} {:>6}  ".format(*numbers) + f"{padded_label}{printable(place)}\n")


def _place(result: Result, track: int | None = None) -> str:
    """The path, and where in the file the detection is."""
    notes = [f"frame {result.frame}"] if _is_frame(result) else []
    notes += [] if result.time is None else [f"{result.time:.3f} s"]
    notes += [] if track is None else [f"track {track}"]
    return f"{result.path} ({', '.join(notes)})" if notes else str(result.path)


def _is_frame(result: Result) -> bool:
    return result.frames > 1 or result.time is not None


def _time(result: Result) -> dict[str, float]:
    return {} if result.time is None else {"time": round(result.time, 6)}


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
            record |= {"frame": result.frame, "frames": result.frames} if _is_frame(result) else {}
            record |= _time(result)
            record |= {"width": result.width, "height": result.height, "detections": result.detections.to_records()}
            record |= {"settings": self._settings} if self._settings else {}
        self.stream.write(json.dumps(record) + "\n")


class CsvWriter(Writer):
    start = (
        rb'"path","frame","width","height","x0","y0","x1","y1","confidence",.*"error"(,"label","time","track")?\r?\n'
    )

    def begin(self) -> None:
        points = [f"{formula_safe(name)}_{axis}" for name in self.detector.landmark_names for axis in "xy"]
        self._measures = "x0", "y0", "x1", "y1", "confidence", *points
        self._rows = csv.writer(self.stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        self._rows.writerow(("path", "frame", "width", "height", *self._measures, "error", "label", "time", "track"))

    def write(self, result: Result) -> None:
        path, error = formula_safe(str(result.path)), formula_safe(result.error or "")
        page = ["", "", ""] if result.error else [result.frame, result.width, result.height]
        for record in result.detections.to_records() if result.detections else [{}]:
            points = (value for point in record.get("landmarks") or () for value in point)
            measures = [*record["box"], record["confidence"], *points] if record else []
            measures += [""] * (len(self._measures) - len(measures))
            label, time = label_cell(record.get("label", "")), _time(result).get("time", "")
            self._rows.writerow([path, *page, *measures, error, label, time, record.get("track", "")])


def label_cell(label: str) -> str:
    """A class's name, as text that neither a spreadsheet nor a terminal acts on."""
    return formula_safe(_CONTROL.sub(lambda found: printable(found[0]), label), "'")


def formula_safe(name: str, prefix: str = "./") -> str:
    """Put a prefix before a name that a spreadsheet would run as a formula. With `./`, a path is still the same."""
    return prefix * (name[:1].isspace() or name.startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20"))) + name


class CocoWriter(Writer):
    """A whole COCO file, whose annotations have scores."""

    start = rb'\{"info": \{\}, "categories": \[\{"id": 1, .*"keypoints": .*\], "images": \[(\r?\n|\])'

    def begin(self) -> None:
        self._category_ids = {name: number for number, name in enumerate(dict.fromkeys(self.detector.labels), 1)}
        categories = [
            {"id": number, "name": name, "keypoints": self.detector.landmark_names}
            for name, number in self._category_ids.items()
        ]
        self.stream.write(f'{{"info": {{}}, "categories": {json.dumps(categories)}, "images": [')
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
        image |= {"frame": result.frame} | _time(result) if _is_frame(result) else {}
        self.stream.write("," * (self._image_count > 1) + "\n" + json.dumps(image))
        for record in records:
            self._box_count += 1
            entry = {"id": self._box_count, "image_id": self._image_count}
            entry |= {"category_id": self._category_ids[record["label"]], "iscrowd": 0} | _coco_box(record)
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
    """A data set's id for each image, keyed by the image's real path, and its category for a model's labels."""

    images: Mapping[str, int | str]
    categories: Mapping[str, Mapping[str, int | str]]  # The fields of a result, for each label that it has.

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
        image_id = self._ids.of_image(result.path)
        for record in records:
            if category := self._ids.categories.get(record["label"]):
                self.stream.write(self._separator + json.dumps({"image_id": image_id, **category, **_coco_box(record)}))
                self._separator = ",\n"

    def finish(self) -> None:
        self.stream.write("]\n")


def _coco_box(record: dict[str, Any]) -> dict[str, Any]:
    box = _xywh(record)
    entry = {"bbox": box, "area": round(box[2] * box[3], 2), "score": record["confidence"]}
    if points := record["landmarks"]:
        entry |= {"keypoints": [v for point in points for v in (*point, 2)], "num_keypoints": len(points)}
    if "track" in record:
        entry["track_id"] = record["track"]
    return entry


class FddbWriter(Writer):
    """FDDB's scorer knows one class. For a model with several, each row ends with the name, as a JSON string."""

    # Any number of images without detections, then a row of five numbers. FDDB's own annotations have six.
    start = rb'(.+\r?\n0\r?\n)*(.+\r?\n[1-9]\d*\r?\n(\d+\.\d+ ){4}[\d.e-]+( ".*")?\r?\n|\Z)|(.+\r?\n0\r?\n){100}'

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        name = _posix_path(result).removesuffix(result.path.suffix if result.path else "")
        self.stream.write(f"{printable(name)}{f'_frame{result.frame}' * _is_frame(result)}\n{len(records)}\n")
        for record in records:
            label = [json.dumps(record["label"])] if self.has_several_classes else []
            self.stream.write(" ".join(map(str, [*_xywh(record), record["confidence"], *label])) + "\n")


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
