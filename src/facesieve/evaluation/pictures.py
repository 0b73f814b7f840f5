"""Pictures of what a model has learned."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from facesieve.arrays import Array
from facesieve.classifiers.components import Components
from facesieve.classifiers.dense import Dense
from facesieve.classifiers.ensembles import Region, Vote
from facesieve.classifiers.neighbours import Neighbours
from facesieve.classifiers.scorer import Linear, PatchClassifier, Scorer
from facesieve.classifiers.sieve import Sieve, window_cells
from facesieve.classifiers.svm import Quadratic
from facesieve.classifiers.tables import Tables
from facesieve.classifiers.verifier import Verifier
from facesieve.classifiers.window_stage import WindowStage
from facesieve.detector import Detector
from facesieve.evaluation.report import CurveGrid, Gallery, Item, Section
from facesieve.features.channels import CHANNEL_NAMES, CHANNELS
from facesieve.scan.pyramid import Window
from facesieve.scan.stage import Stage


def model_sections(detector: Detector) -> list[Section]:
    sections = []
    for number, stage in enumerate(detector.stages, 1):
        items = _stage_items(stage, detector.window)
        note = "It looks at boxes, not pixels." if isinstance(stage, Neighbours) else "It has no picture."
        sections.append(Section(f"Stage {number}: {stage.describe()}", "" if items else note, items))
    return sections


def _stage_items(stage: Stage, window: Window) -> list[Item]:
    if isinstance(stage, Sieve):
        names = CHANNEL_NAMES if stage.is_colour else CHANNEL_NAMES[:CHANNELS]
        attention = np.zeros((len(names), *window_cells(window, stage.context)))
        np.add.at(attention, tuple(stage.cells.transpose(3, 0, 1, 2)), stage.tables.std(1)[:, None, None])
        pictures = [("all channels", attention.sum(0)), *zip(names, attention, strict=True)]
        return [Gallery("How much each cell counts", pictures)]
    if isinstance(stage, Dense | Verifier):
        return [Gallery("The first layer's filters", [("", w[..., 0]) for w in stage.network.layers[0].weights])]
    if isinstance(stage, Components):
        boxes = {p.name: (p.x, p.y, *p.classifier.features.shape[::-1]) for p in stage.components}
        regions = {p.name: (p.x, p.y, 2 * p.radius_x + 1, 2 * p.radius_y + 1) for p in stage.components}
        blank = np.full((window.height, window.width), 60, np.uint8)
        layout = [("the parts", outline(blank, boxes)), ("where their centres may lie", outline(blank, regions))]
        parts = [item for p in stage.components for item in classifier_items(p.classifier, p.name)]
        return [Gallery("Geometry", layout), *parts]
    return classifier_items(stage.classifier, "The window") if isinstance(stage, WindowStage) else []


def outline(gray: Array, boxes: Mapping[str, tuple[float, ...]], zoom: int = 8) -> Image.Image:
    """Enlarge `gray` and draw boxes on it.

    A box is (x, y, width, height), where x and y are the offset of its centre from the image's centre.
    """
    picture = Image.fromarray(gray.repeat(zoom, 0).repeat(zoom, 1)).convert("RGB")
    for index, (x, y, width, height) in enumerate(boxes.values()):
        middle, half = np.add((x, y), np.divide(gray.shape[::-1], 2)), np.array([width, height]) / 2
        corners = zoom * np.r_[middle - half, middle + half] - (0, 0, 1, 1)
        colour = f"hsv({360 * index // len(boxes)},80%,100%)"
        ImageDraw.Draw(picture).rectangle(corners.tolist(), outline=colour, width=max(picture.width // 100, 2))
    return picture


def classifier_items(classifier: PatchClassifier, name: str) -> list[Item]:
    features, scorer = classifier.features, classifier.scorer
    if features.as_picture(np.zeros(features.size)) is None:
        return []

    def gallery(**values: Array) -> Gallery:
        pictures = [(key.replace("_", " "), features.as_picture(value)) for key, value in values.items()]
        return Gallery(name, [(caption, picture) for caption, picture in pictures if picture is not None])

    if isinstance(scorer, Quadratic):
        symmetric = (scorer.matrix + scorer.matrix.T) / 2
        directions = np.linalg.eigh(symmetric)[1].T
        slopes = scorer.weights + symmetric.sum(1)
        return [gallery(slope_at_mid_gray=slopes, most_rewarded=directions[-1], most_penalised=directions[0])]
    curves = tuning_curves(scorer)
    if curves is None:
        return []
    if curves.shape[1] == 2:
        return [gallery(weights=curves[:, 1])]
    grid = np.stack([features.as_picture(level) for level in curves.T], axis=-1)  # type: ignore[misc]
    return [
        gallery(favourite_intensity=curves.argmax(1), attention=np.abs(curves).sum(1)),
        CurveGrid(f"{name}: each pixel's weight, from dark to bright", grid),
    ]


def tuning_curves(scorer: Scorer) -> Array | None:
    """Each input's smoothed contribution to the score at each intensity, as (inputs, levels).

    A linear scorer has two levels, and a vote has the mean of its members' curves. Other scorers give None.
    """
    if isinstance(scorer, Linear):
        return np.outer(scorer.weights, (0, 1))
    if isinstance(scorer, Tables):
        return ndimage.gaussian_filter1d(scorer.weights, scorer.weights.shape[1] / 24, axis=1)
    if isinstance(scorer, Region) and (inner := tuning_curves(scorer.scorer)) is not None:
        spread = np.zeros((scorer.size, inner.shape[1]))
        spread[scorer.indices] = inner
        return spread
    if isinstance(scorer, Vote):
        members = [curves for member in scorer.members if (curves := tuning_curves(member)) is not None]
        if len(members) == len(scorer.members) and len({curves.shape for curves in members}) == 1:
            return np.average(members, axis=0, weights=scorer.weights)
    return None
