"""From the paths that a user names to image files, and to safe names for what is made from them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

IMAGE_SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg "
    ".pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()
)


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # Its place in the folder that was named, or else its bare name.


def find_images(paths: Iterable[Path], skip: Path | None = None) -> list[Source]:
    """Each path that is not a folder, and the images under each that is, sorted, but none under `skip`.

    A folder that cannot be listed is returned too, so that reading it reports the cause.
    """
    skipped = skip.resolve() if skip else None
    return [
        Source(file, file.relative_to(path) if file != path else Path(file.name))
        for path in paths
        for file in (_walk(path, skipped) if os.path.isdir(path) else [path])  # noqa: PTH112 - never raises
    ]


def _walk(folder: Path, skipped: Path | None) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        path = folder / entry.name
        if entry.is_dir(follow_symlinks=False):
            if path.resolve() != skipped:
                yield from _walk(path, skipped)
        # macOS writes a ._ file of attributes beside each photo on other systems' disks.
        elif path.suffix.lower() in IMAGE_SUFFIXES and not entry.name.startswith("._"):
            yield path


class OutputNames:
    """Paths under a folder that mirror the inputs' tree, and collide with no input and with no other."""

    def __init__(self, folder: Path, sources: Sequence[Source]) -> None:
        self._folder = folder
        self._taken = {self._key(source.path) for source in sources}

    def claim(self, name: Path) -> Path:
        path, number = self._folder / name, 1
        # A numbered name is our own invention, so a file that has it is somebody else's.
        while self._key(path) in self._taken or (number > 1 and os.path.lexists(path)):
            number += 1
            path = self._folder / name.with_stem(f"{name.stem}-{number}")
        self._taken.add(self._key(path))
        return path

    @staticmethod
    def _key(path: Path) -> str:
        return os.path.realpath(path).casefold()  # Many disks ignore case.
