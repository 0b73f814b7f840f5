"""Resuming an interrupted run from its jsonl file."""

import hashlib
import io
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from facesieve.collection.inputs import Source
from facesieve.collection.records import parse_record
from facesieve.errors import OptionError, blaming
from facesieve.options import SearchOptions

_RECORD_START = b'{"path": '


def settings_digest(model_file: Path, options: SearchOptions) -> str:
    """A short hash of the model and of the options that affect its results. Resuming needs the same hash."""
    settings = {name: value for name, value in options.items() if name != "max_pixels"}
    with blaming(model_file):
        return hashlib.sha256(model_file.read_bytes() + json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


@dataclass
class FinishedFiles:
    """The input files whose records are complete in a jsonl file."""

    length: int = 0  # The number of bytes that those records take. Whatever follows is incomplete.
    errors: int = 0
    _files: Counter[int] = field(default_factory=Counter)

    @classmethod
    def read(cls, path: Path, settings: str) -> Self:
        """Raises `OptionError` if the earlier run had other `settings`, or another working folder."""
        finished, position = cls(), 0
        missing, any_exists = None, False
        with blaming(path), path.open("rb") if path.exists() else io.BytesIO() as lines:
            for number, line in enumerate(lines, 1):
                if _is_truncated(line):
                    break
                position += len(line)
                if not line.strip():
                    continue
                result, record_settings = parse_record(line, place := f"{path}, line {number}")
                if result.detections is not None:
                    if record_settings != settings:
                        raise OptionError(
                            f"{place}: it was not made with this model and these options; "
                            "give the same ones, or start again without --resume"
                        )
                    any_exists, missing = any_exists or os.path.exists(str(result.path)), missing or result.path
                if result.frame == result.frames - 1 and line.endswith(b"\n"):
                    finished.length, finished.errors = position, finished.errors + bool(result.error)
                    finished._files[_path_key(result.path)] += 1
        if missing and not any_exists:
            raise OptionError(f"{path}: none of its images, such as {missing}, is here; resume where the run began")
        return finished

    def remaining(self, sources: Iterable[Source]) -> Iterator[Source]:
        """Yield the sources that are not finished. A file that is listed twice needs two records."""
        unmatched = self._files.copy()
        for source in sources:
            if unmatched and unmatched[key := _path_key(source.path)]:
                unmatched[key] -= 1
            else:
                yield source

    def __contains__(self, source: Source) -> bool:
        return _path_key(source.path) in self._files


def _is_truncated(line: bytes) -> bool:
    if line.endswith(b"\n") or not _RECORD_START.startswith(line[: len(_RECORD_START)]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _path_key(path: Path | None) -> int:
    return hash(os.path.realpath(str(path)))  # The same however the path is spelled.
