"""From whatever a caller has to pixels as displayed, and back to files."""

from facesieve.images.decoding import measure
from facesieve.images.limits import MAX_PIXELS
from facesieve.images.pixels import ChannelOrder
from facesieve.images.reading import ImageLike, Page, read_editable, read_gray, read_page, read_pages, read_picture

__all__ = [
    "MAX_PIXELS",
    "ChannelOrder",
    "ImageLike",
    "Page",
    "measure",
    "read_editable",
    "read_gray",
    "read_page",
    "read_pages",
    "read_picture",
]
