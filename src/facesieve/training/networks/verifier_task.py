"""What a verifier learns from a crop around a candidate: whether it is right, and its box, keypoints and roll."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch.nn import functional

from facesieve.classifiers.outputs import CENTRE_X, KEYPOINTS, SCORE
from facesieve.training.networks.augmentation import Augmentation, Subjects, augment, standardised
from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.boxes import roll_targets
from facesieve.training.networks.device import DEVICE, ON_GPU, Tensor, chance, normal, uniform
from facesieve.training.networks.mining import BACKGROUND, Mined, candidate_sampler
from facesieve.training.networks.views import Views, borders_near, random_steps, render

# The shares of a batch that are mined. The rest are boxes near the labelled objects.
_WRONG_SHARE, _RIGHT_SHARE = 0.52, 0.22

# Radians. An object rotated further than this in its crop is labelled as background, so that among crops of one
# object, the upright one scores highest.
_OVERTURNED = 2.0
_OUT_OF_REACH = 1.3  # Radians. An object rotated between this and `_OVERTURNED` is left out of the loss.
_GEOMETRY_WEIGHT = 4.0


@dataclass(frozen=True, kw_only=True)
class VerifierTask:
    side: int  # Of a crop, in pixels.
    box_height: float  # Of the candidate in its crop.
    jitter: float  # Standard deviation of the noise on a box's centre, in box heights. It scales size and roll noise.
    mirror: tuple[int, ...]  # For each keypoint, the one that it becomes in a mirror image.
    object_shares: Mapping[str, float]  # Each data set's share of the boxes sampled near labelled objects.
    least_height: float  # Of those objects, in photo pixels.
    candidates: Callable[[PhotoBank], Mined]
    augmentation: Augmentation
    batch_size: int = 4096 if ON_GPU else 256

    def batches(self, bank: PhotoBank) -> Callable[[], tuple[Tensor, tuple[Tensor, ...]]]:
        labelled = bank.object_weights(self.object_shares, self.least_height)
        draw = candidate_sampler(bank, self.candidates(bank), labelled, _WRONG_SHARE, _RIGHT_SHARE)
        mirror = torch.tensor(self.mirror, dtype=torch.long, device=DEVICE)
        return lambda: self._crops(bank, draw(self.batch_size), mirror)

    def losses(self, outputs: list[Tensor], targets: tuple[Tensor, ...]) -> Tensor:
        """Cross-entropy for the score, and absolute errors of the box, the keypoints and the roll."""
        values, weights = targets
        predicted = outputs[0].flatten(1)[:, : values.shape[1]]
        wrong = functional.binary_cross_entropy_with_logits(predicted[:, SCORE], values[:, SCORE], reduction="none")
        wrong = wrong * weights[:, SCORE]
        errors = (functional.smooth_l1_loss(predicted, values, reduction="none", beta=0.01) * weights).mean(0)
        _, box, keypoints, roll = errors.tensor_split([CENTRE_X, KEYPOINTS, KEYPOINTS + 2 * len(self.mirror)])
        geometry = box.sum() / 4, keypoints.sum() / 3, roll.sum() / 8
        return torch.stack([wrong.mean(), *(_GEOMETRY_WEIGHT * error for error in geometry)])

    def _crops(self, bank: PhotoBank, candidates: Mined, mirror: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        n, is_right = self.batch_size, candidates.objects != BACKGROUND
        truth = bank.objects.take(candidates.objects.clamp(min=0))
        true_rolls, roll_weights = roll_targets(truth.rolls, truth.boxes)
        subject = torch.where(is_right[:, None], truth.boxes, candidates.boxes)
        subject_roll = torch.where(is_right, true_rolls, candidates.rolls)

        # 1. A view around each candidate: a little off, at times far off, and at times cut by a border.
        error = self.jitter * torch.where(chance(0.15, n), 2.0, 1.0)
        height = candidates.boxes[:, 3] * (normal(1.8, n) * error).exp()
        centres = candidates.boxes[:, :2] + normal(1, n, 2) * (error * height)[:, None]
        rolls = candidates.rolls + normal(2.6, n) * error
        rolls = torch.where(chance(0.03, n), uniform(-torch.pi, torch.pi, n), rolls)
        is_tight = torch.where(is_right, chance(0.03, n), chance(0.09, n))[:, None]  # Portraits are tight as they come.
        margins = torch.where(is_tight, uniform(0.33, 0.8, n, 4), uniform(0.12, 0.9, n, 4))
        borders = borders_near(subject, margins, is_tight | chance(0.04, n, 4), bank.sizes[candidates.photos])
        blur = (chance(0.14, n) & (height > 24)).float() + (chance(0.03, n) & (height > 40)).float()
        steps = random_steps(height / self.box_height, stretch=0.1, mirror=True)
        views = Views(candidates.photos, centres, steps, rolls, borders, blur)
        box, roll = subjects = Subjects.in_views(views, subject, subject_roll)
        inputs = standardised(augment(*render(bank, views, self.side), subjects, self.augmentation))

        # 2. The outputs that would be right, and how much each counts.
        keypoints = views.points_in_view(truth.keypoints) / self.box_height
        keypoints = torch.where(views.mirrored[:, None, None], keypoints[:, mirror], keypoints).flatten(1)
        is_known = ~truth.rolls.isnan()
        is_overturned = is_right & is_known & (roll.abs() > _OVERTURNED)
        is_positive = is_right & (~is_known | (roll.abs() < _OUT_OF_REACH))
        shifts, log_sizes = box[:, :2] / self.box_height, (box[:, 2:] / self.box_height).log()
        values = torch.cat([is_positive[:, None], shifts, log_sizes, keypoints, roll[:, None]], 1)
        in_reach = (is_positive & (roll.abs() < _OUT_OF_REACH))[:, None]
        weights = (
            (~is_right | is_overturned | is_positive)[:, None],
            in_reach.expand(n, 4),
            (in_reach * truth.keypoint_weights[:, None]).expand_as(keypoints),
            in_reach * roll_weights[:, None],
        )
        return inputs, (values, torch.cat(weights, 1))
