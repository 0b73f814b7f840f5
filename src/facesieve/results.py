"""The result for one file, and its text formats."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from facesieve.detections import Detections
from facesieve.errors import FacesieveError, OptionError, cause_of
from facesieve.inputs import IMAGE_SUFFIXES, Source


@dataclass(frozen=True)
class Result:
    """Either `detections`, with the image's size as displayed, or an `error`."""

    path: Path
    width: int = 0
    height: int = 0
    detections: Detections | None = None
    error: str | None = None


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a name cannot steer a terminal or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _jsonl(result: Result) -> str:
    record: dict[str, object] = {"path": str(result.path)}
    if result.detections is None:
        record["error"] = result.error
    else:
        record |= {
            "width": result.width,
            "height": result.height,
            "detections": result.detections.to_records(),
        }
    return json.dumps(record) + "\n"


_ROW = "{:>10} {:>6} {:>6} {:>6} {:>6}  {}\n"


def _table(result: Result) -> str:
    if result.detections is None:
        return ""
    path = printable(str(result.path))
    rows = [
        _ROW.format(f"{record['confidence']:.3f}", *map(round, record["box"]), path)
        for record in result.detections.to_records()
    ]
    return "".join(rows) or _ROW.format("none", *"----", path)


FORMATS: dict[str, tuple[str, Callable[[Result], str]]] = {
    "table": (_ROW.format("confidence", "x0", "y0", "x1", "y1", "path"), _table),
    "jsonl": ("", _jsonl),
}
"""The header of each format, and the function that gives a result's lines."""


@contextlib.contextmanager
def open_results(path: Path, sources: Sequence[Source]) -> Iterator[TextIO]:
    """Open `path` for writing, unless that would destroy an image, as `-o *.jpg` would."""
    target = os.path.realpath(path)
    if path.suffix.lower() in IMAGE_SUFFIXES or any(os.path.realpath(s.path) == target for s in sources):
        raise OptionError(f"{path}: results are text, and are not written over an image or an input")
    try:
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
    except OSError as error:
        raise FacesieveError(f"{path}: {cause_of(error)}") from error
