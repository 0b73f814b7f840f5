"""Finding the image files under the paths that a user gives, lazily and in a stable order."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from facesieve.errors import DataError
from facesieve.files import is_special
from facesieve.video.containers import VIDEO_SUFFIXES

IMAGE_SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .hif .ico .jfif .jp2 .jpe .jpeg .jpg .mpo "
    ".pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(frozen=True)
class Source:
    """An input file."""

    path: Path
    name: Path  # Its path relative to the folder that it was found in. Outputs get the same relative path.


def find_images(
    paths: Iterable[Path],
    excluded_folder: Path | None = None,
    passed_over: Callable[[Path], object] | None = None,
    suffixes: Collection[str] = IMAGE_SUFFIXES,
) -> Iterator[Source]:
    """Yield the files among `paths`, and the images under the folders among them, in sorted order.

    `excluded_folder` is not searched. `passed_over` is called for each file in a folder that is not an image. A folder
    that cannot be listed is yielded like a file, so that reading it reports the cause. An image is a file with one of
    the `suffixes`.
    """
    excluded = {os.path.realpath(excluded_folder)} if excluded_folder else set()

    def walk(folder: Path, ancestors: set[str]) -> Iterator[Path]:
        try:
            names = sorted(os.listdir(folder))  # noqa: PTH208 - a Path for each would cost memory
        except OSError:
            yield folder
            return
        for name in names:
            path = folder / name
            if os.path.isdir(path):
                if (real := os.path.realpath(path)) not in ancestors:  # Links may form a loop.
                    yield from walk(path, ancestors | {real})
            # On disks from other systems, macOS keeps each photo's attributes in a ._ file of the same extension.
            elif path.suffix.lower() in suffixes and not name.startswith("._") and not is_special(path):
                yield path
            elif passed_over:
                passed_over(path)

    for path in paths:
        if os.path.isdir(path):
            yield from (
                Source(file, file.relative_to(path)) for file in walk(path, excluded | {os.path.realpath(path)})
            )
        else:
            yield Source(path, Path(path.name))


class Inputs:
    """The images that a command was given, and with `videos` those too. They can be iterated over more than once.

    The path `-` stands for the paths in `listing`, one on each line. Their outputs mirror the whole listed path.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        listing: TextIO | None = None,
        excluded_folder: Path | None = None,
        *,
        videos: bool = False,
    ) -> None:
        self._suffixes = MEDIA_SUFFIXES if videos else IMAGE_SUFFIXES
        self._paths, self._excluded_folder = list(paths), excluded_folder
        self._listed = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115 - lives as long as this does
        if listing and Path("-") in self._paths:
            for line in listing.buffer:
                if b"\0" in line:
                    raise DataError("standard input: expected UTF-8 text, with a path on each line")
                self._listed.write(line)

    def __iter__(self) -> Iterator[Source]:
        return self.walk()

    def walk(self, passed_over: Callable[[Path], object] | None = None) -> Iterator[Source]:
        return self._walk(self._excluded_folder, passed_over)

    def with_excluded(self) -> Iterator[Source]:
        """All the images, including those in the excluded folder."""
        return self._walk(None, None)

    def _walk(self, excluded_folder: Path | None, passed_over: Callable[[Path], object] | None) -> Iterator[Source]:
        folder_count = sum(os.path.isdir(path) for path in self._paths)
        for path in self._paths:
            if path == Path("-"):
                self._listed.seek(0)
                lines = (
                    os.fsdecode(line).removeprefix("\ufeff") for read in self._listed for line in read.splitlines()
                )
                names = (line if os.path.exists(line) else line.strip() for line in lines if line.strip())
                listed = find_images(map(Path, names), excluded_folder, passed_over, self._suffixes)
                yield from (Source(source.path, _as_relative(source.path)) for source in listed)
            else:
                # With several input folders, each gets a subfolder of its own name in the output.
                prefix = Path(os.path.abspath(path)).name if folder_count > 1 and os.path.isdir(path) else ""
                found = find_images([path], excluded_folder, passed_over, self._suffixes)
                yield from (Source(source.path, prefix / source.name) for source in found)


def _as_relative(path: Path) -> Path:
    """Drop the root and every `..`, so that the path stays inside an output folder."""
    return Path(*(part for part in path.parts[bool(path.anchor) :] if part != ".."))
