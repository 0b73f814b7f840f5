"""Writing a file without ever leaving half of one."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from facesieve.errors import FacesieveError, OptionError, cause_of

PathLike = str | os.PathLike[str]


def write_file(path: PathLike, content: bytes, error_type: type[FacesieveError] = FacesieveError) -> None:
    """Write all of `content` or nothing, making folders as needed."""
    scratch = Path(path).parent / f".facesieve-{uuid.uuid4().hex}.tmp"
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        try:
            scratch.write_bytes(content)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise error_type(f"{path}: {cause_of(error)}") from error


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse now what would fail, or destroy an input, after long work."""
    if path.is_dir() or any(os.path.realpath(path) == os.path.realpath(source) for source in inputs):
        raise OptionError(f"{path}: the output must not be a folder or an input")
    if not os.access(next(folder for folder in path.absolute().parents if folder.exists()), os.W_OK):
        raise OptionError(f"{path}: its folder cannot be written to")
