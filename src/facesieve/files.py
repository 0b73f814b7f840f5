"""Writing files: what an output may replace, and never leaving half of one.

An output may replace an empty file, or an earlier output of its own kind. Anything else needs `overwrite`, and
a file that the run reads is never replaced. Pictures have no kind, as ours cannot be told from a user's originals.
"""

import contextlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from facesieve.errors import FacesieveError, OptionError, cause_of

PathLike = str | os.PathLike[str]

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class FileKind:
    """A kind of file that facesieve writes. It is told by content, since any file can have any name."""

    name: str
    start: bytes  # A regular expression for the first bytes.

    def describes(self, path: PathLike) -> bool:
        with Path(path).open("rb") as file:
            return re.match(self.start, file.read(_HEAD_BYTES)) is not None


MODEL = FileKind("model", rb'(?s).{8}\{"__metadata__":\{"facesieve":')
REPORT = FileKind("report", rb"(?s)<!doctype html>.*?</title>\s+<style>\s+body \{ font: 15px/1.5 system-ui, sans-serif")


def check_output(path: PathLike, kind: FileKind, inputs: Iterable[PathLike] = (), *, overwrite: bool = False) -> None:
    """Raise `OptionError` if a file of this kind cannot or may not be written to `path`. Call it before long work."""
    if os.path.isdir(path):
        raise OptionError(f"{path}: it is a folder, and the output needs a file's name")
    if not is_special(path):
        check_folder(Path(path).parent)
    if _has_content(path):
        with naming_os_errors(path):
            if any(os.path.exists(source) and Path(path).samefile(source) for source in inputs):
                raise OptionError(f"{path}: this run reads it, so it cannot be the output")
            if not overwrite and not kind.describes(path):
                raise OptionError(f"{path}: it exists, and is not a facesieve {kind.name}; --overwrite replaces it")


def check_folder(folder: Path) -> None:
    """Raise `OptionError` if `folder` can be neither written to nor made."""
    nearest = next((path for path in (folder, *folder.parents) if os.path.exists(path)), None)
    if nearest is None:
        raise OptionError(f"{folder}: there is no such drive")
    if not os.path.isdir(nearest):
        raise OptionError(f"{nearest}: it is a file, not a folder")
    if not os.access(nearest, os.W_OK):
        raise OptionError(f"{nearest}: the folder cannot be written to")


def would_change(path: PathLike, content: bytes) -> bool:
    """Whether writing `content` would lose what the file holds now."""
    if os.path.lexists(path) and not os.path.exists(path):  # A link to a file that is away, as on another disk.
        return True
    with naming_os_errors(path):
        return _has_content(path) and (Path(path).stat().st_size != len(content) or Path(path).read_bytes() != content)


def write_file(path: PathLike, content: bytes, error_type: type[FacesieveError] = FacesieveError) -> None:
    """Write all of `content` or nothing, making folders as needed. It replaces whatever is there: check first."""
    scratch = Path(path).parent / f".facesieve-{uuid.uuid4().hex}.tmp"
    with naming_os_errors(path, error_type):
        if is_special(path):  # Such as /dev/null, which renaming would remove.
            Path(path).write_bytes(content)
            return
        scratch.parent.mkdir(parents=True, exist_ok=True)
        try:
            scratch.write_bytes(content)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def is_special(path: PathLike) -> bool:
    """Whether it exists, but is no plain file. On a pipe or a device, reading could wait for ever."""
    return not os.path.isfile(path) and os.path.exists(path)


@contextlib.contextmanager
def naming_os_errors(name: object, error_type: type[FacesieveError] = FacesieveError) -> Iterator[None]:
    """Turn the system's errors, such as a full disk, into ours, with the file's name."""
    try:
        yield
    except BrokenPipeError:  # The reader has seen enough, as `head` does; the command line ends quietly.
        raise
    except OSError as error:
        raise error_type(f"{name}: {cause_of(error)}") from error


def _has_content(path: PathLike) -> bool:
    return os.path.isfile(path) and Path(path).stat().st_size > 0
