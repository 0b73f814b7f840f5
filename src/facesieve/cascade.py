"""Searching an image's pixels: a pyramid, stages that each filter the previous stage's candidates, and a merge."""

import math
from dataclasses import dataclass, replace

from facesieve.arrays import Bytes
from facesieve.kernels.workers import Workers, available_cores
from facesieve.scan.finishing import to_axis_aligned
from facesieve.scan.merging import MergeRule, OverlapMerge
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates, Stage, run_stages
from facesieve.scan.turning import RollPrior, search_turned

_PIXELS_PER_THREAD = 500_000  # With less work than this, starting a thread costs more than it saves.
_ACROSS_ROLLS = OverlapMerge(0.25, 0.7)
_SIZE_SLACK = 1.25  # A box is an estimate, so one just outside the range of sizes is kept.


@dataclass(frozen=True)
class Cascade:
    """A detector's stages, set for one effort and one range of rolls."""

    window: Window
    stages: tuple[Stage, ...]
    thresholds: tuple[float, ...]  # The score that passes each stage.
    merge: MergeRule
    image_turns: tuple[float, ...] = (0.0,)  # The image is searched once for each, turned by so many degrees.
    roll_prior: RollPrior | None = None  # Only in a search of every roll.

    def for_any_roll(self, covered_roll: float, prior: RollPrior) -> "Cascade":
        """A cascade for any in-plane rotation. This one finds them up to `covered_roll` degrees from upright.

        If every stage can handle multiples of 90 degrees itself, the rotated copies of the image span 90, not 360.
        """
        quartered = tuple(filter(None, (stage.for_any_roll(self.window) for stage in self.stages)))
        stages, span = (quartered, 90) if len(quartered) == len(self.stages) else (self.stages, 360)
        count = math.ceil(span / 2 / covered_roll)
        turns = tuple(span * turn / count for turn in range(count))
        return replace(self, stages=stages, merge=self.merge.for_any_roll(), image_turns=turns, roll_prior=prior)

    def search(self, pixels: Bytes, min_size: float, max_size: float | None, threads: int | None) -> Candidates:
        """One candidate for each object in gray or RGB `pixels`, best first, with its box along the image's axes."""
        is_colour = self.stages[0].input_channels > 1

        def search_upright(image: Bytes) -> Candidates:
            pyramid = Pyramid(image, self.window, min_size, max_size, workers, is_colour=is_colour)
            return self.merge.merge(run_stages(self.stages, self.thresholds, pyramid))

        heights = min_size / _SIZE_SLACK, (max_size or math.inf) * _SIZE_SLACK
        scanned_pixels = pixels.shape[0] * pixels.shape[1] * max(self.window.first_scale(min_size), 0.5) ** 2
        wanted = 1 + int(scanned_pixels / _PIXELS_PER_THREAD)
        with Workers(wanted if wanted == 1 else min(threads or available_cores(), wanted)) as workers:
            found = [
                to_axis_aligned(search_turned(search_upright, pixels, degrees), *heights)
                for degrees in self.image_turns
            ]
        if self.roll_prior is None:
            return found[0]
        return _ACROSS_ROLLS.merge(self.roll_prior.apply(Candidates.join(found)))
