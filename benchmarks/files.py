"""Whole JPEG files to jsonl, beside OpenCV's decoder with the peer of equal accuracy; and memory."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measuring import command, data_parser, mosaic, read, seconds
from peers import scrfd
from PIL import Image

import facesieve
from facesieve.kernels.workers import available_cores

# Both sides decode at a quarter of the size where only large faces are wanted.
DECODING = {24: cv2.IMREAD_COLOR, 100: cv2.IMREAD_REDUCED_COLOR_4}


def write_photos(examples, folder, size, count):
    folder.mkdir()
    for number in range(count):
        mosaic(examples, size, number).save(folder / f"{number}.jpg", quality=90)


def peer_reader(data, min_size):
    detect = scrfd(data / "peers/scrfd_0.5g.onnx", scale=0.5)
    return lambda path: detect(read_rgb(path, min_size))


def read_rgb(path, min_size):
    image = cv2.imread(str(path), DECODING[min_size])
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def peer_script(data, folder, min_size):
    """What `command` is timed against, in a process of its own."""
    detect = peer_reader(data, min_size)

    def record(path):
        return json.dumps({"path": str(path), "detections": detect(path).to_records()})

    with ThreadPoolExecutor(available_cores()) as pool, Path(os.devnull).open("w") as stream:
        stream.writelines(pool.map(record, sorted(folder.iterdir())))


def throughput(data, examples, root):
    print("| JPEGs | min_size | Case | facesieve, ms a file | Peer | Ratio |\n|---|--:|---|--:|--:|--:|")
    for name, size, count in (("1 MP", (1200, 840), 400), ("12 MP", (4000, 3000), 40)):
        write_photos(examples, folder := root / name, size, count)
        for min_size in DECODING:
            ours, theirs = partial(facesieve.detect, min_size=min_size, threads=1), peer_reader(data, min_size)
            some = sorted(folder.iterdir())[: count // 8]
            alone = np.mean([[seconds(partial(detect, path)) for detect in (ours, theirs)] for path in some], 0)
            arguments = "detect", folder, "--format", "jsonl", "--min-size", min_size
            script = [sys.executable, __file__, data, "--peer", folder, str(min_size)]
            processes = partial(command, *arguments), partial(subprocess.run, script, check=True)
            whole = [seconds(process, repeats=2) / count for process in processes]
            for case, (a, b) in {"One file, one thread": alone, f"{count} files, whole process": whole}.items():
                print(f"| {name} | {min_size} | {case} | {1000 * a:.1f} | {1000 * b:.1f} | {b / a:.2f}x |", flush=True)


def memory(examples, root):
    print(f"one 12 MP photo: {command('detect', root / '12 MP/0.jpg')[1]:.0f} MB")
    mosaic(examples, (12_000, 8_400)).save(huge := root / "huge.jpg", quality=90)
    print("one 100 MP photo: {:.1f} s, {:.0f} MB".format(*command("detect", huge)))
    Image.fromarray(np.ascontiguousarray(examples[0].image[:64, :64])).save(small := root / "small.jpg")
    for count in (10_000, 100_000):
        (folder := root / str(count)).mkdir()
        for number in range(count):
            (folder / f"{number}.jpg").symlink_to(small)
        print(
            "{:,} small files in one folder: {:.0f} s, {:.0f} MB".format(
                count, *command("detect", folder, "--format", "jsonl")
            )
        )


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--peer", nargs=2, metavar=("FOLDER", "MIN_SIZE"), help="only run the peer's script")
    given = parser.parse_args()
    if given.peer:
        peer_script(given.data, Path(given.peer[0]), int(given.peer[1]))
    else:
        photos = read(given.data / "test/wider")
        with tempfile.TemporaryDirectory() as scratch:
            throughput(given.data, photos, Path(scratch))
            memory(photos, Path(scratch))
