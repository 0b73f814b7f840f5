"""The `face` model beyond the main table: start-up, threads, landmarks, groups, roll and failures."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from measuring import command, data_parser, decoded, mosaic, read, rescaled, seconds
from peers import REFERENCE, entrants
from PIL import Image

import facesieve
from facesieve.datasets.faces import is_held_out, read_set
from facesieve.evaluation import evaluate, match, summarise
from facesieve.geometry import sizes

detector = facesieve.load()


def start_up(wider):
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(wider[0].image).resize((640, 480)).save(photo := Path(folder, "photo.jpg"))
        first, *later = (command("detect", photo, NUMBA_CACHE_DIR=folder)[0] for _ in range(6))
    print(f"whole process on 640x480: {first:.1f} s the first time, then {np.median(later):.2f} s")


def large_and_small(data, wider):
    """The rivals take turns, so that drift hits both alike."""
    large = np.asarray(mosaic(wider, (4000, 3000)))
    one, two = np.median(
        [[seconds(lambda n=n: detector.detect(large, threads=n)) for n in (1, 2)] for _ in range(15)], 0
    )
    print(f"12 megapixels: {1000 * one:.0f} ms on one thread, {one / two:.2f} times as fast on two")
    peer = next(entrant for entrant in entrants(data) if entrant.name == REFERENCE)
    crops = [e.image for e in read(data / "test/fairface") if e.image.shape == (96, 96)]
    ours, theirs = np.mean([[seconds(partial(f, c)) for f in (detector.detect, peer.detect)] for c in crops], 0)
    print(f"{len(crops)} crops of 96x96: {1000 * ours:.3f} ms each; {peer.name}: {1000 * theirs:.3f} ms")


def landmarks(data):
    """The template is the mean place of each landmark in the detected box, fitted on these very faces."""
    portraits = decoded([p for p in read_set(data, "train/portraits") if is_held_out(p)])
    found = [detector.detect(p.image)[:1] for p in portraits]
    pairs = [(p.keypoints, f.xyxy) for p, f in zip(portraits, found, strict=True) if f]
    usual = np.mean([(points - box[:, None, :2]) / sizes(box)[:, None] for points, box in pairs], axis=0)
    fixed = [replace(f, landmarks=f.xyxy[:, None, :2] + usual * sizes(f.xyxy)[:, None]) for f in found]
    ours, template = (100 * summarise(portraits, d).median_landmark_error for d in (found, fixed))
    print(f"landmark error on {len(portraits)} held-out AFLW portraits: {ours:.1f}%; a fixed template: {template:.1f}%")


def recalls(data, wider):
    groups = evaluate(detector, read(data / "test/fairface"), None).recall_by_group
    tight = [rescaled(e, 48 / len(e.image)) for e in read(data / "test/fairface")]
    print(f"FairFace at 48x48: {100 * evaluate(detector, tight, None).recall:.1f}")
    filling = [rescaled(e, 1000 / len(e.image)) for e in read(data / "test/fairface")[::5]]
    print(f"FairFace at 1000x1000: {100 * evaluate(detector, filling, None).recall:.1f}")
    print("FairFace:", ", ".join(f"{group} {100 * recall:.1f}" for group, recall in groups.items()))
    validation = evaluate(detector, read(data / "val/wider"), None)
    print(f"false positives an image on val/wider: {validation.false_positives / validation.images:.2f}")
    found = match(wider, [detector.detect(e.image) for e in wider]).found()
    for name, members in kinds_of(wider).items():
        print(f"test/wider, {name}: {100 * found[members].mean():.0f}% of {members.sum()}")


def rotations(data, wider):
    for name, examples in (("test/cmu", read(data / "test/cmu")), ("test/wider", wider)):
        for degrees in (0, 15, 30, 45, 60, 90, 135, 180):
            turned = [example.rotated(degrees * (-1) ** index) for index, example in enumerate(examples)]
            figures = []
            for rotation in ("upright", "any"):
                result = evaluate(detector, turned, None, rotation=rotation)
                error = f", landmarks {100 * result.median_landmark_error:.1f}" if result.median_landmark_error else ""
                figures.append(f"{rotation} {100 * result.recall:.1f} ({result.false_positives} false{error})")
            print(f"{name} turned by {degrees}:", "; ".join(figures))
        searches = [partial(detector.detect, rotation=rotation, threads=1) for rotation in ("upright", "any")]
        upright, any_roll = np.sum([[seconds(partial(search, e.image)) for search in searches] for e in examples], 0)
        print(f"{name}: any rotation takes {any_roll / upright:.2f} times as long")


def kinds_of(wider):
    tags = [box.attributes for e in wider for box, ignored in zip(e.box_info, e.ignored, strict=True) if not ignored]
    blur, hidden, posed = (np.array([t[key] for t in tags]) for key in ("blur", "occlusion", "atypical_pose"))
    return {
        "all": blur >= 0,
        "clear": (blur < 2) & (hidden == 0) & (posed == 0),
        "heavily blurred": blur == 2,
        "partly hidden": hidden == 1,
        "mostly hidden": hidden == 2,
        "unusual pose": posed == 1,
    }


if __name__ == "__main__":
    folder = data_parser(__doc__).parse_args().data
    photos = read(folder / "test/wider")
    start_up(photos)
    large_and_small(folder, photos)
    landmarks(folder)
    recalls(folder, photos)
    rotations(folder, photos)
