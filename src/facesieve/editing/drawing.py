"""Drawing detections on an image."""

from PIL import Image

from facesieve.editing.given_boxes import Boxes, as_detections
from facesieve.images import ChannelOrder, ImageLike, read_editable
from facesieve.images.colour import to_srgb

_BOX_COLOUR, _LANDMARK_COLOUR, _TEXT_COLOUR = "#00e676", "#ff1744", "black"


def draw(image: ImageLike, detections: Boxes, channels: ChannelOrder = "rgb") -> Image.Image:
    """Return an sRGB copy of the image with the boxes, confidences and landmarks drawn on it. It has no metadata."""
    from PIL import ImageDraw  # Loads FreeType, which detecting does not need.

    picture = to_srgb(read_editable(image, channels)[0])
    picture.info.clear()
    pen = ImageDraw.Draw(picture)
    for record in reversed(as_detections(detections, picture.size).to_records()):
        left, top, _, bottom = record["box"]
        line_width = max(round(min((bottom - top) / 30, max(picture.size) / 250)), 1)
        pen.rectangle(record["box"], outline=_BOX_COLOUR, width=line_width)
        for point in record["landmarks"] or ():
            pen.circle(point, line_width, fill=_LANDMARK_COLOUR)
        text, font_size = f"{record['confidence']:.2f}", 4 + 5 * line_width
        text_width, text_height = pen.textlength(text, font_size=font_size), 1.1 * font_size
        text_top = max(top - text_height, 0)
        pen.rectangle([left, text_top, left + text_width, text_top + text_height], fill=_BOX_COLOUR)
        pen.text((left, text_top), text, fill=_TEXT_COLOUR, font_size=font_size)
    return picture
