"""Results files: opening one safely, going on with one, and reading one back."""

import contextlib
import io
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from facesieve.collection.inputs import IMAGE_SUFFIXES, Source
from facesieve.collection.results import Result
from facesieve.detections import Detections
from facesieve.errors import DataError, FacesieveError, OptionError, blaming, cause_of
from facesieve.files import check_output


@contextlib.contextmanager
def open_results(path: Path, inputs: Iterable[Path], keep: int = 0) -> Iterator[IO[str]]:
    """Write after the first `keep` bytes, unless that would destroy an image, as `-o *.jpg` would."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise OptionError(f"{path}: results are text, and are not written to an image's name")
    check_output(path, inputs)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if keep:
            os.truncate(path, keep)
        with path.open("a" if keep else "w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
    except OSError as error:
        raise FacesieveError(f"{path}: {cause_of(error)}") from error


@dataclass
class Done:
    """The files that a jsonl run has finished."""

    length: int = 0  # Bytes; what follows them was cut short.
    errors: int = 0
    _paths: Counter[int] = field(default_factory=Counter)

    @classmethod
    def read(cls, path: Path) -> "Done":
        done, position = cls(), 0
        with blaming(path), path.open("rb") if path.exists() else io.BytesIO() as lines:
            for number, line in enumerate(lines, 1):
                if not line.endswith(b"\n") and b'{"path": '.startswith(line[:9]):
                    break
                position += len(line)
                result = _parse(line, path, number)
                if result.frame == result.frames - 1:
                    done.length, done.errors = position, done.errors + bool(result.error)
                    done._paths[hash(result.path)] += 1
        return done

    def remaining(self, sources: Iterable[Source]) -> Iterator[Source]:
        left = self._paths.copy()
        for source in sources:
            if left[key := hash(source.path)]:
                left[key] -= 1
            else:
                yield source


def read_reviewed(path: Path) -> dict[str, list[Result]]:
    """The pages of each image in a jsonl file, by its real path. Error records are left out."""
    pages: dict[str, list[Result]] = {}
    with blaming(path), path.open(encoding="utf-8-sig") as lines:
        for result in (_parse(line, path, number) for number, line in enumerate(lines, 1) if line.strip()):
            if result.detections is not None:
                pages.setdefault(os.path.realpath(str(result.path)), []).append(result)
    return {image: sorted(results, key=lambda result: result.frame) for image, results in pages.items()}


def _parse(line: bytes | str, path: Path, number: int) -> Result:
    with blaming(f"{path}, line {number}: not a jsonl result"):
        record = json.loads(line)
        if "detections" not in record:
            return Result(Path(record["path"]), error=str(record["error"]))
        boxes = np.array([found["box"] for found in record["detections"]], np.float32)
        boxes = boxes.reshape(len(record["detections"]), 4)
        if not np.isfinite(boxes).all() or not (boxes[:, 2:] >= boxes[:, :2]).all():
            raise DataError(f"{path}, line {number}: a box must be x0, y0, x1, y1, from top left to bottom right")
        width, height, frame = (int(record.get(key, 0)) for key in ("width", "height", "frame"))
        detections = Detections(boxes, np.ones(len(boxes), np.float32))
        return Result(Path(record["path"]), width, height, detections, None, frame, int(record.get("frames", 1)))
