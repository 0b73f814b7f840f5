"""The two families of video file: MP4 and MOV, and Matroska and WebM.

FFmpeg reads as much of a cut-off file as it can, and says nothing of the rest. So their structure is checked here.
"""

import os
from pathlib import Path
from typing import IO

from facesieve.files import PathLike

VIDEO_SUFFIXES = frozenset(".m4v .mkv .mov .mp4 .webm".split())

_MATROSKA_START = b"\x1a\x45\xdf\xa3"
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_MEDIA_BOXES = b"mdat", b"moov", b"moof"


def is_video(path: PathLike) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def is_whole(file: IO[bytes]) -> bool:
    """Whether every part of the file is as long as its header says."""
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    check = _is_whole_matroska if file.read(4) == _MATROSKA_START else _is_whole_mp4
    return check(file, length)


def _is_whole_mp4(file: IO[bytes], length: int) -> bool:
    position = 0
    while position + 8 <= length:
        file.seek(position)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        size = int.from_bytes(header[8:]) if size == 1 else size
        if size < 8:  # A size of 0 means "to the end of the file".
            return True
        position += size
        if position > length:
            return header[4:8] not in _MEDIA_BOXES  # Some phones append data of their own.
    return True


def _is_whole_matroska(file: IO[bytes], length: int) -> bool:
    """Walk over the elements down to each frame. A live recording states no size for its segment and its clusters."""
    position, end = 0, length
    while position < end:
        file.seek(position)
        name, size_bytes = _read_variable_integer(file), _read_variable_integer(file)
        if not name or len(name) > 4 or not size_bytes:
            return False
        unknown = (1 << 7 * len(size_bytes)) - 1
        size, position = int.from_bytes(size_bytes) & unknown, file.tell()
        if size != unknown and position + size > end:
            return False
        if name == _SEGMENT and size != unknown:
            end = position + size
        if name not in (_SEGMENT, _CLUSTER):
            position += size
    return position == end


def _read_variable_integer(file: IO[bytes]) -> bytes:
    """Its bytes, or none if it is not valid. The leading zeros of the first byte say how many more follow."""
    first = file.read(1)
    more = 8 - int.from_bytes(first).bit_length()
    rest = file.read(more)
    return first + rest if more < 8 and len(rest) == more else b""
