"""`blur` beside deface on photos, both at their defaults: coverage, damage and time.

Both are judged by the pixels that they change in lossless copies of the photos, and timed on the JPEGs.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from anonymising import COVERED, FACESIEVE, covered_fractions, damage, parser_with_peer, timed
from measuring import decoded, mosaic, seconds
from PIL import Image

import facesieve
from facesieve.datasets.coco import read_coco
from facesieve.geometry import sizes

LARGE = 100  # Pixels.


def painted_in(copy: Path, original: Path) -> np.ndarray:
    """The changed pixels. Small holes are closed, because a patch leaves some pixels as they were by chance."""
    is_changed = (np.asarray(Image.open(copy).convert("RGB")) != np.asarray(Image.open(original))).any(2)
    padded = np.pad(is_changed, 2, "edge")
    for combine in (np.logical_or, np.logical_and):
        rows = combine.reduce([padded[:-2], padded[1:-1], padded[2:]])
        padded = combine.reduce([rows[:, :-2], rows[:, 1:-1], rows[:, 2:]])
    return padded


def quality(examples, folder, copy_of):
    """The table's cells, and for each photo whether it kept a face."""
    fractions, damages = [], []
    for number, example in enumerate(examples):
        painted = painted_in(copy_of(number), folder / f"{number}.bmp")
        fractions.append(covered_fractions(painted, example.boxes[~example.ignored]))
        damages.append(damage(painted, example.boxes))
    is_large = np.concatenate([sizes(e.boxes[~e.ignored])[:, 1] >= LARGE for e in examples])
    joined = np.concatenate(fractions)
    shares = [100 * (part >= least).mean() for part in (joined, joined[is_large]) for least in (COVERED, 0.5)]
    cells = "{:.1f} ({:.1f}) | {:.1f} ({:.1f})".format(*shares)
    return f"{cells} | {100 * np.mean(damages):.2f} | {100 * max(damages):.1f}", [any(f < COVERED) for f in fractions]


def library(examples):
    pictures = [mosaic(examples, size, 1) for size in ((640, 480), (4000, 3000))]
    calls = {
        "`facesieve.blur`": [partial(facesieve.blur, picture, threads=1) for picture in pictures],
        "The same, given the faces": [partial(facesieve.blur, p, facesieve.detect(p)) for p in pictures],
    }
    print("\n| One thread, ms | 640x480 | 12 MP |\n|---|--:|--:|")
    for name, both in calls.items():
        print(f"| {name} |", *(f"{1000 * seconds(call, 2):.0f} |" for call in both))


def main(examples, deface, root):
    lossless, small, large = folders = root / "lossless", root / "small", root / "large"
    for folder in folders:
        folder.mkdir()
    pictures = decoded(examples)
    for number, (example, picture) in enumerate(zip(examples, pictures, strict=True)):
        shutil.copy(example.image, small / f"{number}.jpg")
        Image.fromarray(picture.image).convert("RGB").save(lossless / f"{number}.bmp")
    for number in range(4):
        mosaic(pictures, (4000, 3000), number).save(large / f"{number}.jpg", quality=90)

    print("| Tool | Faces covered, % | Of those from 100 px | Damage, % | In the worst photo |", end="")
    print(f" {len(examples)} photos, s | 4 of 12 MP, s |\n|---|--:|--:|--:|--:|--:|--:|")
    command = *FACESIEVE, "blur", lossless, "-o", root / "out"
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    cells, kept_a_face = quality(examples, lossless, lambda number: root / f"out/{number}.bmp")
    times = [timed(*FACESIEVE, "blur", folder, "-o", f"{folder} out") for folder in (small, large)]
    print(f"| facesieve | {cells} |", *(f"{t.wall:.1f} ({t.cpu:.1f}) |" for t in times), flush=True)
    if deface:
        timed(deface, lossless)
        cells, _ = quality(examples, lossless, lambda number: lossless / f"{number}_anonymized.bmp")
        print(
            f"| deface | {cells} |",
            *(f"{t.wall:.1f} ({t.cpu:.1f}) |" for t in (timed(deface, small), timed(deface, large))),
        )

    named = {Path(line.partition(": ")[2]).stem for line in report if line.startswith(("doubtful", "no faces"))}
    is_listed = np.array([str(number) in named for number in range(len(examples))])
    print(f"\nOf {sum(kept_a_face)} photos that kept a face, {is_listed[kept_a_face].sum()} are listed;", end=" ")
    print(f"of the other {len(examples) - sum(kept_a_face)}, {is_listed.sum() - is_listed[kept_a_face].sum()}.")
    library(pictures)


if __name__ == "__main__":
    parser = parser_with_peer(__doc__)
    parser.add_argument("--set", default="test/wider", help="a COCO set under DATA")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(read_coco(arguments.data / arguments.set), arguments.deface, Path(scratch))
