"""Files to jsonl on all cores, beside a threaded script of OpenCV's decoder and YuNet-s; and memory."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from measuring import command, data_parser, read, seconds
from peers import yunet_onnxruntime
from PIL import Image

import facesieve
from facesieve.collection.formats import JsonlWriter
from facesieve.kernels.workers import available_cores


def colour_photo(examples, size, number):
    """Tiled from the gray photos at their own scale, so that it holds as much detail."""
    picture = Image.new("L", size)
    for tile, corner in enumerate((x, y) for x in range(0, size[0], 1024) for y in range(0, size[1], 680)):
        picture.paste(Image.fromarray(examples[(number * 7 + tile) % len(examples)].image), corner)
    tinted = [picture.point(lambda value, g=gamma: 255 * (value / 255) ** g) for gamma in (0.85, 1, 1.2)]
    return Image.merge("RGB", tinted)


def write_photos(examples, folder, size, count):
    folder.mkdir()
    for number in range(count):
        colour_photo(examples, size, number).save(folder / f"{number}.jpg", quality=90)


def ours(folder, min_size):
    with Path(os.devnull).open("w") as stream:
        writer = JsonlWriter(stream, facesieve.load())
        for result in facesieve.detect_many(folder, min_size=min_size):
            writer.write(result)


def theirs(folder, detect, flags):
    def one(path):
        return json.dumps({"path": str(path), "detections": detect(cv2.imread(str(path), flags)).to_records()})

    with ThreadPoolExecutor(available_cores()) as pool, Path(os.devnull).open("w") as stream:
        stream.writelines(pool.map(one, sorted(folder.iterdir())))


def throughput(data, examples, root):
    yunet = yunet_onnxruntime(data / "peers/yunet_s_dynamic.onnx")
    print("| JPEGs | min_size | facesieve, images/s | Peer, images/s | Ratio |\n|---|--:|--:|--:|--:|")
    for name, size, count in (("1 MP", (1200, 840), 160), ("12 MP", (4000, 3000), 16)):
        write_photos(examples, folder := root / name, size, count)
        for min_size, flags in ((24, cv2.IMREAD_GRAYSCALE), (100, cv2.IMREAD_REDUCED_GRAYSCALE_4)):
            a = count / seconds(lambda f=folder, m=min_size: ours(f, m))
            b = count / seconds(lambda f=folder, g=flags: theirs(f, yunet, g))
            print(f"| {name} | {min_size} | {a:.0f} | {b:.0f} | {a / b:.2f}x |", flush=True)


def memory(examples, root):
    print(f"one 12 MP photo: {command('detect', root / '12 MP/0.jpg')[1]:.0f} MB")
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
    data_folder = data_parser(__doc__).parse_args().data
    photos = read(data_folder / "test/wider")
    with tempfile.TemporaryDirectory() as scratch:
        throughput(data_folder, photos, Path(scratch))
        memory(photos, Path(scratch))
