"""Drawing detections on an image."""

import unicodedata
from collections.abc import Sequence

from PIL import Image

from facesieve.editing.given_boxes import Boxes, as_detections
from facesieve.images import ChannelOrder, ImageLike, read_editable
from facesieve.images.colour import to_srgb

_LANDMARK_COLOUR, _TEXT_COLOUR = "#ff1744", "black"
# All are light enough for black text. More classes than these use them again.
_CLASS_COLOURS = (
    *("#00e676", "#ff9100", "#40c4ff", "#ff80ff", "#ffff00", "#ff5252"),
    *("#b388ff", "#ffffff", "#64ffda", "#c49a6c", "#9eb800", "#ffc4c4"),
)


def draw(
    image: ImageLike, detections: Boxes, channels: ChannelOrder = "rgb", *, classes: Sequence[str] | None = None
) -> Image.Image:
    """Return an sRGB copy of the image with the boxes, confidences and landmarks drawn on it. It has no metadata.

    Each class gets its own colour and, unless it is only "face", its name. Pass the model's `labels` as `classes` to
    keep each class's colour the same from image to image; the name is then left out if the model has one class.
    """
    from PIL import ImageDraw  # Loads FreeType, which detecting does not need.

    picture = to_srgb(read_editable(image, channels)[0])
    picture.info.clear()
    pen = ImageDraw.Draw(picture)
    records = as_detections(detections, picture.size).to_records()
    found = sorted({record.get("label", "") for record in records})
    names = list(dict.fromkeys([*(() if classes is None else classes), *found]))
    shows_names = names != ["face"] if classes is None else len(names) > 1
    for record in reversed(records):
        left, top, _, bottom = record["box"]
        label = record.get("label", "")
        colour = _CLASS_COLOURS[names.index(label) % len(_CLASS_COLOURS)]
        line_width = max(round(min((bottom - top) / 30, max(picture.size) / 250)), 1)
        pen.rectangle(record["box"], outline=colour, width=line_width)
        for point in record["landmarks"] or ():
            pen.circle(point, line_width, fill=_LANDMARK_COLOUR)
        words = [_drawable(label, names.index(label) + 1)] if shows_names and label else []
        words += [f"#{record['track']}"] if "track" in record else []
        text, font_size = " ".join([*words, f"{record['confidence']:.2f}"]), 4 + 5 * line_width
        text_width, text_height = pen.textlength(text, font_size=font_size), 1.1 * font_size
        text_left, text_top = max(min(left, picture.width - text_width), 0), max(top - text_height, 0)
        pen.rectangle([text_left, text_top, text_left + text_width, text_top + text_height], fill=colour)
        pen.text((text_left, text_top), text, fill=_TEXT_COLOUR, font_size=font_size)
    return picture


def _drawable(label: str, number: int) -> str:
    """Pillow's own font has only ASCII. So accents are dropped, and a name in another script gives way to a number."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", label.replace("ß", "ss")) if not unicodedata.combining(c))
    return plain if plain.isascii() and plain.isprintable() else f"class {number}"
