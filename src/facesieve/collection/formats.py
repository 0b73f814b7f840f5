"""Results as text. Each writer streams: it holds nothing of the files that are done."""

import csv
import json
import shutil
import tempfile
from typing import IO, Any

from facesieve.collection.results import Result
from facesieve.detector import Detector
from facesieve.text import printable


class Writer:
    def __init__(self, stream: IO[str], detector: Detector) -> None:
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
    _ROW = "{:>10} {:>6} {:>6} {:>6} {:>6}  {}\n"

    def begin(self) -> None:
        self.stream.write(self._ROW.format("confidence", "x0", "y0", "x1", "y1", "path"))

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        name = printable(str(result.path)) + f" (frame {result.frame})" * (result.frames > 1)
        rows = [(f"{record['confidence']:.3f}", *map(round, record["box"])) for record in records]
        self.stream.writelines(self._ROW.format(*row, name) for row in rows or [("none", *"----")])


class JsonlWriter(Writer):
    def write(self, result: Result) -> None:
        record: dict[str, object] = {"path": str(result.path)}
        if result.detections is None:
            record["error"] = result.error
        else:
            record |= {"frame": result.frame, "frames": result.frames} if result.frames > 1 else {}
            record |= {"width": result.width, "height": result.height, "detections": result.detections.to_records()}
        self.stream.write(json.dumps(record) + "\n")


class CsvWriter(Writer):
    def begin(self) -> None:
        points = [f"{_as_text(name)}_{axis}" for name in self.detector.landmark_names for axis in "xy"]
        columns = "path", "frame", "width", "height", "x0", "y0", "x1", "y1", "confidence", *points, "error"
        self._rows = csv.writer(self.stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        self._rows.writerow(columns)
        self._width = len(columns)

    def write(self, result: Result) -> None:
        page = [] if result.error else [result.frame, result.width, result.height]
        records = result.detections.to_records() if result.detections else []
        found = [[*r["box"], r["confidence"], *(v for point in r["landmarks"] or () for v in point)] for r in records]
        for cells in found or [[]]:
            row = [_as_text(str(result.path)), *page, *cells, *[""] * self._width][: self._width - 1]
            self._rows.writerow([*row, _as_text(result.error or "")])


def _as_text(name: str) -> str:
    """`./` keeps a spreadsheet from running a name as a formula, and leaves it the same path."""
    return "./" * (name[:1].isspace() or name.startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20"))) + name


class CocoWriter(Writer):
    """A whole COCO file, whose annotations have scores."""

    def begin(self) -> None:
        category = {"id": 1, "name": self.detector.label, "keypoints": self.detector.landmark_names}
        self.stream.write(f'{{"info": {{}}, "categories": [{json.dumps(category)}], "images": [')
        self._annotations = tempfile.SpooledTemporaryFile(1 << 20, "w+")  # noqa: SIM115 - closed by `finish`
        self._images = self._boxes = 0

    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        self._images += 1
        image = {"id": self._images, "file_name": str(result.path), "width": result.width, "height": result.height}
        image |= {"frame": result.frame} if result.frames > 1 else {}
        self.stream.write("," * (self._images > 1) + "\n" + json.dumps(image))
        for record in records:
            self._boxes += 1
            box = _xywh(record)
            entry = {"id": self._boxes, "image_id": self._images, "category_id": 1, "iscrowd": 0, "bbox": box}
            entry |= {"area": round(box[2] * box[3], 2), "score": record["confidence"]}
            if points := record["landmarks"]:
                entry |= {"keypoints": [v for point in points for v in (*point, 2)], "num_keypoints": len(points)}
            self._annotations.write("," * (self._boxes > 1) + "\n" + json.dumps(entry))

    def finish(self) -> None:
        with self._annotations:
            self.stream.write('], "annotations": [')
            self._annotations.seek(0)
            shutil.copyfileobj(self._annotations, self.stream)
            self.stream.write("]}\n")


class FddbWriter(Writer):
    def write_page(self, result: Result, records: list[dict[str, Any]]) -> None:
        name = str(result.path).removesuffix(result.path.suffix if result.path else "")
        self.stream.write(f"{printable(name)}{f'_frame{result.frame}' * (result.frames > 1)}\n{len(records)}\n")
        self.stream.writelines(" ".join(map(str, [*_xywh(r), r["confidence"]])) + "\n" for r in records)


def _xywh(record: dict[str, Any]) -> list[float]:
    left, top, right, bottom = record["box"]
    return [left, top, round(right - left, 2), round(bottom - top, 2)]


WRITERS: dict[str, type[Writer]] = {
    "table": TableWriter,
    "jsonl": JsonlWriter,
    "csv": CsvWriter,
    "coco": CocoWriter,
    "fddb": FddbWriter,
}
