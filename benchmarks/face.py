"""The `face` model beyond the main table: start-up, landmarks, groups, roll, failures, and `blur`."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import command, data_parser, decoded, read, seconds
from PIL import Image

import facesieve
from facesieve.datasets.faces import is_held_back, read_set
from facesieve.editing import BLUR_SEARCH, cover_regions
from facesieve.evaluation import evaluate, match, summarise
from facesieve.geometry import sizes

detector = facesieve.load()


def start_up(wider):
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(wider[0].image).resize((640, 480)).save(photo := Path(folder, "photo.jpg"))
        first, *later = (command("detect", photo, NUMBA_CACHE_DIR=folder)[0] for _ in range(6))
    print(f"whole process on 640x480: {first:.1f} s the first time, then {np.median(later):.2f} s")
    large = np.tile(wider[0].image, (8, 4))[:3000, :4000]
    one, two = (seconds(lambda n=n: detector.detect(large, threads=n), 7) for n in (1, 2))
    print(f"12 megapixels: {1000 * one:.0f} ms on one thread, {one / two:.2f} times as fast on two")


def landmarks(data):
    """The template is the mean place of each landmark in the detected box, fitted on these very faces."""
    portraits = decoded([p for p in read_set(data, "train/portraits") if is_held_back(p)])
    found = [detector.detect(p.image)[:1] for p in portraits]
    pairs = [(p.keypoints, f.xyxy) for p, f in zip(portraits, found, strict=True) if f]
    usual = np.mean([(points - box[:, None, :2]) / sizes(box)[:, None] for points, box in pairs], axis=0)
    fixed = [replace(f, landmarks=f.xyxy[:, None, :2] + usual * sizes(f.xyxy)[:, None]) for f in found]
    ours, template = (100 * summarise(portraits, d).median_landmark_error for d in (found, fixed))
    print(
        f"landmark error on {len(portraits)} held-back AFLW portraits: {ours:.1f}%; a fixed template: {template:.1f}%"
    )


def recalls(data, wider):
    groups = evaluate(detector, read(data / "test/fairface"), None).recall_by_group
    print("FairFace:", ", ".join(f"{group} {100 * recall:.1f}" for group, recall in groups.items()))
    validation = evaluate(detector, read(data / "val/wider"), None)
    print(f"false positives an image on val/wider: {validation.false_positives / validation.images:.2f}")
    found = match(wider, [detector.detect(e.image) for e in wider]).found()
    for name, members in kinds_of(wider).items():
        print(f"test/wider, {name}: {100 * found[members].mean():.0f}% of {members.sum()}")
    cmu = read(data / "test/cmu")
    rolled = {a: evaluate(detector, [e.rotated(a) for e in cmu], None).recall for a in (0, 15, 30, 45, 90)}
    print("CMU by degrees of roll:", ", ".join(f"{angle}: {100 * recall:.0f}" for angle, recall in rolled.items()))


def kinds_of(wider):
    tags = [t for e in wider for t, ignored in zip(e.box_tags, e.ignored, strict=True) if not ignored]
    blur, hidden, posed = (np.array([t[key] for t in tags]) for key in ("blur", "occlusion", "atypical_pose"))
    return {
        "all": blur >= 0,
        "clear": (blur < 2) & (hidden == 0) & (posed == 0),
        "heavily blurred": blur == 2,
        "partly hidden": hidden == 1,
        "mostly hidden": hidden == 2,
        "unusual pose": posed == 1,
    }


def blurring(wider):
    """A face is covered if 80% of its box is painted. The rest is what lies outside the boxes and their margins."""
    covered, painted, rest = [], 0, 0
    for example in wider:
        paint, faces = (np.zeros(example.image.shape, bool) for _ in range(2))
        for mask, boxes in ((paint, detector.detect(example.image, **BLUR_SEARCH).xyxy), (faces, example.boxes)):
            for left, top, right, bottom in cover_regions(boxes, mask.shape[::-1]):
                mask[top:bottom, left:right] = True
        inner = cover_regions(example.boxes[~example.ignored], paint.shape[::-1], margin=0)
        covered += [paint[top:bottom, left:right].mean() >= 0.8 for left, top, right, bottom in inner]
        painted, rest = painted + (paint & ~faces).sum(), rest + (~faces).sum()
    shares = (100 * np.array(covered)[kinds_of(wider)[kind]].mean() for kind in ("all", "clear"))
    print(
        "blur covers {:.1f}% of the faces, {:.1f}% of the clear ones, and {:.1f}% of the rest".format(
            *shares, 100 * painted / rest
        )
    )


if __name__ == "__main__":
    folder = data_parser(__doc__).parse_args().data
    photos = read(folder / "test/wider")
    start_up(photos)
    landmarks(folder)
    recalls(folder, photos)
    blurring(photos)
