"""JPEG files that lack their end marker, as some phones' panoramas do."""

import io
import re

from PIL import Image

_START_OF_SCAN, _END = b"\xff\xda", b"\xff\xd9"
# Any marker but a restart ends a scan.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]|\Z")
# What can follow a scan: tables, a restart interval or another scan, each with a plausible length.
_BETWEEN_SCANS = re.compile(rb"\xff(\xc4[\x00-\x08]|\xdb[\x00-\x02]|[\xda\xdd]\x00)")
# Arbitrary data for the current restart interval and for whichever comes next.
_FILLER = b"".join(bytes(range(1, 255)) + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8)) * 2


def with_end_marker(content: bytes) -> bytes | None:
    """Cut the file after its last scan and add the end marker. Return None if some of its pixels are missing."""
    scans = content[: _end_of_scans(content)]
    # The decoder silently invents missing pixels. So decode with two endings: a complete image is the same with both.
    ended, filled = (Image.open(io.BytesIO(scans + tail), formats=["JPEG"]) for tail in (_END, _FILLER + _END))
    return scans + _END if ended.tobytes() == filled.tobytes() else None


def _end_of_scans(content: bytes) -> int:
    position, is_in_scans = 2, False
    while True:
        position = next(_MARKER.finditer(content, position)).start()
        if position == len(content) or (is_in_scans and not _BETWEEN_SCANS.match(content, position)):
            return position
        is_in_scans |= content.startswith(_START_OF_SCAN, position)
        position += 2 + int.from_bytes(content[position + 2 : position + 4])
