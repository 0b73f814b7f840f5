"""Where results are written: to an open stream, or to a file that is opened only once there is a result."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

from facesieve.errors import FacesieveError
from facesieve.files import naming_os_errors, would_change

_TEXT_OPTIONS: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


class Destination:
    """An open text stream. If writing fails, the error includes `name`."""

    def __init__(self, stream: IO[str], name: object) -> None:
        self._stream, self._name = stream, name

    def write(self, text: str) -> None:
        with naming_os_errors(self._name):
            self._stream.write(text)

    def flush(self) -> None:
        with naming_os_errors(self._name):
            self._stream.flush()

    def start(self) -> None:
        """Called before writing the results of each image that could be read."""

    def finish(self) -> None:
        self.flush()

    def close(self) -> None:
        pass


class ResultsFile(Destination):
    """Buffers the text until an image has been read, so that a mistyped input does not empty an earlier file.

    With `kept_bytes`, it keeps that many bytes of the file, and appends to them.
    """

    def __init__(self, path: Path, kept_bytes: int | None = None) -> None:
        buffer = tempfile.SpooledTemporaryFile(1 << 20, "w+", **_TEXT_OPTIONS)  # noqa: SIM115 - closed by `start` or `close`
        super().__init__(buffer, path)
        self._path, self._kept_bytes, self._is_started = path, kept_bytes, False
        if kept_bytes is not None:  # Appending loses no earlier results, so there is no need to buffer.
            self.start()

    def start(self) -> None:
        if self._is_started:
            return
        with self._stream as buffer, naming_os_errors(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._kept_bytes:
                os.truncate(self._path, self._kept_bytes)
            self._stream, self._is_started = self._path.open("a" if self._kept_bytes else "w", **_TEXT_OPTIONS), True
            buffer.seek(0)
            shutil.copyfileobj(buffer, self._stream)

    def finish(self) -> None:
        if not self._is_started:
            self._stream.seek(0)
            if would_change(self._path, self._stream.read().encode()):
                raise FacesieveError(f"{self._path}: no image was read, so the earlier file is still there, unchanged")
            self.start()
        self.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `flush` has reported it.
            self._stream.close()
