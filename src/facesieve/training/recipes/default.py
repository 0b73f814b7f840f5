"""The default recipe: a sieve that finds objects of any class, and a cell network that names them and fits their boxes.

Both are shared by all classes, so more classes cost little more time. Only a second shape needs a second sieve.
"""

import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from facesieve.arrays import Mask
from facesieve.classifiers.cell_network import CellNetwork
from facesieve.classifiers.sieve import Sieve
from facesieve.detector import Detector
from facesieve.geometry import sizes
from facesieve.progress import Advance, steps
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.training.bootstrap import TrainingSet
from facesieve.training.data.pieces import cut_into_pieces
from facesieve.training.data.reading import classified_objects
from facesieve.training.data.sampling import Samples
from facesieve.training.patches import Jitter
from facesieve.training.recipes.custom import SIEVE_ROUNDS, Job, train_sieve
from facesieve.training.recipes.planning import (
    Plan,
    Symmetry,
    are_crops,
    fill_their_images,
    merge_rule,
    reachable,
    size_prior_of,
    split_by_shape,
    symmetry_of,
    window_for,
)
from facesieve.training.stages.cell_network_learner import LATER_ROUNDS, ROUNDS, CellNetworkLearner
from facesieve.training.stages.sieve_threshold import with_thresholds
from facesieve.training.task import Task

log = logging.getLogger("facesieve.training")

_MAX_ASPECT_RANGE = 3.5  # Of one sieve. It is wide, because the network corrects the boxes.
_MAX_SIEVE_PATCHES = 16_384
_MAX_CANDIDATES = 50_000
_MINED_PIXELS = 30_000_000  # Each round of a sieve's bootstrapping searches about this many pixels at most.
_THRESHOLDS = -4.5, -4.5, -6.0  # Of each pass of the network.
_BEFORE_PASSES = OverlapMerge(0.5), OverlapMerge(0.7), OverlapMerge(0.85)


@dataclass(frozen=True)
class _Proposer:
    """A sieve for one shape."""

    window: Window
    min_size: float  # In the pieces of the images.
    sieve: Sieve
    thresholds: list[float]  # For each effort.


def default_recipe(task: Task) -> Generator[Detector, None, None]:
    rng = np.random.default_rng(task.seed)
    padded, merge, size_prior = _needing_margins(task), merge_rule(task.objects), size_prior_of(task.objects)
    pieces = cut_into_pieces(task.examples, is_colour=task.is_colour, padded=padded, seed=task.seed)
    objects = classified_objects(pieces.examples, task.labels)
    # A rare class is drawn more often than its share, though less often than a common one.
    objects = replace(objects, weights=np.bincount(objects.classes)[objects.classes] ** -0.5)
    task = replace(task, examples=pieces.examples, objects=objects, held_out=task.held_out[pieces.sources])
    trial, is_tight = task.without_held_out(), bool(padded.any())
    symmetry = symmetry_of(task.examples, objects, len(task.labels), task.mirror, rng)
    windows = [window_for(trial.objects[m], is_tight) for m in split_by_shape(trial.objects, _MAX_ASPECT_RANGE)]
    windows = list({window.aspect: window for window in windows}.values())
    log.info("%s; %s", " and ".join(f"{w.width}x{w.height} window" for w in windows), symmetry.describe(task.labels))

    learner = CellNetworkLearner(
        objects, symmetry, [w.aspect for w in windows], is_colour=task.is_colour, are_crops=is_tight, seed=task.seed
    )
    phases = [trial, task] if task.held_out.any() else [task]
    rounds = SIEVE_ROUNDS * len(windows) * len(phases) + ROUNDS + LATER_ROUNDS * (len(phases) - 1)
    with steps("training", rounds) as advance:
        for data in phases:
            proposers = [_train_proposer(data, windows, window, pieces.zoom, symmetry, advance) for window in windows]
            candidates = Samples.join([_candidates(data, proposer, rng) for proposer in proposers])
            network = learner.fit(data.examples, data.objects, candidates, advance)
            detectors = [
                replace(_assemble(task, proposer, network, merge), size_prior=size_prior) for proposer in proposers
            ]
            yield replace(detectors[0], other_shapes=tuple(detectors[1:]))


def _needing_margins(task: Task) -> Mask:
    """In a data set of tight crops, those and the images of background, which must look alike at their edges."""
    padded = np.full(len(task.examples), are_crops(task.examples, task.objects))
    has_objects = np.isin(np.arange(len(padded)), task.objects.images)
    if padded.any() and has_objects.all():
        log.warning("the objects fill their images; to find them in wider scenes, add images without them as negatives")
        return ~padded
    padded[task.objects.images[~fill_their_images(task.examples, task.objects)]] = False
    return padded


def _train_proposer(
    task: Task, windows: Sequence[Window], window: Window, zoom: float, symmetry: Symmetry, advance: Advance
) -> _Proposer:
    """Train a sieve on the objects whose shape is nearer to `window` than to the other `windows`."""
    min_size = max(zoom * reachable(task.min_size, window), min(task.min_size, window.box_height))
    aspects = np.divide(*sizes(task.objects.boxes).T)
    nearest = np.abs(np.log(aspects[:, None] / [each.aspect for each in windows])).argmin(1)
    objects = task.objects[nearest == windows.index(window)]
    may_turn = symmetry.may_turn[objects.classes] & (0.75 < window.aspect < 1.33)
    objects = Samples.join([replace(objects, rolls=may_turn * turn * np.pi / 2) for turn in range(4)])
    minable_pixels = sum(example.width * example.height for example in task.examples if example.exhaustive)
    training_set = TrainingSet(
        task.examples,
        objects,
        window,
        min_size=min_size,
        seed=task.seed,
        mined_fraction=min(_MINED_PIXELS / max(minable_pixels, 1), 1),
        advance=advance,
        is_colour=task.is_colour,
    )
    jitter = Jitter(mirror=symmetry.mirrored_order if symmetry.may_mirror[objects.classes].any() else None)
    job = Job(training_set, Plan(window, min_size, jitter, any_angle=False), SIEVE_ROUNDS)
    sieve, thresholds = with_thresholds(train_sieve(job, _MAX_SIEVE_PATCHES), job.with_window_aspect(), min_size)
    return _Proposer(window, min_size, sieve, thresholds)


def _candidates(task: Task, proposer: _Proposer, rng: np.random.Generator) -> Samples:
    """What the sieve passes in the images. Of too many, half are the best and half are taken at random."""
    minable = [index for index, example in enumerate(task.examples) if example.exhaustive]
    areas = np.array([task.examples[index].width * task.examples[index].height for index in minable]) ** 0.5
    found = []
    for index, limit in zip(minable, np.ceil(_MAX_CANDIDATES * areas / areas.sum()).astype(int), strict=True):
        pixels = np.asarray(task.examples[index].image)
        pyramid = Pyramid(pixels, proposer.window, proposer.min_size, is_colour=task.is_colour)
        boxes = _BEFORE_PASSES[0].merge(proposer.sieve.run(pyramid, None, proposer.thresholds[-1])).boxes
        boxes = np.concatenate([boxes[: limit // 2], rng.permutation(boxes[limit // 2 :])[: limit - limit // 2]])
        found.append(Samples.upright(np.full(len(boxes), index), boxes.astype(float), np.ones(len(boxes))))
    return Samples.join(found)


def _assemble(task: Task, proposer: _Proposer, network: CellNetwork, merge: OverlapMerge) -> Detector:
    """The network runs three times, each time on the boxes that it corrected before."""
    passes = [replace(network, merge_first=before) for before in _BEFORE_PASSES]
    return Detector(
        window=proposer.window,
        stages=(proposer.sieve, *passes),
        merge=merge,
        stage_thresholds=np.array([(threshold, *_THRESHOLDS) for threshold in proposer.thresholds], np.float32),
        min_size=reachable(task.min_size, proposer.window),
        labels=task.labels,
        input="rgb" if task.is_colour else "gray",
    )
