"""Writing files atomically, and the rules for which existing files an output may replace.

An output may replace an empty file, or an earlier output of its own kind. Replacing anything else needs `overwrite`.
A file that the run reads is never replaced. Pictures have no `FileKind`, because nothing distinguishes facesieve's
from a user's originals.
"""

import contextlib
import filecmp
import os
import re
import shutil
import uuid
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from facesieve.errors import FacesieveError, OptionError, cause_of

PathLike = str | os.PathLike[str]

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class FileKind:
    """A kind of file that facesieve writes. It is recognised by its content, since any file can have any name."""

    name: str
    start: bytes  # A regular expression for the first bytes.

    def describes(self, path: PathLike) -> bool:
        with Path(path).open("rb") as file:
            return re.match(self.start, file.read(_HEAD_BYTES)) is not None


MODEL = FileKind("model", rb'(?s).{8}\{"__metadata__":\{"facesieve":')
REPORT = FileKind("report", rb"(?s)<!doctype html>.*?</title>\s+<style>\s+body \{ font: 15px/1.5 system-ui, sans-serif")


class Draft:
    """Content that is too large for memory, such as a video. It is written to `path`, and given to `write_file`.

    That is a hidden file in `folder`, or in the nearest folder above it that exists. It is deleted by `discard`, with
    this object, or as Python exits.
    """

    def __init__(self, folder: Path) -> None:
        self.path = _temporary_path(_nearest_existing(folder) or folder).absolute()
        self.discard = weakref.finalize(self, self.path.unlink, missing_ok=True)


def check_output(path: PathLike, kind: FileKind, inputs: Iterable[PathLike] = (), *, overwrite: bool = False) -> None:
    """Raise `OptionError` if a file of this kind cannot, or may not, be written to `path`.

    Call it before the long work that makes the file. `inputs` are the files that the run reads.
    """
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
    """Raise `OptionError` unless `folder` is writable, or can be created."""
    nearest = _nearest_existing(folder)
    if nearest is None:
        raise OptionError(f"{folder}: there is no such drive")
    if not os.path.isdir(nearest):
        raise OptionError(f"{nearest}: it is a file, not a folder")
    if not os.access(nearest, os.W_OK):
        raise OptionError(f"{nearest}: the folder cannot be written to")


def would_change(path: PathLike, content: bytes | Draft) -> bool:
    """Whether writing `content` would lose what the file holds now."""
    if os.path.lexists(path) and not os.path.exists(path):  # A broken link, perhaps to a disk that is not mounted.
        return True
    with naming_os_errors(path):
        if isinstance(content, Draft):
            return _has_content(path) and not filecmp.cmp(path, content.path, shallow=False)
        return _has_content(path) and (Path(path).stat().st_size != len(content) or Path(path).read_bytes() != content)


def write_file(path: PathLike, content: bytes | Draft, error_type: type[FacesieveError] = FacesieveError) -> None:
    """Write all of `content` or nothing, creating folders as needed. It replaces any existing file, so check first."""
    temporary = _temporary_path(Path(path).parent)
    with naming_os_errors(path, error_type):
        if is_special(path):  # Such as /dev/null, which renaming would remove.
            Path(path).write_bytes(content.path.read_bytes() if isinstance(content, Draft) else content)
            return
        temporary.parent.mkdir(parents=True, exist_ok=True)
        try:
            if isinstance(content, Draft):
                shutil.move(content.path, temporary)  # From another disk this copies, so it cannot be the last step.
            else:
                temporary.write_bytes(content)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def is_special(path: PathLike) -> bool:
    """Whether the path exists but is not a regular file. Reading a pipe or a device could block for ever."""
    return not os.path.isfile(path) and os.path.exists(path)


@contextlib.contextmanager
def naming_os_errors(name: object, error_type: type[FacesieveError] = FacesieveError) -> Iterator[None]:
    """Turn an `OSError`, such as a full disk, into an `error_type` that names the file."""
    try:
        yield
    except BrokenPipeError:  # A reader such as `head` has closed the pipe. The command line then exits quietly.
        raise
    except OSError as error:
        raise error_type(f"{name}: {cause_of(error)}") from error


def _temporary_path(folder: Path) -> Path:
    return folder / f".facesieve-{uuid.uuid4().hex}.tmp"


def _nearest_existing(folder: Path) -> Path | None:
    return next((path for path in (folder, *folder.parents) if os.path.exists(path)), None)


def _has_content(path: PathLike) -> bool:
    return os.path.isfile(path) and Path(path).stat().st_size > 0
