"""Decoding files, arrays and PIL images to pixels, and encoding pictures to files.

A *page* is one image in a file: a photo, a page of a TIFF or a frame of an animation. A *picture* is a PIL image.
*As displayed* means as a viewer shows it, with the EXIF orientation applied.
"""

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
