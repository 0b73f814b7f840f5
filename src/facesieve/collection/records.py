"""Reading results back, from jsonl, COCO or CSV. A detection needs only its box; landmarks are not read."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from facesieve.collection.results import Result
from facesieve.detections import Detections
from facesieve.errors import DataError, blaming

_BOX_COLUMNS = "x0", "y0", "x1", "y1"
_COCO_START = re.compile(r'\{\s*($|"(info|licenses|categories|images|annotations)")')


def read_results(path: Path) -> Iterator[Result]:
    """Yield a result for each page or error. The format is recognised by content."""
    with blaming(path), path.open(encoding="utf-8-sig", newline="") as file:
        first_line = next(filter(str.strip, file), "{}").strip()
        file.seek(0)
        if first_line.startswith("["):
            raise DataError(f"{path}: a list of results has no file names; use --format jsonl, coco or csv")
        if not first_line.startswith("{"):
            yield from _read_csv(file, path)
        elif _COCO_START.match(first_line):
            yield from _read_coco(json.load(file), path)
        else:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            yield from (parse_record(line, f"{path}, line {number}")[0] for number, line in lines)


def parse_record(line: bytes | str, place: str) -> tuple[Result, str | None]:
    """Return the result on one line of jsonl, and its "settings". `place` names the file and the line in errors."""
    with blaming(f"{place}: not a jsonl result"):
        record = json.loads(line)
        if not isinstance(record, dict):
            raise ValueError("expected an object with 'path' and 'detections' on each line")
        return _as_result(record, place), record.get("settings")


def _as_result(record: Mapping[str, Any], place: object) -> Result:
    path = Path(record["path"])
    if "error" in record and "detections" not in record:
        return Result(path, error=str(record["error"]))
    width, height, frame = (int(record.get(key, 0)) for key in ("width", "height", "frame"))
    return Result(
        path,
        width,
        height,
        parse_detections(record["detections"], place),
        frame=frame,
        frames=int(record.get("frames", 1)),
        time=float(record["time"]) if "time" in record else None,
        visible=parse_detections(record["visible"], place) if "visible" in record else None,
    )


def parse_detections(records: Sequence[Mapping[str, Any]], place: object) -> Detections:
    """A box without a confidence is one that a person has added, so it is certain."""
    rows = [found["box"] for found in records]
    if not all(isinstance(row, list) and len(row) == 4 for row in rows):
        raise ValueError("a box must be a list of four numbers")
    boxes = np.array(rows, np.float32).reshape(-1, 4)
    if not np.isfinite(boxes).all() or not (boxes[:, 2:] >= boxes[:, :2]).all():
        raise DataError(f"{place}: a box must be x0, y0, x1, y1, from top left to bottom right")
    confidence = np.nan_to_num(np.array([found.get("confidence") for found in records], np.float32), nan=1)
    labels = np.array([str(found.get("label", "")) for found in records], str)
    tracks = [int(found.get("track") or 0) for found in records]  # Tracks count from 1.
    return Detections(boxes, confidence, labels=labels, track_ids=np.array(tracks) if any(tracks) else None)


def _read_coco(content: Mapping[str, Any], path: Path) -> Iterator[Result]:
    labels = {category["id"]: category.get("name", "") for category in content.get("categories", ())}
    found = defaultdict(list)
    for entry in content["annotations"]:
        left, top, width, height = map(float, entry["bbox"])
        detection = {"box": [left, top, left + width, top + height], "label": labels.get(entry.get("category_id"), "")}
        found[entry["image_id"]].append(detection | {"confidence": entry.get("score"), "track": entry.get("track_id")})
    if unknown := found.keys() - {image["id"] for image in content["images"]}:
        raise DataError(f"{path}: an annotation has the image_id {unknown.pop()!r}, which no image has")
    for image in content["images"]:
        yield _as_result(image | {"path": image["file_name"], "detections": found[image["id"]]}, path)


def _read_csv(file: IO[str], path: Path) -> Iterator[Result]:
    """A result for each row. Above the header there may be other rows, and spreadsheets may use other delimiters."""
    for header_line, line in enumerate(file, 1):  # noqa: B007 - used after the loop
        delimiter = max(",;\t", key=line.count)
        columns = [
            name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        ]
        if {"path", *_BOX_COLUMNS} <= set(columns):
            break
    else:
        raise DataError(f"{path}: not jsonl, COCO, or CSV with the columns path, {', '.join(_BOX_COLUMNS)}")
    rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    for cells in rows:
        place = f"{path}, line {header_line + rows.line_num}"
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise DataError(f"{place}: it has more cells than the header")
        if row := {name: cell for name, cell in zip(columns, cells, strict=False) if cell.strip()}:
            with blaming(place):
                yield _as_result(_csv_record(row, delimiter), place)


def _csv_record(row: Mapping[str, str], delimiter: str) -> dict[str, Any]:
    def numbers(names: Iterable[str]) -> dict[str, float]:
        # Where spreadsheets do not separate cells with commas, they may write 1,5 for 1.5.
        return {n: float(row[n] if delimiter == "," else row[n].replace(",", ".")) for n in names if n in row}

    box = numbers(_BOX_COLUMNS)
    if "error" in row and not box:
        return {"path": row["path"], "error": row["error"]}
    found = {"box": list(box.values()), "label": row.get("label", "")} | numbers(["confidence", "track"])
    return {"path": row["path"], "detections": [found] if box else []} | numbers(["frame", "width", "height", "time"])
