"""Reading jsonl results back."""

import json
from pathlib import Path

import numpy as np

from facesieve.collection.results import Result
from facesieve.detections import Detections
from facesieve.errors import DataError, blaming


def parse_record(line: bytes | str, place: str) -> tuple[Result, str | None]:
    """Return the result on one line, and its "settings". Of each detection, only the box is read.

    `place` names the file and the line in error messages.
    """
    with blaming(f"{place}: not a jsonl result"):
        record = json.loads(line)
        if not isinstance(record, dict):
            raise ValueError("expected an object with 'path' and 'detections' on each line")
        path = Path(record["path"])
        if "error" in record and "detections" not in record:
            return Result(path, error=str(record["error"])), None
        rows = [found["box"] for found in record["detections"]]
        if not all(isinstance(row, list) and len(row) == 4 for row in rows):
            raise ValueError("a box must be a list of four numbers")
        boxes = np.array(rows, np.float32).reshape(-1, 4)
        if not np.isfinite(boxes).all() or not (boxes[:, 2:] >= boxes[:, :2]).all():
            raise DataError(f"{place}: a box must be x0, y0, x1, y1, from top left to bottom right")
        width, height, frame = (int(record.get(key, 0)) for key in ("width", "height", "frame"))
        detections = Detections(boxes, np.ones(len(boxes), np.float32))
        result = Result(path, width, height, detections, frame=frame, frames=int(record.get("frames", 1)))
        return result, record.get("settings")
