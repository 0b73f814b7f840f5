"""Video: how steadily `blur` covers faces, the speed of `detect`, `blur` beside deface, and memory.

The ground truth comes from a camera that pans and zooms over boxed photos, with a cut from each to the next.
"""

import tempfile
import time
from pathlib import Path

import av
import numpy as np
from anonymising import COVERED, FACESIEVE, covered_fractions, damage, parser_with_peer, timed
from measuring import command, read
from PIL import Image

import facesieve
from facesieve.collection.blur_frames import faces_in_video
from facesieve.collection.videos import VideoTask
from facesieve.editing.blur_search import BlurSearch
from facesieve.editing.covering import patches
from facesieve.editing.patches import Look
from facesieve.geometry import ious, sizes

RATE, SHOT_FRAMES, SIZE = 30, 60, (768, 432)
FULL_HD = 1920, 1080


def camera_path(photo_size, rng, frames=SHOT_FRAMES):
    """For each frame, the part of the photo in view. It moves between two random views, and shakes a little."""
    widest = min(photo_size[0], photo_size[1] * SIZE[0] / SIZE[1]) - 8
    views = []
    for zoom in rng.permutation([rng.uniform(1, 1.2), rng.uniform(1.4, 2)]):
        size = np.array(SIZE) / SIZE[0] * widest / zoom
        corner = 4 + rng.uniform(0, 1, 2) * (np.subtract(photo_size, 8) - size)
        views.append(np.r_[corner, corner + size])
    return np.linspace(*views, frames) + np.tile(rng.uniform(-1, 1, (frames, 2)), 2)


def write_clip(path, pictures, size):
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", RATE, options={"crf": "21", "preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = size
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_image(picture)))
        output.mux(stream.encode())


def filmed(photo, views, size):
    return (photo.resize(size, Image.Resampling.BILINEAR, tuple(view)) for view in views)


def painted_by(faces):
    painted = np.zeros(SIZE[::-1], bool)
    for (left, top, right, bottom), opacity in patches(faces, None, Look(), SIZE):
        painted[top:bottom, left:right] |= opacity > 0.5
    return painted


def steadiness(examples, clip):
    """A face counts in the frames in which at least half of its box is in view."""
    rng = np.random.default_rng(0)
    photos = [Image.fromarray(example.image).convert("RGB") for example in examples]
    paths = [camera_path(photo.size, rng) for photo in photos]
    write_clip(clip, (frame for shot in zip(photos, paths, strict=True) for frame in filmed(*shot, SIZE)), SIZE)
    detected = facesieve.detect_video(clip)
    followed = faces_in_video(VideoTask(clip, clip, {}), BlurSearch.of(facesieve.load(), {}))
    rows, damages, shots_of_track = [], [], {}
    for shot, (example, views) in enumerate(zip(examples, paths, strict=True)):
        frames = []
        for view, found, faces in zip(views, detected, followed, strict=False):
            every_box = (example.boxes - np.tile(view[:2], 2)) * SIZE[0] / (view[2] - view[0])
            whole = every_box[~example.ignored]
            boxes = whole.clip(0, SIZE * 2)
            is_shown = sizes(boxes).prod(1) >= sizes(whole).prod(1) / 2
            is_found = (ious(boxes, found.detections.xyxy) > 0.35).any(1)
            painted = painted_by(faces.detections)
            frames.append([is_shown, is_shown & is_found, is_shown & (covered_fractions(painted, boxes) >= COVERED)])
            damages.append(damage(painted, every_box))
            for track in faces.detections.track_ids:
                shots_of_track.setdefault(track, set()).add(shot)
        rows.append(np.sum(frames, axis=0))
    shown, found, covered = np.hstack(rows)
    print(
        "| Faces | Count | Frames in which `detect` finds them, % | In which `blur` covers them, % |\n|---|--:|--:|--:|"
    )
    for name, kept in (("Ever found by `detect`", found > 0), ("Ever covered", covered > 0), ("All", shown > 0)):
        print(
            f"| {name} | {kept.sum()} |",
            *(f"{100 * n[kept].sum() / shown[kept].sum():.1f} |" for n in (found, covered)),
        )
    crossing = sum(len(shots) > 1 for shots in shots_of_track.values())
    print(f"\nDamage: {100 * np.mean(damages):.1f}%. Tracks that cross a cut: {crossing} of {len(shots_of_track)}.\n")


def speed(examples, data, deface, root):
    rng = np.random.default_rng(0)
    photos = [Image.fromarray(example.image).convert("RGB") for example in examples[16::32]]
    shots = [(photo, camera_path(photo.size, rng)) for photo in photos]
    write_clip(long := root / "long.mp4", (frame for shot in shots for frame in filmed(*shot, FULL_HD)), FULL_HD)
    excerpts = (frame for photo, views in shots for frame in filmed(photo, views[: SHOT_FRAMES // len(shots)], FULL_HD))
    write_clip(short := root / "short.mp4", excerpts, FULL_HD)
    with av.open(data / "video/one-by-one-person-detection.mp4") as source:
        frames = (frame.to_image() for frame, _ in zip(source.decode(video=0), range(300), strict=False))
        write_clip(room := root / "room.mp4", frames, SIZE)

    timed(*FACESIEVE, "blur", short, "-o", root / "compiling")
    start, cpu_start = time.perf_counter(), time.process_time()
    counts = [len(frame.detections) for frame in facesieve.detect_video(long)]
    wall, cpu = (time.perf_counter() - start) / len(counts), (time.process_time() - cpu_start) / len(counts)
    print(f"`detect_video` at 1080p, with {np.mean(counts):.0f} faces in view: {1 / wall:.0f} frames a second", end=" ")
    print(f"({1000 * cpu:.1f} ms of CPU a frame).\n", flush=True)

    print(f"| Tool | {SHOT_FRAMES} frames of 1080p, s | 300 frames of 768x432, s |\n|---|--:|--:|")
    tools = {"facesieve": lambda clip: timed(*FACESIEVE, "blur", clip, "-o", root / "out")}
    tools |= {"deface": lambda clip: timed(deface, clip)} if deface else {}
    for name, run in tools.items():
        print(f"| {name} |", *(f"{t.wall:.1f} ({t.cpu:.1f}) |" for t in map(run, (short, room))), flush=True)

    whole = data / "video/one-by-one-person-detection.mp4"
    peaks = [command("blur", clip, "-o", root / "memory")[1] for clip in (room, whole)]
    print("\nPeak memory of `blur` at 768x432: {:.0f} MB for 300 frames, {:.0f} MB for 1,394.".format(*peaks))


if __name__ == "__main__":
    parser = parser_with_peer(__doc__)
    parser.add_argument("--set", default="test/wider", help="a COCO set under DATA")
    parser.add_argument("--shots", type=int, default=32, help="how many of its photos to film")
    parser.add_argument("--only", choices=["steadiness", "speed"])
    arguments = parser.parse_args()
    labelled = read(arguments.data / arguments.set)
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "speed":
            steadiness(labelled[:: len(labelled) // arguments.shots][: arguments.shots], Path(scratch, "shots.mp4"))
        if arguments.only != "steadiness":
            speed(labelled, arguments.data, arguments.deface, Path(scratch))
