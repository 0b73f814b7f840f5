"""The limit on a page's pixels, and errors that name the image."""

import contextlib
import threading
from collections.abc import Iterator

from PIL import Image, UnidentifiedImageError

from facesieve.errors import ImageError, cause_of

MAX_PIXELS = 300_000_000
"""The default limit on a page's pixels."""

_HIGHEST_PILLOW_LIMIT = 2**31  # Its AVIF decoder passes half of it as a C int.


class _PillowLimit:
    """Manages Pillow's own pixel limit. It is global to the process, and by default warns from 89 megapixels."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[int] = []
        self._original = self._current = Image.MAX_IMAGE_PIXELS

    @contextlib.contextmanager
    def at_least(self, pixels: float) -> Iterator[None]:
        """Keep the limit at `pixels` or more inside the block. The last thread to leave restores it."""
        request = int(min(pixels, _HIGHEST_PILLOW_LIMIT))
        with self._lock:
            self._requests.append(request)
            self._update()
        try:
            yield
        finally:
            with self._lock:
                self._requests.remove(request)
                self._update()

    def _update(self) -> None:
        if self._current != Image.MAX_IMAGE_PIXELS:  # The program has set a limit of its own.
            self._original = Image.MAX_IMAGE_PIXELS
        self._current = None if self._original is None else max([self._original, *self._requests])
        Image.MAX_IMAGE_PIXELS = self._current


pillow_limit = _PillowLimit()


def require_within(size: tuple[int, ...], max_pixels: int) -> None:
    if size[0] * size[1] > max_pixels:
        raise ImageError(
            f"{size[0]}x{size[1]} pixels are over the limit of {max_pixels:,}; raise max_pixels to allow it"
        )


@contextlib.contextmanager
def naming_image_errors(name: object, max_pixels: int = MAX_PIXELS) -> Iterator[None]:
    """Turn what a decoder raises into an `ImageError` that names the image."""
    try:
        yield
    except UnidentifiedImageError as error:
        raise ImageError(f"{name}: not an image, or of an unknown format") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        message = f"its pixels are over the limit of {max_pixels:,}; raise max_pixels to allow it"
        raise ImageError(f"{name}: {message}") from error
    except Exception as error:  # Decoders raise nearly every type on a damaged file.
        raise ImageError(f"{name}: {cause_of(error).strip().removeprefix(f'{name}: ')}") from error
