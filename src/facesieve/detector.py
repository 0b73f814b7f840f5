"""The detector: a window, stages and a merge rule, run over an image's pyramid."""

import functools
import math
import numbers
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from facesieve.arrays import Bytes, Floats
from facesieve.detections import Detections
from facesieve.errors import OptionError
from facesieve.files import PathLike
from facesieve.images import MAX_PIXELS, ChannelOrder, GrayPage, ImageLike, gray_pages
from facesieve.kernels.workers import Workers, available_cores
from facesieve.modelfile import write_part
from facesieve.parts import Part
from facesieve.scan.finishing import as_detections, boxed
from facesieve.scan.merging import MergeRule, OverlapMerge
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates, Stage, run_stages
from facesieve.scan.turning import doubt_odd_rolls, search_turned

Effort = Literal["fast", "balanced", "thorough"]
Rotation = Literal["upright", "any"]
EFFORTS: tuple[Effort, ...] = typing.get_args(Effort)

SMALLEST_SIZE = 4
"""The least `min_size`, in pixels."""

_PIXELS_PER_THREAD = 500_000  # With less work than this, starting a thread costs more than it saves.
_FULL_DETAIL = 0.8  # A file is decoded smaller only while the first level stays under this scale.
_ACROSS_ROLLS = OverlapMerge(0.25, 0.7)
_SURE_LOG_ODDS = 3.0
_SIZE_SLACK = 1.25  # A box is an estimate, so one just outside the range of sizes is kept.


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
    label: str = "object"
    landmark_names: tuple[str, ...] = ()
    description: str = ""
    input: str = "gray"
    other_shapes: tuple["Detector", ...] = ()  # Searched too, for objects that one window cannot fit.
    roll_reach: float = 15  # Degrees to either side that a search covers; for any rotation, it is repeated.

    def check(self) -> None:
        self.require(self.input == "gray", f"this version has no input {self.input!r}; upgrade facesieve")
        self.require_part("window", Window)
        self.require_part("merge", MergeRule)
        self.require_parts("stages", Stage)
        for index, stage in enumerate(self.stages):
            stage.check_place(self.window, first=index == 0)
        self.require_array("stage_thresholds", np.float32, (len(EFFORTS), len(self.stages)), 1e6)
        self.require_number("confidence_slope", 1e-6, 1e6)
        self.require_number("confidence_offset", -1e6, 1e6)
        self.require_number("threshold", 0, 1)
        self.require_number("min_size", SMALLEST_SIZE, 1e6)
        self.require_number("roll_reach", 5, 180)
        self.require(isinstance(self.landmark_names, tuple), "landmark_names must be a tuple")
        if self.other_shapes != ():
            self.require_parts("other_shapes", Detector)
        texts = self.label, self.description, *self.landmark_names
        self.require(all(isinstance(text, str) for text in texts), "names must be text")

    def __repr__(self) -> str:
        return f"<Detector of {self.label!r}: {', '.join(stage.describe() for stage in self.stages)}>"

    def save(self, path: PathLike) -> None:
        """Write a model file. An existing file is replaced only by a complete one."""
        write_part(self, path)

    def detect(
        self,
        image: ImageLike,
        threshold: float | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        effort: Effort = "balanced",
        rotation: Rotation = "upright",
        threads: int | None = None,
        channels: ChannelOrder = "rgb",
        max_pixels: int = MAX_PIXELS,
    ) -> Detections:
        """Find the objects in one image; for a file of several, in the first. See `facesieve.detect_many`.

        Args:
            image: A path, an encoded file as bytes or a binary file object, a PIL image, or an array of
                shape (height, width) or (height, width, 1 to 4).
            threshold: The least confidence to return; by default the model's own.
            min_size: The smallest box height to search for, in pixels; by default the model's own.
                Halving it takes about four times as long.
            max_size: The largest box height to search for; by default all that fit.
            effort: How many candidates each stage passes on.
            rotation: "any" also finds objects that are tilted far, sideways or upside down.
            threads: The most threads to use; by default one for each core. The result is the same.
            channels: The order of a colour array's channels: "bgr" for OpenCV's arrays.
            max_pixels: Larger images are refused, from their header.

        Raises:
            ImageError: The image cannot be read.
            OptionError: An argument is outside its range.
        """
        pages = self.detect_pages(image, threshold, min_size, max_size, effort, rotation, threads, channels, max_pixels)
        return next(pages)[1]

    def detect_pages(
        self,
        image: ImageLike,
        threshold: float | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        effort: Effort = "balanced",
        rotation: Rotation = "upright",
        threads: int | None = None,
        channels: ChannelOrder = "rgb",
        max_pixels: int = MAX_PIXELS,
    ) -> Iterator[tuple[GrayPage, Detections]]:
        """`detect` for each page or frame of a file."""
        self.check_options(threshold, min_size, max_size, effort, rotation, threads, channels, max_pixels)
        threshold = self.threshold if threshold is None else threshold
        line = self.confidence_slope, self.confidence_offset
        shapes = [(shape, min_size or shape.min_size) for shape in (self, *self.other_shapes)]
        finest = max(shape.window.first_scale(least) for shape, least in shapes)
        for page in gray_pages(image, channels, max(int(_FULL_DETAIL / finest), 1), max_pixels):
            zoom = page.size[1] / len(page.pixels)
            largest = max_size and max_size / zoom
            found = [
                shape._search(page.pixels, least / zoom, largest, effort, rotation, threads) for shape, least in shapes
            ]
            merged = self.merge.merge(Candidates.join(found)) if self.other_shapes else found[0]
            yield page, as_detections(merged, line, threshold, page.pixels.shape, page.size)

    def check_options(
        self,
        threshold: float | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        effort: str = "balanced",
        rotation: str = "upright",
        threads: int | None = None,
        channels: str = "rgb",
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        """Raise `OptionError` if `detect` would refuse these arguments."""
        _check_range("threshold", threshold, 0, 1)
        _check_range("min_size", min_size, SMALLEST_SIZE, 1e9)
        _check_range("max_size", max_size, min_size or self.min_size, math.inf)
        _check_range("threads", threads, 1, math.inf, numbers.Integral)
        _check_range("max_pixels", max_pixels, 1, math.inf)
        for name, value, choices in (
            ("effort", effort, EFFORTS),
            ("rotation", rotation, typing.get_args(Rotation)),
            ("channels", channels, typing.get_args(ChannelOrder)),
        ):
            if value not in choices:
                raise OptionError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")

    @functools.cached_property
    def _any_roll(self) -> tuple[tuple[Stage, ...], MergeRule, list[float]]:
        """The stages and the merge rule that search every roll, and the degrees to turn the image by for them."""
        quartered = tuple(filter(None, (stage.for_all_quarters(self.window) for stage in self.stages)))
        stages, span = (quartered, 90) if len(quartered) == len(self.stages) else (self.stages, 360)
        count = math.ceil(span / 2 / self.roll_reach)
        return stages, self.merge.for_all_quarters(), [span * turn / count for turn in range(count)]

    def _search(
        self, gray: Bytes, least: float, most: float | None, effort: Effort, rotation: Rotation, threads: int | None
    ) -> Candidates:
        stages, merge, turns = self._any_roll if rotation == "any" else (self.stages, self.merge, [0.0])
        thresholds = self.stage_thresholds[EFFORTS.index(effort)].tolist()

        def search(pixels: Bytes) -> Candidates:
            return merge.merge(run_stages(stages, thresholds, Pyramid(pixels, self.window, least, most, workers)))

        heights = least / _SIZE_SLACK, (most or math.inf) * _SIZE_SLACK
        wanted = 1 + int(gray.size * max(self.window.first_scale(least), 0.5) ** 2 / _PIXELS_PER_THREAD)
        with Workers(wanted if wanted == 1 else min(threads or available_cores(), wanted)) as workers:
            found = [boxed(search_turned(search, gray, degrees), *heights) for degrees in turns]
        if rotation == "upright":
            return found[0]
        even, sure = ((odds - self.confidence_offset) / self.confidence_slope for odds in (0, _SURE_LOG_ODDS))
        return _ACROSS_ROLLS.merge(doubt_odd_rolls(Candidates.join(found), even, sure))


def _check_range(name: str, value: typing.Any, low: float, high: float, kind: type = numbers.Real) -> None:
    if value is not None and not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
        number = "a number" if kind is numbers.Real else "a whole number"
        limits = f"of {low:g} or more" if high >= 1e9 else f"from {low:g} to {high:g}"
        raise OptionError(f"{name} must be {number} {limits}, not {value!r}")
