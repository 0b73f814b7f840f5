"""Chapter 6: the whole detector on the CMU images."""

import numpy as np

from facesieve.classifiers.window_stage import WindowStage
from facesieve.datasets.faces import is_drawn
from facesieve.detector import Detector
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.report import Plot, Section, Table
from facesieve.loading import load
from facesieve.studies.cmu import detect_all, read_cmu
from facesieve.studies.heisele import recipe
from facesieve.studies.heisele.faces import chapter_six_faces
from facesieve.studies.heisele.setting import MIN_SIZE, WINDOW
from facesieve.studies.lab import Lab

# Percent found and false positives: on the 23-image subset, and on the whole set.
_PAPER = {"Heisele et al., strict": ((84.7, 11), (85.6, 9)), "Heisele et al., lenient": ((90.4, 26), (89.9, 75))}
_OTHERS = [
    ("Sung 1996", "84.6% at 13", ""),
    ("Osuna 1998", "74.2% at 20", ""),
    ("Rowley et al. 1998, several networks", "84.5% at 8", "84.4% at 79"),
    ("Schneiderman and Kanade 1998", "91.1% at 12", "90.5% at 33"),
    ("Yang et al. 1999", "94.1% at 3", "94.8% at 78"),
]


def run(lab: Lab) -> Section:
    examples, trained = read_cmu(lab, drawn=True), recipe.train(lab)
    sizes = f"{len(chapter_six_faces(lab)):,} faces and {len(trained.non_faces):,} non-faces"
    stages, thresholds = (WindowStage(trained.finished),), np.full((3, 1), recipe.THRESHOLD, np.float32)
    detector = Detector(
        WINDOW, stages, recipe.MERGE, thresholds, min_size=MIN_SIZE, labels=("face",), description=sizes
    )
    detector.save(lab.output / "models/heisele-chapter-6.model")
    found = {
        "Chapter 6's recipe, here": recipe.detect(lab, trained.finished),
        "face-svm": detect_all(load("face-svm"), examples),
        "face-components": detect_all(load("face-components"), examples),
    }
    subset = [i for i, example in enumerate(examples) if example.attributes.get("set") == "B"]
    photos = [i for i, example in enumerate(examples) if not is_drawn(example)]
    rows = [*_OTHERS, *((name, *(f"{rate}% at {count}" for rate, count in pair)) for name, pair in _PAPER.items())]
    series = {}
    for name, detections in found.items():
        small, whole = (match([examples[i] for i in s], [detections[i] for i in s]) for s in (subset, photos))
        rows.append((name, _readings(small, 11, 26), _readings(whole, 9, 75)))
        series[name] = np.arange(151), np.array([100 * whole.recall(count) for count in range(151)])
    series["the paper"] = np.array([9, 75]), np.array([85.6, 89.9])
    heads = (
        "System",
        f"{len(subset)} images, {small.object_count} faces",
        f"{len(photos)} images, {whole.object_count} faces",
    )
    return Section(
        "The whole detector",
        f"Chapter 6's recipe has {sizes} after six rounds (the paper: 10,038 and 36,220). It has the paper's 283 "
        "features and kernel, scans 14 scales pixel by pixel, and uses both heuristics. These choices are ours, and "
        f"were made on validation photos: C is {recipe.C}; the aligned portraits are shifted, scaled and tilted at "
        "random, and a quarter of them blurred; and the SVM is averaged with its mirror image. "
        "The other rows with a year are as the paper reports them. The paper's sets are "
        "23 images with 155 faces, and 118 with 479, which it does not name; ours leave out the images of drawn "
        "faces from the larger set, and ignore a few real faces that the published list misses. It gives no "
        "matching rule. Here a hit needs an IoU of 0.35 with a box derived from the published landmarks, and a "
        "second hit on a face is a false positive.",
        [
            Plot("Figure 13", "false positives", "faces found, %", series),
            Table("Table 1: found at false positives", heads, rows),
        ],
    )


def _readings(matches: Matches, *counts: int) -> str:
    return ", ".join(f"{100 * matches.recall(count):.1f}% at {count}" for count in counts)
