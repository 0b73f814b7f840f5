"""Pictures of detections."""

from PIL import Image

from facesieve.given_boxes import Boxes, as_detections
from facesieve.images import ChannelOrder, ImageLike, read_editable
from facesieve.images.colour import to_srgb

_BOX, _POINT, _TEXT = "#00e676", "#ff1744", "black"


def draw(image: ImageLike, detections: Boxes, channels: ChannelOrder = "rgb") -> Image.Image:
    """An sRGB copy of the image as displayed, with boxes, confidences and landmarks, and no metadata."""
    from PIL import ImageDraw  # Loads FreeType, which detecting does not need.

    picture = to_srgb(read_editable(image, channels)[0])
    picture.info.clear()
    pen = ImageDraw.Draw(picture)
    for record in reversed(as_detections(detections, picture.size).to_records()):
        left, top, _, bottom = record["box"]
        line = max(round(min((bottom - top) / 30, max(picture.size) / 250)), 1)
        pen.rectangle(record["box"], outline=_BOX, width=line)
        for point in record["landmarks"] or ():
            pen.circle(point, line, fill=_POINT)
        text, size = f"{record['confidence']:.2f}", 4 + 5 * line
        corner = left, max(top - 1.1 * size, 0)
        pen.rectangle([*corner, left + pen.textlength(text, font_size=size), corner[1] + 1.1 * size], fill=_BOX)
        pen.text(corner, text, fill=_TEXT, font_size=size)
    return picture
