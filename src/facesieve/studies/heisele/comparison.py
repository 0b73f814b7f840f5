"""Chapter 6: the whole detector on the CMU images."""

import numpy as np

from facesieve.datasets.faces import MIRROR, is_drawn
from facesieve.detector import Detector
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.report import Plot, Section, Table
from facesieve.loading import load
from facesieve.scan.clustering import MaximumMerge
from facesieve.studies.cmu import detect_all, read_cmu
from facesieve.studies.heisele.setting import MAX_SIZE, MIN_SIZE, WINDOW, bootstrapped, cbcl, read_training_set
from facesieve.studies.lab import Lab
from facesieve.training.patches import Jitter, cut_windows
from facesieve.training.window_learner import Mining

# Percent found and false positives: on the 23-image subset, and on the whole set.
_PAPER = {"Heisele et al., strict": ((84.7, 11), (85.6, 9)), "Heisele et al., lenient": ((90.4, 26), (89.9, 75))}
_OTHERS = [
    ("Sung 1996", "84.6% at 13", ""),
    ("Osuna 1998", "74.2% at 20", ""),
    ("Rowley et al. 1998, several networks", "84.5% at 8", "84.4% at 79"),
    ("Schneiderman and Kanade 1998", "91.1% at 12", "90.5% at 33"),
    ("Yang et al. 1999", "94.1% at 3", "94.8% at 78"),
]


def chapter_six(lab: Lab) -> Detector:
    """The paper's own recipe: 5,813 real faces, 4,225 virtual ones, and six rounds of bootstrapping."""
    divisor, rng, given = lab.size(1, 4), np.random.default_rng(0), cbcl(lab)[0]
    more = read_training_set(lab, faces=(5813 - 2429) // divisor)
    real = cut_windows(more.examples, more.objects, WINDOW, Jitter(), rng)
    changes = Jitter(stretch=0.04, roll=0.8, mirror=MIRROR)
    virtual = cut_windows(more.examples, more.objects.draw(4225 // divisor, rng), WINDOW, changes, rng)
    # False positives grow rare, so each round takes the worst of a large sample, up to the margin.
    mining = Mining(window_fraction=lab.size(0.016, 0.005), min_score=-1, hardness_weight=8, local_search_radius=1)
    faces = np.concatenate([given, real, virtual])
    learner = bootstrapped(lab, "chapter-6", faces, rounds=lab.size(6, 2), added=16_288, mining=mining)
    thresholds = np.full((3, 1), -0.7, np.float32)
    stages, merge = (learner.stages[-1],), MaximumMerge.for_window(WINDOW)
    description = f"{len(learner.objects):,} faces and {len(learner.background):,} non-faces"
    return Detector(WINDOW, stages, merge, thresholds, min_size=MIN_SIZE, labels=("face",), description=description)


def run(lab: Lab) -> Section:
    examples, recipe = read_cmu(lab, drawn=True), chapter_six(lab)
    recipe.save(lab.output / "models/heisele-chapter-6.model")
    found = {
        "Chapter 6's recipe, here": detect_all(recipe, examples, max_size=MAX_SIZE),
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
        f"Chapter 6's recipe has {recipe.description} after six rounds (the paper: 10,038 and 36,220), "
        "scans 14 scales pixel by pixel, "
        "and uses both heuristics. The other rows with a year are as the paper reports them. The paper's sets are "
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
