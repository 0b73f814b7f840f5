"""Writing GIF files a frame at a time, with their colours unchanged."""

import itertools
from collections.abc import Iterable
from typing import IO, Any

from PIL import GifImagePlugin, Image

_RESTORE_BACKGROUND = 2  # The disposal method: each frame is a whole picture.


def write_gif(stream: IO[bytes], first: Image.Image, others: Iterable[Image.Image] | None) -> None:
    """Write the frames as a GIF. Pillow's `save` would shift the colours of every frame that has transparency."""
    header, _ = GifImagePlugin.getheader(
        Image.new("P", first.size), info={"loop": first.info.get("loop"), "disposal": _RESTORE_BACKGROUND}
    )
    stream.writelines(header)
    for frame in itertools.chain([first], others or ()):
        indexed, options = _with_palette(frame)
        options |= {"duration": frame.info.get("duration", 0), "disposal": _RESTORE_BACKGROUND}
        stream.writelines(GifImagePlugin.getdata(indexed, include_color_table=True, **options))
    stream.write(b";")


def _with_palette(frame: Image.Image) -> tuple[Image.Image, dict[str, Any]]:
    """Quantise by median cut, which is exact if the colours fit the palette. Pillow's method for RGBA is not."""
    if not frame.has_transparency_data:
        return frame.convert("RGB").quantize(256, Image.Quantize.MEDIANCUT), {}
    is_transparent = frame.getchannel("A").point([255] * 128 + [0] * 128)
    colours = frame.convert("RGB")
    # Give transparent pixels a colour that is already in use, so that they take no palette entry.
    first_opaque = max(0, is_transparent.tobytes().find(0))
    colours.paste(colours.getpixel((first_opaque % frame.width, first_opaque // frame.width)) or 0, mask=is_transparent)
    indexed = colours.quantize(255, Image.Quantize.MEDIANCUT)
    palette = indexed.getpalette() or []
    indexed.putpalette([*palette, 0, 0, 0])
    indexed.paste(len(palette) // 3, mask=is_transparent)
    return indexed, {"transparency": len(palette) // 3}
