"""Finding the pages of a TIFF file among its thumbnails, masks and sub-directories."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

_REDUCED_OR_MASK = 0b101  # Bits of the NewSubfileType tag.
_REDUCED = 2  # A value of the older SubfileType tag.
_BIG_TIFF_VERSIONS = b"+\0", b"\0+"


@dataclass(frozen=True)
class PageLocation:
    """Where a page is stored in its file."""

    frame: int  # The index that Pillow's `seek` takes.
    sub_directory: int | None = None  # The offset of the full image, if the frame is only its thumbnail.


def list_pages(stream: IO[bytes]) -> list[PageLocation]:
    pages = []
    for frame, (offset, tags) in enumerate(_directories(stream)):
        children = {at: _directory(stream, at) for at in _child_offsets(stream, offset, tags) if at}
        full = [(_area(child), at) for at, child in children.items() if _is_picture(child) and _area(child)]
        if full and (not _is_picture(tags) or max(full)[0] > _area(tags)):
            pages.append(PageLocation(frame, max(full)[1]))
        elif _is_picture(tags):
            pages.append(PageLocation(frame))
    return pages or [PageLocation(0)]


def starting_at(stream: IO[bytes], offset: int) -> IO[bytes]:
    """A copy of the file whose first frame is the directory at `offset`, since Pillow cannot seek to one."""
    header = _header(stream)
    pointer = struct.pack(_byte_order(header) + ("Q" if len(header) == 16 else "I"), offset)
    return io.BytesIO(header[: -len(pointer)] + pointer + stream.read())


def _header(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    header = stream.read(8)
    return header + stream.read(8) if header[2:4] in _BIG_TIFF_VERSIONS else header


def _directory(stream: IO[bytes], offset: int) -> ImageFileDirectory_v2:
    tags = ImageFileDirectory_v2(_header(stream))
    stream.seek(offset)
    tags.load(stream)
    return tags


def _directories(stream: IO[bytes]) -> Iterator[tuple[int, ImageFileDirectory_v2]]:
    offset, seen = ImageFileDirectory_v2(_header(stream)).next, set()
    while offset and offset not in seen:  # A damaged file may loop.
        seen.add(offset)
        tags = _directory(stream, offset)
        yield offset, tags
        offset = tags.next


def _child_offsets(stream: IO[bytes], offset: int, tags: ImageFileDirectory_v2) -> tuple[int, ...]:
    header = _header(stream)
    if Base.SubIFDs in tags or len(header) == 8:
        found = tags.get(Base.SubIFDs, ())
        return found if isinstance(found, tuple) else (found,)
    # In a BigTIFF, this tag has a type that Pillow skips, so read it directly.
    order = _byte_order(header)
    stream.seek(offset)
    (count,) = struct.unpack(f"{order}Q", stream.read(8))
    for tag, _, length, value in struct.iter_unpack(f"{order}2H2Q", stream.read(20 * count)):
        if tag == Base.SubIFDs and length == 1:
            return (value,)
        if tag == Base.SubIFDs:
            stream.seek(value)
            return struct.unpack(f"{order}{length}Q", stream.read(8 * length))
    return ()


def _byte_order(header: bytes) -> str:
    return "<" if header.startswith(b"II") else ">"


def _is_picture(tags: ImageFileDirectory_v2) -> bool:
    return not tags.get(Base.NewSubfileType, 0) & _REDUCED_OR_MASK and tags.get(Base.SubfileType) != _REDUCED


def _area(tags: ImageFileDirectory_v2) -> int:
    return tags.get(Base.ImageWidth, 0) * tags.get(Base.ImageLength, 0)
