"""Bootstrapping a classifier of whole windows (Sung and Poggio 1994). Each round adds patches, and removes none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Mask
from facesieve.classifiers.ensembles import MedianVote
from facesieve.classifiers.scorer import PatchClassifier, Scorer
from facesieve.classifiers.window_stage import GridStage, WindowStage
from facesieve.features.base import Features
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates, Stage, run_stages
from facesieve.scan.windows import boxes_of, windows_near
from facesieve.training.data.sampling import random_windows
from facesieve.training.learners.base import Classifier
from facesieve.training.learners.ensembles import Selection
from facesieve.training.patches import Patches, PatchFormat

_FIRST_WINDOW_FRACTION = 0.002


@dataclass(frozen=True, kw_only=True)
class Mining:
    """Where a round looks for hard negatives, since scoring every window would take too long."""

    window_fraction: float = 0.01  # This fraction of all windows is scored, chosen at random.
    earlier_stages: tuple[Stage, ...] = ()  # The windows near their candidates are scored too.
    earlier_thresholds: tuple[float, ...] = ()
    min_score: float = 0.0  # Background with this score or more counts as a hard negative.
    hardness_weight: float = 0.0  # A hard negative is drawn in proportion to exp(hardness_weight * score).
    local_search_radius: int = 0  # Pixels around each hard negative to search for a harder one.

    @classmethod
    def after(
        cls, stage: Stage, threshold: float, *, window_fraction: float, min_score: float, hardness_weight: float
    ) -> Self:
        """For a classifier that will run on the candidates of one earlier stage."""
        return cls(
            window_fraction=window_fraction,
            earlier_stages=(stage,),
            earlier_thresholds=(threshold,),
            min_score=min_score,
            hardness_weight=hardness_weight,
        )

    def hard_negatives(self, stage: GridStage | None, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        """See `Learner.hard_negatives`. In the first round there is no `stage` yet, and the windows are random."""
        layout = pyramid.layout
        fraction = self.window_fraction if stage else _FIRST_WINDOW_FRACTION
        addresses = windows_near(layout, random_windows(pyramid, fraction, rng).boxes)
        if stage is None:
            return Candidates.of(boxes_of(layout, addresses), 0)
        if self.earlier_stages:
            proposed = run_stages(self.earlier_stages, self.earlier_thresholds, pyramid)
            addresses = np.union1d(addresses, windows_near(layout, proposed.boxes, stage.search_radius))
        found = stage.passing(pyramid, addresses, self.min_score)
        if self.local_search_radius:
            found = stage.passing(pyramid, windows_near(layout, found.boxes, self.local_search_radius), self.min_score)
        found = OverlapMerge(max_iou=0.7).merge(found)
        return Candidates.of(found.boxes, self.hardness_weight * found.scores)


@dataclass
class WindowLearner:
    """Trains a `WindowStage`. Each round fits a new classifier on all the patches so far."""

    window: Window
    features: Features
    classifier: Classifier
    mining: Mining = field(default_factory=Mining)
    search_radius: int = 0
    given_objects: Bytes | None = None  # Ready-made patches, in addition to those that the schedule cuts.
    stages: list[WindowStage] = field(default_factory=list, init=False)  # The result of each round.

    def __post_init__(self) -> None:
        self.patch_format = PatchFormat(self.window.width, self.window.height, self.window.box_height)
        none = np.empty((0, self.window.height, self.window.width), np.uint8)
        self.objects, self.background = none if self.given_objects is None else self.given_objects, none

    def hard_negatives(self, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        return self.mining.hard_negatives(self.stages[-1] if self.stages else None, pyramid, rng)

    def fit(self, objects: Patches, background: Patches, progress: tuple[int, int], rng: np.random.Generator) -> str:
        self.objects = np.concatenate([self.objects, objects.pixels])
        self.background = np.concatenate([self.background, background.pixels])
        patches, is_object = labelled(self.objects, self.background)
        scorer = self.learn(self.features.transform(patches), is_object)
        self.stages.append(WindowStage(PatchClassifier(self.features, scorer), search_radius=self.search_radius))
        return f"{len(self.objects):,} objects, {len(self.background):,} negatives"

    def learn(self, features: Floats, is_object: Mask) -> Scorer:
        return self.classifier.fit(features, is_object).scorer_


@dataclass
class VotingLearner(WindowLearner):
    """Fasel and Movellan's Bootstrap with bagging: the classifiers of all rounds vote, with equal weights.

    With `regions`, each round's classifier sees the best region that is not yet used. So there cannot be more rounds
    than regions.
    """

    regions: Sequence[Array] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._selection = Selection(self.classifier, self.regions)
        self._members: list[Scorer] = []

    def learn(self, features: Floats, is_object: Mask) -> Scorer:
        self._members.append(self._selection.next(features, is_object, np.ones(len(features)))[0])
        return MedianVote(tuple(self._members), np.ones(len(self._members), np.float32))


def labelled(objects: Array, background: Array) -> tuple[Array, Mask]:
    """Concatenate objects and background, and return that with a mask of the objects."""
    return np.concatenate([objects, background]), np.arange(len(objects) + len(background)) < len(objects)


def fit_patches(features: Features, classifier: Classifier, objects: Bytes, background: Bytes) -> PatchClassifier:
    """Train once, on ready-made patches."""
    patches, is_object = labelled(objects, background)
    return PatchClassifier(features, classifier.fit(features.transform(patches), is_object).scorer_)
