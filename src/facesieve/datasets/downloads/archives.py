"""The files of a download, whether it is still packed or not.

Nothing is unpacked to the disk, so a name in an archive never decides where a file is written.
"""

import contextlib
import functools
import io
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from facesieve.datasets.layout import folded
from facesieve.errors import DataError, blaming

_ARCHIVE_SUFFIXES = ".zip", ".tar", ".tar.gz", ".tgz"
_USED_SUFFIXES = ".pgm", ".gif", ".jpg", ".txt", ".html", ".htm"


class _File(NamedTuple):
    path: PurePath  # Inside an archive, it goes on from the archive's path.
    read: Callable[[], bytes]


class Download(contextlib.ExitStack):
    """The files in some archives and folders. It keeps archives open, so use it in a `with` block.

    An archive inside a folder or another archive is opened only if its name, up to the suffix, is in `archive_names`.
    """

    def __init__(self, paths: Sequence[Path], archive_names: Sequence[str]) -> None:
        super().__init__()
        self.place = ", ".join(map(str, paths))
        self._paths = paths
        self._archives = {folded(name + suffix) for name in archive_names for suffix in _ARCHIVE_SUFFIXES}

    def names_in(self, folder: str, suffix: str) -> list[str]:
        """The sorted names of the files in every folder whose path ends with `folder`."""
        files = (file.path for files in self._by_name.values() for file in files)
        return sorted({path.name for path in files if path.match(f"{folder}/*{suffix}")})

    def has(self, ending: str) -> bool:
        return bool(self._find(ending))

    def read(self, ending: str) -> bytes:
        """The content of the file whose path ends like this. Several copies of it must be equal."""
        if not (files := self._find(ending)):
            raise DataError(f"{self.place}: {ending} is missing; docs/data.md lists the files to download")
        contents = []
        for file in files:
            with blaming(file.path):
                contents.append(file.read())
            if contents[-1] != contents[0]:
                raise DataError(f"{files[0].path} and {file.path} differ; give only one of them")
        return contents[0]

    def _find(self, ending: str) -> list[_File]:
        parts = PurePath(folded(ending)).parts
        files = self._by_name.get(parts[-1], [])
        return [file for file in files if tuple(map(folded, file.path.parts[-len(parts) :])) == parts]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[_File]]:
        by_name = defaultdict(list)
        for path in self._paths:
            for file in self._files_at(path.absolute()):
                if not file.path.name.startswith("."):  # Such as the ._ files that macOS adds.
                    by_name[folded(file.path.name)].append(file)
        return by_name

    def _files_at(self, path: Path) -> Iterator[_File]:
        if path.is_dir():
            for inner in sorted(path.rglob("*")):
                if folded(inner.name) in self._archives and inner.is_file():
                    yield from self._files_at(inner)
                elif folded(inner.suffix) in _USED_SUFFIXES:
                    yield _File(inner, inner.read_bytes)
        elif folded(path.suffix) in _USED_SUFFIXES:
            yield _File(path, path.read_bytes)
        else:
            with blaming(path):
                yield from self._files_in(path, self.enter_context(path.open("rb")))

    def _files_in(self, path: PurePath, stream: IO[bytes], *, is_nested: bool = False) -> Iterator[_File]:
        for file in self._members(path, stream):
            if folded(file.path.name) in self._archives and not is_nested:  # CBCL's archive holds two more.
                with blaming(file.path):
                    yield from self._files_in(file.path, io.BytesIO(file.read()), is_nested=True)
            else:
                yield file

    def _members(self, path: PurePath, stream: IO[bytes]) -> Iterator[_File]:
        is_zip = stream.read(2) == b"PK"
        stream.seek(0)
        if is_zip:
            archive = self.enter_context(zipfile.ZipFile(stream))
            yield from (_File(path / name, functools.partial(archive.read, name)) for name in archive.namelist())
            return
        if not tarfile.is_tarfile(stream):
            raise ValueError("expected a folder, or a zip or tar archive")
        stream.seek(0)
        with tarfile.open(fileobj=stream) as tar:
            for member in tar:  # A compressed tar can be read quickly only in order, so its files are kept in memory.
                name = PurePath(folded(member.name))
                is_used = name.suffix in _USED_SUFFIXES or name.name in self._archives
                if is_used and member.isfile() and (content := tar.extractfile(member)):
                    yield _File(path / member.name, io.BytesIO(content.read()).getvalue)
