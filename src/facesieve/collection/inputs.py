"""From the paths that a user names to image files, lazily and in a stable order."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from facesieve.errors import DataError
from facesieve.files import is_special

IMAGE_SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .hif .ico .jfif .jp2 .jpe .jpeg .jpg .mpo "
    ".pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()
)


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # Its place under the folder that it was found in, for outputs to mirror.


def find_images(
    paths: Iterable[Path], skip: Path | None = None, passed_over: Callable[[Path], object] | None = None
) -> Iterator[Source]:
    """Each path that is not a folder, and the images under each that is, sorted, but none under `skip`.

    A folder that cannot be listed is returned too, so that reading it reports the cause.
    """
    skipped = {os.path.realpath(skip)} if skip else set()

    def walk(folder: Path, above: set[str]) -> Iterator[Path]:
        try:
            names = sorted(os.listdir(folder))  # noqa: PTH208 - a Path for each would cost memory
        except OSError:
            yield folder
            return
        for name in names:
            path = folder / name
            if os.path.isdir(path):
                if (real := os.path.realpath(path)) not in above:  # Links may form a loop.
                    yield from walk(path, above | {real})
            # macOS writes a ._ file of attributes beside each photo on other systems' disks.
            elif path.suffix.lower() in IMAGE_SUFFIXES and not name.startswith("._") and not is_special(path):
                yield path
            elif passed_over:
                passed_over(path)

    for path in paths:
        if os.path.isdir(path):
            yield from (Source(file, file.relative_to(path)) for file in walk(path, skipped | {os.path.realpath(path)}))
        else:
            yield Source(path, Path(path.name))


class Inputs:
    """The images that a command was given, which can be gone through more than once.

    The path `-` stands for the lines of `listing`. Outputs mirror those paths, less their root.
    """

    def __init__(self, paths: Iterable[Path], listing: TextIO | None = None, skip: Path | None = None) -> None:
        self._paths, self._skip = list(paths), skip
        self._listed = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115 - lives as long as this does
        if listing and Path("-") in self._paths:
            for line in listing.buffer:
                if b"\0" in line:
                    raise DataError("standard input: expected UTF-8 text, with a path on each line")
                self._listed.write(line)

    def __iter__(self) -> Iterator[Source]:
        return self.walk()

    def walk(self, passed_over: Callable[[Path], object] | None = None) -> Iterator[Source]:
        return self._walk(self._skip, passed_over)

    def with_skipped(self) -> Iterator[Source]:
        """The images under `skip` too."""
        return self._walk(None, None)

    def _walk(self, skip: Path | None, passed_over: Callable[[Path], object] | None) -> Iterator[Source]:
        folders = sum(os.path.isdir(path) for path in self._paths)
        for path in self._paths:
            if path == Path("-"):
                self._listed.seek(0)
                lines = (
                    os.fsdecode(line).removeprefix("\ufeff") for read in self._listed for line in read.splitlines()
                )
                names = (line if os.path.exists(line) else line.strip() for line in lines if line.strip())
                listed = find_images(map(Path, names), skip, passed_over)
                yield from (Source(source.path, _rootless(source.path)) for source in listed)
            else:
                # Two folders' trees stay apart.
                under = Path(os.path.abspath(path)).name if folders > 1 and os.path.isdir(path) else ""
                yield from (Source(s.path, under / s.name) for s in find_images([path], skip, passed_over))


def _rootless(path: Path) -> Path:
    return Path(*(part for part in path.parts[bool(path.anchor) :] if part != ".."))
