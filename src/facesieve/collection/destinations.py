"""Where the text of results goes: a stream, or a file that is not touched until there is something to write."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

from facesieve.errors import FacesieveError
from facesieve.files import naming_os_errors, would_change

_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


class Destination:
    """An open stream, whose failures get its name."""

    def __init__(self, stream: IO[str], name: object) -> None:
        self._stream, self._name = stream, name

    def write(self, text: str) -> None:
        with naming_os_errors(self._name):
            self._stream.write(text)

    def flush(self) -> None:
        with naming_os_errors(self._name):
            self._stream.flush()

    def start(self) -> None:
        """Called before each image that was read."""

    def finish(self) -> None:
        self.flush()

    def close(self) -> None:
        pass


class ResultsFile(Destination):
    """Holds text back until an image has been read, so that a mistyped input does not empty an earlier file.

    With `keep`, the text follows that many bytes of the file.
    """

    def __init__(self, path: Path, keep: int | None = None) -> None:
        held = tempfile.SpooledTemporaryFile(1 << 20, "w+", **_TEXT)  # noqa: SIM115 - closed by `start` or `close`
        super().__init__(held, path)
        self._path, self._keep, self._is_started = path, keep, False
        if keep is not None:  # What is kept cannot be lost.
            self.start()

    def start(self) -> None:
        if self._is_started:
            return
        with self._stream as held, naming_os_errors(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._keep:
                os.truncate(self._path, self._keep)
            self._stream, self._is_started = self._path.open("a" if self._keep else "w", **_TEXT), True
            held.seek(0)
            shutil.copyfileobj(held, self._stream)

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
