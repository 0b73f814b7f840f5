"""Training the two-level component classifier (Heisele et al., chapter 7.2)."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone

from facesieve.arrays import Array, Bytes
from facesieve.classifiers.components import Component, Components, find_parts, top_inputs
from facesieve.features.base import Features
from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import full_mask
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates
from facesieve.training.data.mosaic import Mosaic, mosaic_format
from facesieve.training.learners import SVM, Classifier
from facesieve.training.patches import Patches
from facesieve.training.window_learner import Mining, fit_patches, labelled

_DEVIATIONS = 2  # The radius of a search region, in standard deviations of the part's position.


@dataclass(frozen=True)
class PartPlan:
    """A part to learn.

    Its centre is (`x`, `y`) pixels from the mean of the given `keypoints`, or from the window's centre if there are
    none.
    """

    name: str
    features: Features
    keypoints: tuple[int, ...] = ()
    x: float = 0.0
    y: float = 0.0
    classifier: Classifier | None = None  # Used in place of the learner's `part_classifier`.


def gray_part(
    name: str, width: int, height: int, keypoints: tuple[int, ...] = (), x: float = 0, y: float = 0
) -> PartPlan:
    return PartPlan(name, EqualisedGray(full_mask(width, height), plane=False), keypoints, x, y)


def face_parts() -> tuple[PartPlan, ...]:
    """The paper's four parts. The keypoints must be the eyes, the nose tip and the mouth corners, in that order."""
    return (
        gray_part("left_eye", 9, 7, (0,)),
        gray_part("right_eye", 9, 7, (1,)),
        gray_part("nose", 9, 11, (2,)),
        gray_part("mouth", 13, 7, (3, 4)),
    )


def grid_parts(window: Window) -> tuple[PartPlan, ...]:
    """A 4x4 grid of parts, row by row. In a 19x19 window each is 5x5, so the middle ones overlap by a pixel."""
    width, height = -(-window.width // 4), -(-window.height // 4)
    xs, ys = (np.rint(np.linspace(0, room, 4)) - room / 2 for room in (window.width - width, window.height - height))
    positions = [(float(x), float(y)) for y in ys for x in xs]
    return tuple(gray_part(f"cell_{number}", width, height, (), *place) for number, place in enumerate(positions, 1))


@dataclass
class ComponentLearner:
    """Trains a `Components` stage. Each round fits the parts and the top classifier again.

    A quarter of the patches is used only for the top classifier, because a part's responses on its own training patches
    are unrealistically good.
    """

    window: Window
    plans: tuple[PartPlan, ...]
    part_classifier: Classifier = field(default_factory=lambda: SVM(C=0.05, origin=0.4))
    top_classifier: Classifier = field(default_factory=lambda: SVM("linear"))
    positions: bool = False
    mining: Mining = field(default_factory=Mining)
    stage: Components | None = field(default=None, init=False)
    part_errors: list[float] = field(default_factory=list, init=False)  # Each part's training error.

    def __post_init__(self) -> None:
        self.patch_format = mosaic_format(self.window)
        self._objects: list[Patches] = []
        self._background: list[Bytes] = []

    def hard_negatives(self, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        return self.mining.hard_negatives(self.stage, pyramid, rng)

    def fit(self, objects: Patches, background: Patches, progress: tuple[int, int], rng: np.random.Generator) -> str:
        self._objects += [objects] * bool(len(objects.pixels))
        self._background.append(background.pixels)
        pixels, is_object = labelled(
            np.concatenate([o.pixels for o in self._objects]), np.concatenate(self._background)
        )
        keypoints = np.concatenate([o.keypoints for o in self._objects])
        # Split in long runs, because the augmented copies of an object are adjacent and belong on the same side.
        for_top = np.concatenate([np.arange(n) * 40 // n % 4 == 3 for n in (is_object.sum(), (~is_object).sum())])
        mosaic, self.part_errors = Mosaic(pixels, self.window), []
        parts = tuple(self._fit_part(plan, mosaic, keypoints, is_object, ~for_top) for plan in self.plans)
        self.part_patches = int((~for_top).sum())
        self._held_out = pixels[for_top], is_object[for_top]
        self.stage = self.with_top(parts, positions=self.positions)
        return f"{is_object.sum():,} objects, {(~is_object).sum():,} negatives"

    def with_top(
        self,
        parts: tuple[Component, ...],
        *,
        positions: bool,
        level_radius: int = 1,
        classifier: Classifier | None = None,
    ) -> Components:
        """Train `classifier`, or else `top_classifier`, on any selection of the learned parts, and return the stage."""
        patches, is_object = self._held_out
        mosaic = Mosaic(patches, self.window)
        responses, offsets, _ = find_parts(parts, level_radius, mosaic.pyramid, mosaic.addresses)
        inputs = top_inputs(responses, offsets if positions else None)
        top = clone(classifier or self.top_classifier).fit(inputs, is_object)
        return Components(parts, top.scorer_, positions, level_radius)

    def _fit_part(self, plan: PartPlan, mosaic: Mosaic, keypoints: Array, is_object: Array, used: Array) -> Component:
        step, middle = self.window.scale_step, np.array([self.patch_format.width, self.patch_format.height]) / 2
        anchors = keypoints[:, plan.keypoints].mean(1) if plan.keypoints else np.tile(middle, (len(keypoints), 1))
        positions = anchors + step * np.array([plan.x, plan.y])
        # The background is cut where the part would be.
        pieces = mosaic.cut(np.resize(positions, (len(is_object), 2)), *plan.features.shape[::-1])
        classifier = fit_patches(
            plan.features,
            clone(plan.classifier or self.part_classifier),
            pieces[used & is_object],
            pieces[used & ~is_object],
        )
        self.part_errors.append(float(((classifier.decision_function(pieces[used]) > 0) != is_object[used]).mean()))
        x, y = ((positions.mean(0) - middle) / step).tolist()
        radius_x, radius_y = np.rint(_DEVIATIONS * positions.std(0) / step).clip(1, 8).astype(int).tolist()
        return Component(plan.name, classifier, x, y, radius_x, radius_y)
