"""Naming and writing the pictures that are made from a batch of images."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from facesieve.collection.inputs import MEDIA_SUFFIXES, Source
from facesieve.collection.jobs import OutputFile
from facesieve.errors import ImageError, OptionError
from facesieve.files import Draft, check_folder, would_change, write_file
from facesieve.video.containers import is_video


class OutputFolder:
    """The folder that a batch writes its pictures to. Its subfolders mirror those of the inputs.

    An output never replaces an input or another output: it gets a number instead. It replaces any other file with
    different content only if `overwrite` is set. `stem_ending` is a regular expression for what the job adds to the
    stem of an input's name.
    """

    def __init__(self, folder: Path, sources: Iterable[Source], stem_ending: str, *, overwrite: bool = False) -> None:
        check_folder(folder)
        self.folder, self.overwrite = folder, overwrite
        self._stem_ending = stem_ending
        self._inputs: set[int] = set()
        self._input_folders: set[int] = set()
        for source in sources:
            self._inputs.add(_path_key(source.path))
            self._input_folders.add(_path_key(source.path.parent))
        self._written: set[int] = set()
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def is_input(self, source: Source) -> bool:
        """Whether the file was an input when the run started. The run's own outputs may appear among them later."""
        return _path_key(source.path) in self._inputs

    def is_known(self, path: Path) -> bool:
        """Whether it is an input or an output of this run."""
        return (key := _path_key(path)) in self._inputs or key in self._written

    def earlier_outputs(self, source: Source) -> list[Path]:
        """The pictures that existed before this run, and have names that the outputs of `source` could get."""
        folder = self.folder / source.name.parent
        if self._holds_inputs(folder):
            return []
        if folder not in self._listings:
            self._listings[folder] = self._names_by_stem(folder)
        paths = (folder / name for name in self._listings[folder].get(_stem(source), ()))
        return [path for path in paths if is_video(path) == is_video(source.name) and not self.is_known(path)]

    def keep_earlier_outputs(self, source: Source) -> None:
        """Treat the earlier outputs of `source` as written by this run, which resumes the one that wrote them."""
        self._written.update(map(_path_key, self.earlier_outputs(source)))

    def check(self, outputs: Iterable[tuple[Source, Sequence[OutputFile]]]) -> None:
        """Raise `OptionError` if `write` would refuse any of these."""
        taken = self._written.copy()
        for source, files in outputs:
            try:
                self._choose_paths(source, files, taken)
            finally:
                _discard_drafts(files)

    def write(self, source: Source, files: Sequence[OutputFile]) -> list[Path]:
        try:
            paths = self._choose_paths(source, files, self._written)
            for path, file in zip(paths, files, strict=True):
                write_file(path, file.content, ImageError)
        finally:
            _discard_drafts(files)
        return paths

    def _choose_paths(self, source: Source, files: Sequence[OutputFile], taken: set[int]) -> list[Path]:
        """Choose a path for each file, and add it to `taken`."""
        paths = [self._free_path(source, file, taken) for file in files]
        for path, file in zip(paths, files, strict=True):
            if not self.overwrite and would_change(path, file.content):
                raise OptionError(
                    f"{path}: it exists, and differs from the output for {source.path}; "
                    "choose another folder, or replace it with --overwrite"
                )
        return paths

    def _free_path(self, source: Source, file: OutputFile, taken: set[int]) -> Path:
        stem = _stem(source) + file.stem_ending
        suffix = source.name.suffix if source.name.suffix.lower() in file.suffixes else file.suffixes[0]
        path, number = self.folder / source.name.parent / f"{stem}{suffix}", 1
        # In a folder that holds inputs, any existing file may be a user's original, so it is never replaced.
        among_originals = self._holds_inputs(path.parent)
        while (
            (key := _path_key(path)) in self._inputs
            or key in taken
            or (among_originals and would_change(path, file.content))
        ):
            number += 1
            path = path.with_name(f"{stem}-{number}{suffix}")
        taken.add(key)
        return path

    def _holds_inputs(self, folder: Path) -> bool:
        return _path_key(folder) in self._input_folders

    def _names_by_stem(self, folder: Path) -> dict[str, list[str]]:
        """Group the names of the folder's pictures by the stem of the input that they would come from."""
        names: dict[str, list[str]] = {}
        for path in sorted(folder.glob("*")):
            parts = re.fullmatch(f"(?s)(.*?){self._stem_ending}", path.stem)
            if parts and path.suffix.lower() in MEDIA_SUFFIXES:
                names.setdefault(parts[1], []).append(path.name)
        return names


def _discard_drafts(files: Sequence[OutputFile]) -> None:
    for file in files:
        if isinstance(file.content, Draft):
            file.content.discard()


def _stem(source: Source) -> str:
    return source.name.stem if source.name.suffix.lower() in MEDIA_SUFFIXES else source.name.name


def _path_key(path: Path) -> int:
    return hash(os.path.realpath(path).casefold())  # Many file systems ignore case.
