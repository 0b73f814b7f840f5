"""The detector: a model that decodes an image, runs its cascade, and turns scores into confidences."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.cascade import Cascade
from facesieve.detections import Detections
from facesieve.files import PathLike
from facesieve.images import ImageLike, Page, read_pages
from facesieve.model.file import write_part
from facesieve.model.parts import Part
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.options import EFFORTS, SMALLEST_SIZE, Effort, Rotation, SearchOptions, checked
from facesieve.scan.clustering import ClusterMerge, MaximumMerge
from facesieve.scan.finishing import as_detections
from facesieve.scan.merging import MergeRule, OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.scan.size_prior import SizePrior
from facesieve.scan.stage import Candidates, Stage
from facesieve.scan.turning import RollPrior

_INPUT_CHANNELS = {"gray": 1, "rgb": COLOUR_CHANNELS}
_FULL_DETAIL = 0.8  # Decode at reduced size only if the first scanned level is at most this fraction of that size.
_SURE_LOG_ODDS = 3.0
_ACROSS_SHAPES = OverlapMerge(0.3, 0.7)  # The papers' rules count windows, and each shape's are already merged.


@dataclass(frozen=True, eq=False, repr=False)
class Detector(Part, kind="detector"):
    """An immutable, picklable model. Threads and forked processes can share one."""

    window: Window
    stages: tuple[Stage, ...]
    merge: MergeRule
    stage_thresholds: Floats  # (efforts, stages)
    confidence_slope: float = 1.0  # Confidence is the logistic function of slope * score + offset.
    confidence_offset: float = 0.0
    threshold: float = 0.5
    min_size: float = 24
    labels: tuple[str, ...] = ("object",)  # The names of its classes.
    landmark_names: tuple[str, ...] = ()
    description: str = ""
    input: str = "gray"  # Or "rgb".
    other_shapes: tuple["Detector", ...] = ()  # For other aspect ratios or classes. Their results are merged in.
    covered_roll: float = 15  # One search finds objects up to this many degrees from upright; "any" repeats it.
    unusual_roll_penalty: float = 2  # See `RollPrior`, for this and the next.
    any_roll_offset: float = 0
    calibrates_other_shapes: bool = False  # Their own calibrations are not used, as in files of format 1.
    size_prior: SizePrior | None = None

    def check(self) -> None:
        self.require(self.input in _INPUT_CHANNELS, f"this version has no input {self.input!r}; upgrade facesieve")
        self.require_part("window", Window)
        self.require_part("merge", MergeRule)
        self.require(isinstance(self.size_prior, SizePrior | None), "size_prior must be a size prior")
        self.require_parts("stages", Stage)
        for index, stage in enumerate(self.stages):
            stage.check_place(self.window, first=index == 0)
            self.require(stage.input_channels == _INPUT_CHANNELS[self.input], f"stage {index} takes another input")
        self.require(self.window.is_scanned or self.input != "gray", "a gray image must be scanned with a window")
        self.require_array("stage_thresholds", np.float32, (len(EFFORTS), len(self.stages)), 1e6)
        self.require_number("confidence_slope", 1e-6, 1e6)
        self.require_number("confidence_offset", -1e6, 1e6)
        self.require_number("threshold", 0, 1)
        self.require_number("min_size", SMALLEST_SIZE, 1e6)
        self.require_number("covered_roll", 5, 180)
        self.require_number("unusual_roll_penalty", 0, 100)
        self.require_number("any_roll_offset", 0, 100)
        self.require(isinstance(self.landmark_names, tuple), "landmark_names must be a tuple")
        self.require(isinstance(self.labels, tuple) and self.labels, "labels must be a tuple of one name or more")
        self.require(isinstance(self.calibrates_other_shapes, bool), "calibrates_other_shapes must be true or false")
        if self.other_shapes != ():
            self.require_parts("other_shapes", Detector)
            self.require(all(shape.input == self.input for shape in self.other_shapes), "its shapes' inputs differ")
            is_known = all(name in self.labels for shape in self.other_shapes for name in shape.labels)
            self.require(is_known or len(self.labels) == 1, "its labels must include those of its shapes")
        classes = max(stage.class_count for stage in self.stages)
        self.require(classes <= len(self.labels), f"its stages tell {classes} classes apart, and each needs a label")
        texts = *self.labels, self.description, *self.landmark_names
        self.require(all(isinstance(text, str) for text in texts), "names must be text")

    def __repr__(self) -> str:
        stages = ", ".join(stage.describe() for stage in self.stages)
        return f"<Detector of {', '.join(map(repr, self.labels))}: {stages}>"

    @property
    def label(self) -> str:
        """The name of the class, for a model of one. For several, their names with commas between."""
        return ", ".join(self.labels)

    @property
    def shapes(self) -> tuple["Detector", ...]:
        """This detector and its `other_shapes`. Each searches the image with its own cascade."""
        return self, *self.other_shapes

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a model file. It replaces an earlier model, but any other file only with `overwrite`."""
        write_part(self, path, overwrite=overwrite)

    def detect(self, image: ImageLike, **options: Unpack[SearchOptions]) -> Detections:
        """Find the objects in one image; of a file with several pages or frames, only the first is searched.

        See also `facesieve.detect_many`.

        Args:
            image: A path, an encoded file as bytes or a binary file object, a PIL image, or an array of
                shape (height, width) or (height, width, 1 to 4).
            options: See `facesieve.SearchOptions`.

        Raises:
            ImageError: The image cannot be read.
            OptionError: An option is outside its range.
        """
        return next(self.detect_pages(image, **options))[1]

    def detect_pages(self, image: ImageLike, **options: Unpack[SearchOptions]) -> Iterator[tuple[Page, Detections]]:
        """`detect` for each page or frame of a file."""
        options = checked(options, self.min_size)
        threshold = self.threshold if options["threshold"] is None else options["threshold"]
        calibration = self.confidence_slope, self.confidence_offset
        searches = [
            (shape.cascade(options["effort"], options["rotation"]), options["min_size"] or shape.min_size)
            for shape in self.shapes
        ]
        finest_scale = max(cascade.window.first_scale(min_size) for cascade, min_size in searches)
        reduction = max(int(_FULL_DETAIL / finest_scale), 1)
        for page in read_pages(image, self.input == "rgb", options["channels"], reduction, options["max_pixels"]):
            zoom = page.size[1] / len(page.pixels)
            max_size = options["max_size"] and options["max_size"] / zoom
            found = [
                cascade.search(page.pixels, min_size / zoom, max_size, options["threads"])
                for cascade, min_size in searches
            ]
            merged = self.merge_shapes(found)
            merged = self.size_prior.apply(merged, zoom) if self.size_prior else merged
            yield page, as_detections(merged, calibration, threshold, page.pixels.shape, page.size, self._label_array)

    def merge_shapes(self, found: Sequence[Candidates]) -> Candidates:
        """Merge the candidates of each of `shapes`. The result's scores are those that this detector calibrates."""
        if not self.other_shapes:
            return found[0]
        if self.calibrates_other_shapes:
            return self.merge.merge(Candidates.join(found))
        converted = []
        for shape, own in zip(self.shapes, found, strict=True):
            log_odds = shape.confidence_slope * own.scores + shape.confidence_offset
            scores = (log_odds - self.confidence_offset) / self.confidence_slope
            numbers = np.array([self.labels.index(name) if len(self.labels) > 1 else 0 for name in shape.labels])
            converted.append(Candidates.of(own.boxes, scores, own.keypoints, own.rolls, numbers[own.classes]))
        merge = _ACROSS_SHAPES if isinstance(self.merge, ClusterMerge | MaximumMerge) else self.merge
        return merge.merge(Candidates.join(converted))

    def cascade(self, effort: Effort = "balanced", rotation: Rotation = "upright") -> Cascade:
        if (effort, rotation) not in self._cascades:
            index = EFFORTS.index(effort)
            stages = tuple(stage.for_effort(index) for stage in self.stages)
            cascade = Cascade(self.window, stages, tuple(self.stage_thresholds[index].tolist()), self.merge)
            if rotation == "any":
                even, sure = ((odds - self.confidence_offset) / self.confidence_slope for odds in (0, _SURE_LOG_ODDS))
                prior = RollPrior(even, sure, self.unusual_roll_penalty, self.any_roll_offset)
                cascade = cascade.for_any_roll(self.covered_roll, prior)
            self._cascades[effort, rotation] = cascade
        return self._cascades[effort, rotation]

    @functools.cached_property
    def _label_array(self) -> Array:
        return np.array(self.labels)

    @functools.cached_property
    def _cascades(self) -> dict[tuple[Effort, Rotation], Cascade]:
        return {}
