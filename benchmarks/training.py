"""`facesieve.train` at its defaults, beside dlib's `train_simple_object_detector`. It prints Markdown tables."""

import json
import runpy
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import command, data_parser, decoded
from PIL import Image

import facesieve
from facesieve.datasets import class_names, read_dataset
from facesieve.datasets.coco import read_coco
from facesieve.evaluation import average_precisions, match
from facesieve.geometry import sizes, with_aspect

_SIGNS = "more/road-signs/images/lombada/{0}.xml", "more/road-signs/images/pedestre/{0}.xml"
# For each set: its annotations, and the names of its training and test splits.
SETS = {
    "faces": (["objects/faces_imglab/{0}.xml"], "training", "testing"),
    "cars": (["objects/cars/{0}"], "train", "test"),
    "cells": (["objects/cells_voc"], None, None),
    "road-signs": (_SIGNS, "training", "testing"),
    "sprites": (["more/sprites/{0}"], "train", "valid"),
    "plates": (["more/plates/dataset/{0}"], "train", "valid"),
    "fruit": (["more/fruit/{0}_zip"], "train", "test"),
    "raccoon": (["more/raccoon/data/{0}_labels.csv"], "train", "test"),
    "cones": (["more/cones/{0}"], "train", "valid"),
    "boards": (["more/boards/images/{0}"], "train", "test"),
}
QUICK_SETS = "faces", "cars", "cells", "road-signs"
_DLIB_WINDOW, _DLIB_MAX_ZOOM = 80, 2


def read_set(data, name):
    paths, *splits = SETS[name]
    if name == "cells":
        examples = read_dataset(data / paths[0], "WBC")
        return examples[:70], examples[70:]
    return [read_dataset([data / path.format(split) for path in paths]) for split in splits]


def timed(work):
    """The result, the seconds, and the seconds of all the cores together."""
    start, cpu_start = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - start, time.process_time() - cpu_start


def train_facesieve(training, recipe="default"):
    detector = facesieve.train(training, recipe=recipe)
    return (lambda image: detector.detect(image, threshold=0, threads=1)), detector.threshold


def train_dlib(training):
    """One detector for each class, with the settings of dlib's own example, on all cores.

    The images are scaled so that the smaller objects fit dlib's window. It refuses boxes that are much smaller than
    the window or of another shape, so each box gets its class's usual shape, and an image with a tiny one is left out.
    """
    import dlib

    sides = np.sqrt(sizes(np.concatenate([example.boxes for example in training])).prod(1))
    zoom = min(_DLIB_WINDOW / np.quantile(sides, 0.02), _DLIB_MAX_ZOOM)

    def scaled(image):
        return dlib.resize_image(image, round(zoom * image.shape[0]), round(zoom * image.shape[1]))

    images, names, detectors = [scaled(e.image) for e in decoded(training)], class_names(training) or ("",), []
    for name in names:
        boxes = [zoom * e.boxes[(e.labels == name) & ~e.ignored] for e in training]
        extents = sizes(np.concatenate(boxes))
        boxes = [with_aspect(own, np.median(extents[:, 0] / extents[:, 1])) for own in boxes]
        options = dlib.simple_object_detector_training_options()
        options.add_left_right_image_flips, options.C, options.upsample_limit = True, 5, 0
        options.detection_window_size = int(min(_DLIB_WINDOW**2, np.quantile(extents.prod(1), 0.1)))
        usable = [i for i, own in enumerate(boxes) if (sizes(own).prod(1) > 0.7 * options.detection_window_size).all()]
        rectangles = [[dlib.rectangle(*map(int, box - (0, 0, 1, 1))) for box in boxes[i]] for i in usable]
        detectors.append(dlib.train_simple_object_detector([images[i] for i in usable], rectangles, options))

    def detect(image):
        found, scores, classes = dlib.simple_object_detector.run_multiple(detectors, scaled(image), 0, -0.5)
        corners = np.float32([(b.left(), b.top(), b.right() + 1, b.bottom() + 1) for b in found]).reshape(-1, 4)
        return facesieve.Detections(corners / zoom, np.float32(scores), labels=np.array(names)[np.int64(classes)])

    return detect, 0.0


def measure(name, who, train, training, test):
    """Print one row. Training includes decoding the images, and detecting does not."""
    (detect, threshold), seconds, cpu_seconds = timed(lambda: train(training))
    test = decoded(test)
    detect(test[0].image)
    detections, _, detecting = timed(lambda: [detect(example.image) for example in test])
    matches = match(test, [found[found.confidence >= threshold] for found in detections], 0.5)
    cells = (
        f"{100 * average_precisions(test, detections).map50:.1f}",
        f"{matches.hits.sum()} of {matches.object_count}",
        (~matches.hits).sum(),
        f"{seconds:.0f}",
        f"{cpu_seconds:.0f}",
        f"{1000 * detecting / len(test):.1f}",
    )
    print("|", " | ".join(map(str, (name, len(training), who, *cells))), "|", flush=True)


def twelve_classes():
    """The tutorial's drawn signs, with one symbol and with twelve."""
    make_signs = runpy.run_path(str(Path(__file__).parents[1] / "examples/make_signs.py"))["make_signs"]
    for classes in (1, 12):
        with tempfile.TemporaryDirectory() as folder:
            make_signs(Path(folder), classes, 300)
            splits = [read_dataset(f"{folder}/{split}.csv") for split in ("train", "test")]
            measure(f"drawn signs, {classes}", "facesieve", train_facesieve, *splits)


def large(data):
    """Photos of scenes, enlarged to 2 megapixels."""
    scenes = [e for e in read_coco(data / "train/scenes") if e.width > 260 and not e.ignored.all()][:1000]
    with tempfile.TemporaryDirectory() as folder:
        images, boxes = [], []
        for number, example in enumerate(scenes):
            picture = Image.fromarray(example.gray())
            zoom = (2e6 / picture.width / picture.height) ** 0.5
            picture.resize([round(zoom * side) for side in picture.size]).convert("RGB").save(f"{folder}/{number}.jpg")
            images.append({"id": number, "file_name": f"{number}.jpg"})
            for box in example.box_info:
                boxes.append({**box.attributes, "image_id": number, "bbox": [zoom * v for v in box.attributes["bbox"]]})
        Path(folder, "annotations.json").write_text(json.dumps({"images": images, "annotations": boxes}))
        print(
            "{} photos of 2 megapixels: {:.0f} s, {:.0f} MB".format(
                len(scenes), *command("train", folder, "-o", f"{folder}/m")
            )
        )


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=QUICK_SETS, help="by default, the four small ones")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--no-dlib", action="store_true")
    parser.add_argument("--classes", action="store_true", help="also time twelve classes against one")
    parser.add_argument("--large", action="store_true", help="also time 1,000 photos")
    arguments = parser.parse_args()
    facesieve.train(read_set(arguments.data, "faces")[0][:1])  # Compiles.
    print("| Set | Images | Trainer | mAP50 | Found | False | Training, s | CPU s | Detecting, ms |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.sets:
        splits = read_set(arguments.data, name)
        measure(name, "facesieve", partial(train_facesieve, recipe=arguments.recipe), *splits)
        if not arguments.no_dlib:
            measure(name, "dlib", train_dlib, *splits)
    if arguments.classes:
        twelve_classes()
    if arguments.large:
        large(arguments.data)
