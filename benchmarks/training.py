"""`facesieve.train` at its defaults, beside dlib's `train_simple_object_detector`."""

import json
import tempfile
import time
from pathlib import Path

import dlib
import numpy as np
from measuring import command, data_parser, decoded, seconds
from PIL import Image

import facesieve
from facesieve.datasets import read_dataset
from facesieve.datasets.coco import read_coco
from facesieve.evaluation import evaluate, summarise


def train_dlib(examples, zoom):
    """With the settings of dlib's own example, on all cores. `zoom` fits the objects to its 80x80 window."""

    def enlarged(gray):
        return dlib.resize_image(gray, zoom * gray.shape[0], zoom * gray.shape[1]) if zoom > 1 else gray

    options = dlib.simple_object_detector_training_options()
    options.add_left_right_image_flips, options.C = True, 5
    options.upsample_limit = 0
    boxes = [[dlib.rectangle(*(zoom * box - (0, 0, 1, 1)).astype(int).tolist()) for box in e.boxes] for e in examples]
    trained = dlib.train_simple_object_detector([enlarged(np.array(e.image)) for e in examples], boxes, options)

    def detect(gray, threshold=0.0):
        found, scores, _ = dlib.simple_object_detector.run_multiple([trained], enlarged(gray), 0, threshold)
        corners = np.float32([(b.left(), b.top(), b.right() + 1, b.bottom() + 1) for b in found]).reshape(-1, 4)
        return facesieve.Detections(corners / zoom, np.float32(scores))

    return (lambda gray: trained(enlarged(gray), 0)), detect


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def compare(name, training, test, zoom, for_dlib=None):
    ours, our_seconds = timed(lambda: facesieve.train(training))
    (plain, scored), their_seconds = timed(lambda: train_dlib(for_dlib or training, zoom))
    images = [np.array(example.image) for example in test]
    theirs = [summarise(test, [scored(image, threshold) for image in images]) for threshold in (-0.5, 0.0)]
    for who, training_seconds, detect, (curve, usual) in (
        ("facesieve", our_seconds, lambda g: ours.detect(g, threads=1), [evaluate(ours, test, t) for t in (0, None)]),
        ("dlib", their_seconds, plain, theirs),
    ):
        milliseconds = 1000 * seconds(lambda d=detect: [d(image) for image in images]) / len(images)
        found = f"{round(usual.recall * usual.objects)} of {usual.objects}"
        cells = (
            f"{training_seconds:.1f}",
            f"{100 * curve.ap50:.1f}",
            found,
            usual.false_positives,
            f"{milliseconds:.2f}",
        )
        print("|", " | ".join(map(str, (name, who, *cells))), "|", flush=True)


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
    parser.add_argument("--large", action="store_true", help="time 1,000 photos instead")
    arguments = parser.parse_args()
    if arguments.large:
        large(arguments.data)
        raise SystemExit
    faces, cars, cells = (
        [decoded(read_dataset(arguments.data / "objects" / name, label)) for name in names]
        for label, *names in (
            (None, "faces_imglab/training.xml", "faces_imglab/testing.xml"),
            (None, "cars/train", "cars/test"),
            ("WBC", "cells_voc"),
        )
    )
    facesieve.train(faces[0][:2])  # Compiles.
    print(
        "| Set | Trainer | Training, s | ap50 | Found | False | Detecting, ms an image |\n|---|---|--:|--:|--:|--:|--:|"
    )
    compare("faces_imglab", *faces, zoom=2)
    compare("cars", *cars, zoom=2)
    # dlib aborts on boxes far from its window's shape.
    squarish = [e for e in cells[0][:70] if all(0.7 < (b[2] - b[0]) / (b[3] - b[1]) < 1.45 for b in e.boxes)]
    compare("cells, WBC", cells[0][:70], cells[0][70:], zoom=1, for_dlib=squarish)
