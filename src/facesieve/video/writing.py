"""Writing an edited copy of a video.

The copy starts empty, and gets only what is named here. Its frames are new too, since a decoded frame carries the
camera's own data. So a location, cover art, subtitles or a second view cannot come along.
"""

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from facesieve.arrays import Array, Bytes
from facesieve.errors import ImageError, cause_of
from facesieve.text import printable
from facesieve.video.reading import Frame, VideoFile, convert, planes_of

log = logging.getLogger("facesieve")

_MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}

# The quality is high enough that a viewer sees no loss. Without B-frames, each frame is stored with its own duration.
# Without `cpu-independent`, x264's AVX-512 code can write other bytes in each run.
_ENCODER_OPTIONS = {
    "libx264": {"crf": "18", "preset": "veryfast", "bf": "0", "x264-params": "cpu-independent=1"},
    "libx265": {"crf": "18", "preset": "ultrafast", "x265-params": "bframes=0:log-level=none"},
    "libvpx-vp9": {"crf": "22", "b": "0", "deadline": "realtime", "cpu-used": "7", "row-mt": "1"},
    "libsvtav1": {"crf": "22", "preset": "10"},
}

_MP4_TAGS = frozenset("artist copyright creation_time date".split())  # These have a place of their own in an MP4.
_PUBLISHABLE_TAGS = _MP4_TAGS.union(
    ["author", "make", "model"]
    + [f"com.apple.quicktime.{name}" for name in "artist author copyright creationdate make model".split()]
    + ["com.android.manufacturer", "com.android.model"]
)
_RGB_MATRIX, _BT709_MATRIX = 0, 1  # Codes of ITU-T H.273.
_LIMITED_RANGE, _FULL_RANGE = 1, 2


@dataclass(frozen=True)
class Canvas:
    """A new frame as displayed, for an editor to change."""

    frame: av.VideoFrame

    @property
    def planes(self) -> list[Array]:
        """Writable views of the luma plane and the two chroma planes."""
        return planes_of(self.frame)

    def replace_with(self, rgb: Bytes) -> None:
        source = av.VideoFrame.from_ndarray(rgb, "rgb24")
        colours = {"dst_colorspace": self.frame.colorspace, "dst_color_range": self.frame.color_range}
        converted = convert(source, format=self.frame.format.name, **colours)
        for plane, pixels in zip(self.planes, planes_of(converted), strict=True):
            plane[:] = pixels


def output_suffix(video: VideoFile) -> str:
    """The input's extension, unless it is wrong for what the file holds. The sound then still fits the container."""
    suffix, is_matroska = Path(video.path).suffix.lower(), "matroska" in video.container.format.name
    if is_matroska:  # Browsers record H.264 into files that they name .webm.
        return (
            ".webm" if suffix == ".webm" and video.stream.cctx.codec.canonical_name in ("vp8", "vp9", "av1") else ".mkv"
        )
    return suffix if suffix in (".mp4", ".m4v", ".mov") else ".mp4"


def write_edited(
    video: VideoFile,
    target: Path,
    edit: Callable[[Frame, Canvas], None],
    *,
    threads: int,
    keep_metadata: bool = False,
    watch: Callable[[Iterator[Frame]], Iterable[Frame]] = iter,
) -> bool:
    """Write the video to `target`, with `edit` applied to each frame. Return whether the copy has sound.

    The frames pass through `watch`, which can show progress.
    """
    muxer = _MUXERS[output_suffix(video)]
    tags = _publishable(video.container.metadata) if keep_metadata else {}
    options = _muxer_options(muxer, video.time_base, has_other_tags=bool(tags.keys() - _MP4_TAGS))
    with _naming_errors(video), av.open(f"file:{target}", "w", format=muxer, container_options=options) as output:
        output.metadata.update(tags)
        encoder = _Encoder(output, video, muxer, threads)
        sound = _add_sound(output, video)

        def copy_sound(packet: Any) -> None:
            if stream := sound.get(packet.stream.index):
                packet.stream = stream
                output.mux(packet)

        for frame in watch(video.frames(copy_sound)):
            canvas = encoder.canvas_for(frame)
            edit(frame, canvas)
            encoder.encode(canvas.frame)
        encoder.encode(None)
    return bool(sound)


class _Encoder:
    """Encodes frames as displayed, with the source's times, bit depth and colour tags."""

    def __init__(self, output: Any, video: VideoFile, muxer: str, threads: int) -> None:
        self._output, self._video = output, video
        self._durations: dict[int | None, int] = {}  # Of the frames that are inside the encoder, by their timestamps.
        is_deep = video.first.format.components[0].bits > 8
        codec = ("libvpx-vp9", "libsvtav1")[is_deep] if muxer == "webm" else ("libx264", "libx265")[is_deep]
        os.environ.setdefault("SVT_LOG", "1")  # The AV1 encoder would print its settings.
        self._stream = output.add_stream(codec, video.rate, options=_ENCODER_OPTIONS[codec])
        self._stream.time_base = video.time_base
        context = self._stream.cctx
        context.width, context.height = video.size
        context.time_base, context.thread_type, context.thread_count = video.time_base, "AUTO", threads
        # H.264 and HEVC can halve the chroma planes only if the sides are even.
        needs_full_chroma = muxer != "webm" and any(side % 2 for side in video.size)
        context.pix_fmt = self._format = ("yuv444p" if needs_full_chroma else "yuv420p") + "10le" * is_deep
        self._colours = _colour_tags(video.first)
        for name, value in self._colours.items():
            setattr(context, name, value)
        if aspect := video.stream.sample_aspect_ratio:
            sides = (aspect.numerator, aspect.denominator)[:: -1 if video.orientation.transposes else 1]
            context.sample_aspect_ratio = Fraction(*sides)
        if codec == "libx265" and muxer != "matroska":
            context.codec_tag = "hvc1"  # Apple's players need this name.

    def canvas_for(self, source: Frame) -> Canvas:
        video = self._video
        frame = av.VideoFrame(*video.size, self._format)
        frame.pts, frame.time_base = source.ticks, video.time_base
        for name, value in self._colours.items():
            setattr(frame, name, value)
        self._durations[frame.pts] = source.decoded.duration or round(1 / (video.rate * video.time_base))
        colours = {"dst_colorspace": frame.colorspace, "dst_color_range": frame.color_range}
        stored = source.converted(self._format, **colours)
        for plane, pixels in zip(planes_of(frame), planes_of(stored), strict=True):
            plane[:] = video.orientation.apply(pixels)
        return Canvas(frame)

    def encode(self, frame: av.VideoFrame | None) -> None:
        """None flushes the encoder."""
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._output.mux(packet)


def _colour_tags(frame: av.VideoFrame) -> dict[str, int]:
    tags = {name: getattr(frame, name) for name in ("color_primaries", "color_trc", "colorspace", "color_range")}
    if frame.format.is_rgb or frame.colorspace == _RGB_MATRIX:  # The copy is always YUV.
        return tags | {"colorspace": _BT709_MATRIX, "color_range": _LIMITED_RANGE}
    return tags | {"color_range": _FULL_RANGE} if frame.format.name.startswith(("yuvj", "gray")) else tags


def _add_sound(output: Any, video: VideoFile) -> dict[int, Any]:
    """Add a stream for each of the video's sound tracks, and return them by the index of the original."""
    copies = {}
    for stream in video.container.streams.audio:
        if stream.cctx is None:  # Such as an iPhone's spatial audio, which comes beside a stereo track.
            log.warning("%s: a sound track in an unknown format is left out", printable(str(video.path)))
            continue
        copy = copies[stream.index] = output.add_stream_from_template(stream)
        copy.metadata.clear()
        copy.metadata.update({"language": stream.language} if stream.language else {})
        copy.disposition = stream.disposition
    return copies


def _publishable(tags: Mapping[str, str]) -> dict[str, str]:
    kept = {name.lower(): value for name, value in tags.items() if name.lower() in _PUBLISHABLE_TAGS}
    if "creation_time" in kept:  # If a file states it twice, FFmpeg joins the two.
        kept["creation_time"] = kept["creation_time"].partition(";")[0]
    return kept


def _muxer_options(muxer: str, time_base: Fraction, *, has_other_tags: bool) -> dict[str, str]:
    options = {"fflags": "+bitexact"}  # No random ids, so that the same command can run twice.
    if muxer in ("mp4", "mov"):
        ticks = str(time_base.denominator)
        options |= {"video_track_timescale": ticks, "movie_timescale": ticks, "strict": "experimental"}
        # With its index first, a file can play while it downloads.
        options["movflags"] = "+faststart" + "+use_metadata_tags" * has_other_tags
    else:
        options["avoid_negative_ts"] = "disabled"  # Otherwise sound that starts before 0 would shift every frame.
    return options


@contextlib.contextmanager
def _naming_errors(video: VideoFile) -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except (av.FFmpegError, OSError, ValueError) as error:
        raise ImageError(f"{video.path}: its copy cannot be written: {cause_of(error)}") from error
