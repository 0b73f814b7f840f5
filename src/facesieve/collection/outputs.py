"""Naming and writing the pictures that are made from a batch of images."""

import os
from collections.abc import Iterable
from pathlib import Path

from facesieve.collection.inputs import IMAGE_SUFFIXES, Source
from facesieve.errors import ImageError
from facesieve.files import write_file
from facesieve.images.encoding import EncodedFile


class OutputFolder:
    """Mirrors the inputs' tree. No output takes the place of an input, or of another output."""

    def __init__(self, folder: Path, sources: Iterable[Source]) -> None:
        self._folder = folder
        self._inputs: set[int] = set()
        self._input_folders: set[int] = set()
        for source in sources:
            self._inputs.add(_key(source.path))
            self._input_folders.add(_key(source.path.parent))
        self._written: set[int] = set()

    def is_input(self, source: Source) -> bool:
        """False for a file that has appeared since, as this folder's own may."""
        return _key(source.path) in self._inputs

    def write(self, source: Source, file: EncodedFile) -> Path:
        suffix = source.name.suffix
        stem = (source.name.stem if suffix.lower() in IMAGE_SUFFIXES else source.name.name) + file.tag
        suffix = suffix if suffix.lower() in file.suffixes else file.suffixes[0]
        path, number = self._folder / source.name.parent / f"{stem}{suffix}", 1
        # Among the originals, a name that we made up may be one of them, though not an input.
        is_foreign = _key(path.parent) in self._input_folders
        while (key := _key(path)) in self._inputs or key in self._written or (is_foreign and os.path.lexists(path)):
            number += 1
            path = path.with_name(f"{stem}-{number}{suffix}")
        self._written.add(key)
        write_file(path, file.content, ImageError)
        return path


def _key(path: Path) -> int:
    return hash(os.path.realpath(path).casefold())  # Many disks ignore case.
