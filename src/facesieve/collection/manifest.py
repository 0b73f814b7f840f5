"""The manifest: a CSV file in the output folder, with a row that links each crop to its source.

It describes the folder rather than one run. Rows are appended as their crops are written, so a run that is killed
loses none of the earlier ones. A row replaces any earlier row for its crop, and `tidy` removes those at the end.
"""

import csv
import hashlib
import io
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from facesieve.collection.crop_job import Crop
from facesieve.collection.formats import formula_safe, label_cell
from facesieve.collection.results import Result
from facesieve.errors import OptionError, blaming
from facesieve.files import FileKind, check_output, naming_os_errors, write_file

_NAME = "manifest.csv"

_COLUMNS = (
    *("crop", "source", "page", "label", "confidence", "x0", "y0", "x1", "y1", "landmarks"),
    *("frame_x0", "frame_y0", "frame_x1", "frame_y1", "frame_angle", "scale", "padded", "transform"),
    *("relative_source", "sha256"),
)
# A spreadsheet that saves it again may add a byte order mark, and drop the quotes.
_HEADER = rb"(\xef\xbb\xbf)?" + ",".join(f'"?{name}"?' for name in _COLUMNS).encode() + rb"(\r|\n|\Z)"
_MANIFEST = FileKind("manifest", _HEADER)

Row = dict[str, str]


def is_manifest(path: Path) -> bool:
    with blaming(path):
        return path.name == _NAME and os.path.isfile(path) and _MANIFEST.describes(path)


class Manifest:
    def __init__(self, folder: Path, *, overwrite: bool) -> None:
        """Read what earlier runs left. Raises `OptionError` if that is not a manifest, and may not be replaced."""
        self.path, self._overwrite = folder / _NAME, overwrite
        check_output(self.path, _MANIFEST, overwrite=overwrite)
        self._earlier, self._is_clean = self._read()
        self._earlier_by_source: dict[str, list[Path]] = defaultdict(list)
        for crop, row in self._earlier.items():
            self._earlier_by_source[row["relative_source"]].append(crop)
        self._is_started = False

    def add(self, crops: Iterable[tuple[Path, Result, Crop]]) -> None:
        """Record crops that have been written, each with its path and its page."""
        if not self._is_started and not self._is_clean:  # Only now, so that a run that reads no image changes nothing.
            self._write(self._read()[0].values())
        self._is_started = True
        rows = {path: self._describe(path, page, crop) for path, page, crop in crops}
        if new := [row for path, row in rows.items() if row != self._earlier.get(path)]:
            with naming_os_errors(self.path), self.path.open("ab") as file:
                file.write(_encode(new, with_header=file.tell() == 0))

    def tidy(self) -> None:
        """Drop the rows that later ones replace, and those whose crops are gone."""
        if not self._is_started or not self._earlier:
            return
        rows, is_clean = self._read()  # Again, because another run may have added to it too.
        present = [row for crop, row in rows.items() if os.path.exists(crop)]
        if not is_clean or len(present) < len(rows):
            self._write(present)

    def earlier_crops(self, source: Path) -> list[Path]:
        """The crops that earlier runs made of this photo."""
        return self._earlier_by_source.get(self._relative(source), [])

    def is_unchanged(self, crop: Path) -> bool:
        """Whether one of the `earlier_crops` is still, byte for byte, the file that was written."""
        with naming_os_errors(crop):
            return crop.is_file() and _checksum(crop.read_bytes()) == self._earlier[crop]["sha256"]

    def _describe(self, path: Path, page: Result, crop: Crop) -> Row:
        (face,), frame = crop.face.to_records(), crop.frame
        rectangle = np.concatenate([frame.centre - frame.size / 2, frame.centre + frame.size / 2])
        assert page.path is not None
        values = (
            _path_cell(path.relative_to(self.path.parent).as_posix()),
            _path_cell(str(page.path)),
            page.frame,
            label_cell(face["label"]),
            face["confidence"],
            *face["box"],
            json.dumps(face["landmarks"] or []),
            *_rounded(rectangle, 2),
            _rounded(math.degrees(frame.angle), 3),
            _rounded(frame.scale, 4),
            int(not frame.is_inside((page.width, page.height))),
            json.dumps(_rounded(frame.transform, 7)),
            self._relative(page.path),
            _checksum(crop.file.content),
        )
        return dict(zip(_COLUMNS, map(str, values), strict=True))

    def _relative(self, source: Path) -> str:
        """The path from the manifest's folder. It is the same however the source is spelled, and from any folder."""
        path, folder = Path(os.path.realpath(source)), Path(os.path.realpath(self.path.parent))
        return _path_cell((Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix())

    def _read(self) -> tuple[dict[Path, Row], bool]:
        """Return the last row of each crop, and whether the file holds just those, each with its line's end."""
        with blaming(self.path):
            if not is_manifest(self.path):
                return {}, not os.path.isfile(self.path) or not self.path.stat().st_size
            text = self.path.read_bytes().decode("utf-8-sig", "surrogateescape")
            lines = list(csv.reader(io.StringIO(text, newline="")))
        rows, is_ended = {}, text.endswith("\n")
        for number, cells in enumerate(lines, 1):
            if row := _as_row(cells):
                rows[self.path.parent / _unescaped(row["crop"])] = row
            elif "".join(cells).strip() and tuple(cells) != _COLUMNS:
                was_interrupted = number == len(lines) and not is_ended
                if not was_interrupted and not self._overwrite:
                    raise OptionError(f"{self.path}, row {number}: it is not a crop's row; --overwrite drops it")
        return rows, is_ended and len(rows) == len(lines) - 1

    def _write(self, rows: Iterable[Row]) -> None:
        write_file(self.path, _encode(rows, with_header=True))


def _as_row(cells: Sequence[str]) -> Row | None:
    """None if the cells are incomplete or damaged."""
    if len(cells) != len(_COLUMNS) or not re.fullmatch("[0-9a-f]{64}", cells[-1]):
        return None
    return dict(zip(_COLUMNS, cells, strict=True))


def _encode(rows: Iterable[Row], *, with_header: bool) -> bytes:
    text = io.StringIO()
    # Quoting stops a spreadsheet from splitting a name at a semicolon, and running the rest as a formula.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([_COLUMNS] if with_header else [])
    writer.writerows(row.values() for row in rows)
    return text.getvalue().encode("utf-8", "surrogateescape")


def _path_cell(path: str) -> str:
    """The bytes of a name that are not UTF-8 are written as escapes."""
    return formula_safe(path).encode("utf-8", "backslashreplace").decode()


def _unescaped(path: str) -> str:
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), path)


def _rounded(values: object, digits: int) -> list[float]:
    return (np.round(np.asarray(values, float), digits) + 0.0).tolist()  # Adding zero turns -0.0 into 0.0.


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
