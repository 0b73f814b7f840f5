"""Every other way in and out, on one thread, beside plain detection in an array of the same photo."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measuring import command, data_parser, mosaic, read, seconds

import facesieve

SIZES = {"640x480": (640, 480), "12 MP": (4000, 3000)}


def encoded(picture, form):
    picture.save(buffer := io.BytesIO(), form)
    return buffer.getvalue()


def library_calls(picture):
    detect, rgb = partial(facesieve.detect, threads=1), np.asarray(picture)
    found = detect(picture)
    return {
        "`detect`, gray array": partial(detect, np.asarray(picture.convert("L"))),
        "`detect`, RGB array": partial(detect, rgb),
        "`detect`, BGR array": partial(detect, rgb[..., ::-1].copy(), channels="bgr"),
        "`detect`, float RGB array": partial(detect, np.float32(rgb) / 255),
        "`detect`, PIL image": partial(detect, picture),
        **{f"`detect`, {form} bytes": partial(detect, encoded(picture, form)) for form in ("JPEG", "PNG", "WebP")},
        "`draw`, given the faces": partial(facesieve.draw, picture, found),
        "`crop`, given the faces, levelled to 224": partial(facesieve.crop, picture, found, size=224, level=True),
    }


def library(pictures):
    calls = [library_calls(picture) for picture in pictures]
    print(f"| Call, ms | {' | '.join(SIZES)} |\n|---|--:|--:|")
    for name in calls[0]:
        small, large = (1000 * seconds(call[name], repeats) for call, repeats in zip(calls, (20, 3), strict=True))
        print(f"| {name} | {small:.1f} | {large:.0f} |", flush=True)


def commands(data, pictures, root):
    folders = [root / name for name in SIZES]
    for folder, picture, count in zip(folders, pictures, (200, 10), strict=True):
        folder.mkdir()
        for number in range(count):
            picture.save(folder / f"{number}.jpg", quality=90)
    print("\n| Command, s | 200 JPEGs of 640x480 | 10 of 12 MP |\n|---|--:|--:|")
    for name, *options in (("detect",), ("detect", "--draw"), ("crop", "-o")):
        times = [command(name, folder, *options, *[f"{folder} {name}"] * len(options))[0] for folder in folders]
        print("| `{}` | {:.1f} | {:.1f} |".format(" ".join([name, *options]).removesuffix(" -o"), *times), flush=True)
    took = command("evaluate", data / "test/wider", "--report", root / "report.html")[0]
    print(f"\n`evaluate --report` on test/wider: {took:.1f} s")


if __name__ == "__main__":
    data_folder = data_parser(__doc__).parse_args().data
    examples = read(data_folder / "test/wider")
    photos = [mosaic(examples, size, 1) for size in SIZES.values()]
    library(photos)
    with tempfile.TemporaryDirectory() as scratch:
        commands(data_folder, photos, Path(scratch))
