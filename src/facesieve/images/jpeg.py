"""JPEG files that lack their end marker, as some phones' panoramas do."""

import io
import re

from PIL import Image

_START_OF_SCAN, _END = b"\xff\xda", b"\xff\xd9"
# Any marker but a restart ends a scan.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]|\Z")
# Tables, a restart interval or another scan, each with a length that it can have.
_BETWEEN_SCANS = re.compile(rb"\xff(\xc4[\x00-\x08]|\xdb[\x00-\x02]|[\xda\xdd]\x00)")
# Arbitrary data for the present restart interval and for whichever comes next.
_FILLER = b"".join(bytes(range(1, 255)) + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8)) * 2


def with_end_marker(content: bytes) -> bytes | None:
    """The file up to the end of its last scan, properly ended; None if some of its pixels are missing."""
    scans = content[: _end_of_scans(content)]
    # The decoder silently makes up what is missing. A whole picture does not depend on what follows it.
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
