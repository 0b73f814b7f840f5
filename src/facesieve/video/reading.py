"""Decoding a video file into frames as displayed."""

import contextlib
import itertools
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.arrays import Array, Bytes
from facesieve.errors import FacesieveError, ImageError, cause_of, needing_extra
from facesieve.files import PathLike, is_special
from facesieve.images.limits import MAX_PIXELS, require_within
from facesieve.video.containers import is_whole

with needing_extra("video"):
    import av
    from av.video.reformatter import VideoReformatter

_DAMAGED = "the file is truncated or damaged"
_COVER_ART = av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails
_DEFAULT_RATE = 25

_this_thread = threading.local()


@dataclass(frozen=True)
class Orientation:
    """How a player turns and mirrors the stored pixels."""

    transposes: bool = False
    flips_rows: bool = False
    flips_columns: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # A stored pixel at (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
        return cls(True, b < 0, c < 0) if abs(b) > abs(a) else cls(False, d < 0, a < 0)

    def apply(self, stored: Array) -> Array:
        """A view of (rows, columns, ...) pixels as displayed."""
        turned = stored.swapaxes(0, 1) if self.transposes else stored
        return turned[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]


@dataclass(frozen=True)
class Frame:
    video: "VideoFile"
    index: int
    ticks: int  # Its timestamp, in units of the video's `time_base`.
    decoded: av.VideoFrame

    @property
    def time(self) -> float:
        return float(self.ticks * self.video.time_base)

    def rgb(self) -> Bytes:
        """(height, width, 3), as displayed."""
        return self.video.orientation.apply(self.converted("rgb24").to_ndarray())

    def converted(self, pixel_format: str, **colours: int) -> av.VideoFrame:
        """The stored pixels in another format. A recording may change size midway; its frames get the first one's."""
        first = self.video.first
        return convert(self.decoded, width=first.width, height=first.height, format=pixel_format, **colours)


def convert(frame: av.VideoFrame, **target: Any) -> av.VideoFrame:
    """`frame.reformat`, which would set up a new converter for every frame, and start threads for it."""
    if not hasattr(_this_thread, "reformatter"):
        _this_thread.reformatter = VideoReformatter()
    return _this_thread.reformatter.reformat(frame, threads=1, **target)


class VideoFile(contextlib.AbstractContextManager["VideoFile"]):
    """An open video, whose frames can be read once. Of several video streams, it has the one that a player shows."""

    def __init__(self, path: PathLike, threads: int = 1, max_pixels: int = MAX_PIXELS) -> None:
        self.path = path
        with self.guard(), contextlib.ExitStack() as closing:
            if is_special(path):
                raise ImageError("a video must be a regular file")
            file = closing.enter_context(Path(path).open("rb"))
            if not is_whole(file):
                raise ImageError(_DAMAGED)
            file.seek(0)
            self.container = closing.enter_context(_open_container(file))
            self.stream = _main_stream(self.container)
            require_within((self.stream.cctx.width, self.stream.cctx.height), max_pixels)
            self.stream.cctx.thread_type, self.stream.cctx.thread_count = "AUTO", threads
            self.time_base = Fraction(self.stream.time_base.numerator, self.stream.time_base.denominator)
            rate = self.stream.guessed_rate or self.stream.average_rate
            self.rate = Fraction(rate.numerator, rate.denominator) if rate else Fraction(_DEFAULT_RATE)

            # Only a decoded frame tells the orientation and the colours for certain.
            self._items, self._early_items = self._decode(), []
            for item in self._items:
                self._early_items.append(item)
                if isinstance(item, av.VideoFrame):
                    self.first = item
                    break
            else:
                raise ImageError("it has no frames")
            self.orientation = Orientation.of(self.first)
            self._closing = closing.pop_all()

    def __exit__(self, *error: Any) -> None:
        self._closing.close()

    @property
    def size(self) -> tuple[int, int]:
        """The width and height as displayed."""
        first = self.first
        return (first.height, first.width) if self.orientation.transposes else (first.width, first.height)

    @property
    def expected_frames(self) -> int | None:
        """An estimate, for showing progress."""
        return self.stream.frames or round((self.container.duration or 0) / av.time_base * self.rate) or None

    def frames(self, on_audio: Callable[[Any], None] | None = None) -> Iterator[Frame]:
        """Yield every frame. `on_audio` is called with each packet of sound, in its place between them."""
        index, previous = 0, None
        for item in itertools.chain(self._early_items, self._items):
            if isinstance(item, av.VideoFrame):
                ticks = item.pts
                if ticks is None:
                    ticks = 0 if previous is None else previous + round(1 / (self.rate * self.time_base))
                if previous is not None:  # Some recorders give two frames one time, which no encoder accepts.
                    ticks = max(ticks, previous + 1)
                yield Frame(self, index, ticks, item)
                index, previous = index + 1, ticks
            elif on_audio:
                on_audio(item)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Turn what the decoder raises into an `ImageError` that names the file."""
        try:
            yield
        except (av.InvalidDataError, av.EOFError) as error:
            raise ImageError(f"{self.path}: {_DAMAGED}") from error
        except (av.FFmpegError, OSError, FacesieveError) as error:
            raise ImageError(f"{self.path}: {cause_of(error).removeprefix(f'{self.path}: ')}") from error

    def _decode(self) -> Iterator[Any]:
        """Yield decoded frames, and undecoded packets of sound."""
        with self.guard():
            for packet in self.container.demux([self.stream, *self.container.streams.audio]):
                if packet.is_corrupt:
                    raise ImageError(_DAMAGED)
                if packet.stream.type == "video":
                    for frame in packet.decode():
                        if frame.is_corrupt:
                            raise ImageError(_DAMAGED)
                        yield frame
                elif packet.size:  # The demuxer ends each stream with an empty packet.
                    yield packet


def _open_container(file: Any) -> Any:
    try:
        # Other formats, such as playlists, could make FFmpeg read other files or addresses.
        return av.open(file, "r", container_options={"format_whitelist": "mov,matroska"})
    except (av.FFmpegError, OSError) as error:
        raise ImageError("not an MP4, MOV, MKV or WebM video, or a damaged one") from error


def _main_stream(container: Any) -> Any:
    films = [stream for stream in container.streams.video if not stream.disposition & _COVER_ART]
    if not films:
        raise ImageError("it holds no video")
    best = container.streams.best("video")
    stream = best if best in films else films[0]
    if stream.cctx is None:
        raise ImageError("its video is in a format that PyAV cannot decode")
    return stream


def planes_of(frame: av.VideoFrame) -> list[Array]:
    """A (rows, columns) view of each plane of a frame in a planar format."""
    sample = np.dtype("<u2" if frame.format.components[0].bits > 8 else "u1")
    return [np.frombuffer(p, sample).reshape(p.height, -1)[:, : p.width] for p in frame.planes]  # type: ignore[call-overload]
