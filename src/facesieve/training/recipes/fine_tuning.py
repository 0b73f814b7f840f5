"""The `network` recipe: the dense network and a verifier of `face`, fine-tuned on a user's objects."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from facesieve.classifiers import outputs as output
from facesieve.classifiers.dense import Dense
from facesieve.classifiers.verifier import Verifier
from facesieve.detector import Detector
from facesieve.errors import needing_extra
from facesieve.geometry import sizes
from facesieve.kernels.tile import BLOCK_CHANNELS
from facesieve.kernels.workers import available_cores
from facesieve.nn.layers import Layer
from facesieve.nn.network import GridNetwork, Network
from facesieve.progress import Advance, steps
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.training.recipes.planning import merge_rule, size_prior_of, symmetry_of
from facesieve.training.task import Task

with needing_extra("network"):
    import torch

    from facesieve.training.networks.loop import Schedule
    from facesieve.training.networks.shards import Photo
    from facesieve.training.recipes.object_networks import CROP_BOX_SIDE, CROP_SIDE, Layers, ObjectNetworks, Objects
    from facesieve.training.recipes.object_views import as_photo

# Sides of a square object, in pixels of the dense network's input. A wide object is less tall.
_SMALLEST_SIDES = 16, 20, 25  # What `min_size` becomes, for each effort.
_SEARCHED_SIDES = 24, 130  # At each scale but the first.
_LARGEST_SIDE, _SCALE_STEP = 90, 1.8

_VIEWS_PER_OBJECT, _LEAST_VIEWS, _MOST_VIEWS = 300, 8_000, 64_000
_CROPS_PER_VIEW = 4
_SECOND_LEG = 0.2  # With the held-out images, training goes on for this fraction of its length, at half the rate.
_PEAK_RATE = 0.003
_DENSE_ROUNDS, _VERIFIER_ROUNDS = 15, 10  # In proportion to their time, so that the progress bar is steady.


def fine_tune(task: Task) -> Generator[Detector, None, None]:
    rng = np.random.default_rng(task.seed)
    symmetry = symmetry_of(task.examples, task.objects, len(task.labels), task.mirror, rng)
    widths, heights = sizes(task.objects.boxes).T
    objects = Objects(
        classes=len(task.labels),
        keypoints=task.objects.keypoints.shape[1],
        height_per_side=float(np.median(heights / widths).clip(1 / 6, 1.5) ** 0.5),
        # A view holds objects of any class, so it is mirrored only if every class may be.
        mirror=symmetry.mirrored_order if symmetry.may_mirror.all() else None,
    )
    networks, photos = ObjectNetworks(objects, task.seed), _photos(task)
    views = np.clip(_VIEWS_PER_OBJECT * len(task.objects), _LEAST_VIEWS, _MOST_VIEWS)

    def train(seen: Sequence[Photo], length: float, peak_rate: float, advance: Advance) -> Detector:
        dense, verifier = (
            Schedule(samples=int(length * samples), rounds=round(length * rounds), peak_rate=peak_rate, seed=task.seed)
            for samples, rounds in ((views, _DENSE_ROUNDS), (_CROPS_PER_VIEW * views, _VERIFIER_ROUNDS))
        )
        with torch.compiler.set_stance("force_eager"):  # Compiling needs a C++ compiler, which few users have.
            tuned = networks.train(seen, dense, verifier, advance)
        return _assemble(task, objects, tuned)

    length = 1 + _SECOND_LEG * bool(task.held_out.any())
    with steps("training", round(length * (_DENSE_ROUNDS + _VERIFIER_ROUNDS))) as advance:
        yield train([photos[index] for index in np.flatnonzero(~task.held_out)], 1, _PEAK_RATE, advance)
        yield train(photos, _SECOND_LEG, _PEAK_RATE / 2, advance)


def _photos(task: Task) -> list[Photo]:
    def photo(index: int) -> Photo:
        return as_photo(task.examples[index], task.objects[task.objects.images == index])

    with ThreadPoolExecutor(available_cores()) as pool:
        return list(pool.map(photo, range(len(task.examples))))


def _assemble(task: Task, objects: Objects, tuned: Layers) -> Detector:
    unit = objects.height_per_side
    dense = Dense(
        GridNetwork(tuple(map(_boxes_only, tuned.dense)), sorts_red_and_blue=False),
        smallest_heights=tuple(unit * side for side in _SMALLEST_SIDES),
        largest_height=unit * _LARGEST_SIDE,
        scale_step=_SCALE_STEP,
        height_range=(unit * _SEARCHED_SIDES[0], unit * _SEARCHED_SIDES[1]),
        margin=16,
    )
    verifier = Verifier(
        Network(CROP_SIDE, CROP_SIDE, tuned.verifier, sorts_red_and_blue=False),
        box_height=CROP_BOX_SIDE,
        keypoints=objects.keypoints,
        merge_first=OverlapMerge(0.75, blend_iou=0.75),
        previous_score_weight=2,
        classes=objects.classes,
        stretches=True,
    )
    return Detector(
        window=Window(CROP_SIDE, CROP_SIDE, box_width=24, box_height=32 * unit, is_scanned=False),
        stages=(dense, verifier),
        merge=merge_rule(task.objects),
        stage_thresholds=np.array([[dense_score, -20] for dense_score in (-1.5, -2, -2.5)], np.float32),
        confidence_slope=0.5,
        min_size=task.min_size,
        labels=task.labels,
        input="rgb",
        size_prior=size_prior_of(task.objects),
    )


def _boxes_only(layer: Layer) -> Layer:
    """Drop an output layer's classes, which the verifier gives. Every object is said to be upright."""
    if not layer.is_output:
        return layer
    weights, biases, scales = (array[:BLOCK_CHANNELS].copy() for array in (layer.weights, layer.biases, layer.scales))
    weights[output.COSINE :], biases[output.COSINE :] = 0, 0
    biases[output.COSINE] = 1
    return replace(layer, weights=weights, biases=biases, scales=scales)
