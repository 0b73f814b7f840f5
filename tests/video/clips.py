"""Writing and reading small clips."""

import json
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

_OPTIONS = {
    "libx264": {"preset": "superfast", "crf": "12"},
    "libx265": {"preset": "ultrafast", "crf": "12", "x265-params": "log-level=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "10", "b": "0"},
}


def write_clip(name, frames, *, times=None, codec=None, pixel_format="yuv420p", sound=None, prepare=None, **options):
    """`times` are in milliseconds. `prepare` is called with the container and the video stream."""
    codec = codec or ("libvpx-vp9" if str(name).endswith(".webm") else "libx264")
    with av.open(f"file:{name}", "w", container_options=options) as output:
        stream = output.add_stream(codec, 25, options=_OPTIONS.get(codec, {}))
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = pixel_format
        stream.time_base = stream.cctx.time_base = Fraction(1, 1000)
        audio = output.add_stream(sound, 48000, layout="mono") if sound else None
        if prepare:
            prepare(output, stream)
        for pixels, time in zip(frames, times or range(0, 40 * len(frames), 40), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(format=pixel_format, dst_color_range=stream.cctx.color_range)
            for tag in ("colorspace", "color_primaries", "color_trc"):
                setattr(frame, tag, getattr(stream.cctx, tag))
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(12000, dtype=np.float32)[None] / 9), "flt", "mono")
            tone.sample_rate, tone.pts = 48000, 0
            output.mux([*audio.encode(tone), *audio.encode()])


def decode(name):
    with av.open(f"file:{name}") as container:
        return list(container.decode(video=0))


def rgb_frames(name):
    return np.array([frame.to_ndarray(format="rgb24") for frame in decode(name)], int)


def sound_of(name):
    with av.open(f"file:{name}") as container:
        return [(round(frame.time, 3), frame.to_ndarray().tobytes()) for frame in container.decode(audio=0)]


def write_boxes(name, frame_count, *boxes):
    found = [{"box": box} for box in boxes]
    records = [{"path": str(name), "frame": frame, "detections": found} for frame in range(frame_count)]
    Path("boxes.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")


def panned(picture, count, step=4, size=(240, 200)):
    """Frames in which the picture moves left by `step` pixels at a time."""
    return [np.asarray(picture)[: size[1], step * number : step * number + size[0]] for number in range(count)]
