"""What a verifier that stretches its crops learns: how well a box fits an object, its class, and a better box."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional

from facesieve.classifiers.outputs import CENTRE_X, KEYPOINTS, SCORE
from facesieve.training.data.targets import MIN_IOU, SCORED_IOUS
from facesieve.training.networks.augmentation import Augmentation, Subjects, augment, standardised
from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.boxes import iou, pick
from facesieve.training.networks.device import DEVICE, Tensor, chance, normal, uniform
from facesieve.training.networks.mining import Mined, candidate_sampler
from facesieve.training.networks.views import Views, render

# The shares of a batch that are mined. The rest are boxes near the labelled objects.
_WRONG_SHARE, _RIGHT_SHARE = 0.4, 0.15
_BOX_WEIGHT, _KEYPOINT_WEIGHT = 4.0, 10.0


@dataclass(frozen=True, kw_only=True)
class StretchedTask:
    side: int  # Of a crop, in pixels.
    box_side: float  # Of the candidate in its crop.
    keypoints: int
    classes: int
    mirror: tuple[int, ...] | None  # For each keypoint, the one that it becomes in a mirror image; None for no mirror.
    object_weights: Callable[[PhotoBank], Tensor]
    candidates: Callable[[PhotoBank], Mined]
    augmentation: Augmentation
    batch_size: int = 64

    def batches(self, bank: PhotoBank) -> Callable[[], tuple[Tensor, tuple[Tensor, ...]]]:
        draw = candidate_sampler(bank, self.candidates(bank), self.object_weights(bank), _WRONG_SHARE, _RIGHT_SHARE)
        mirror = torch.tensor(self.mirror or range(self.keypoints), dtype=torch.long, device=DEVICE)
        return lambda: self._crops(bank, draw(self.batch_size), mirror)

    def losses(self, outputs: list[Tensor], targets: tuple[Tensor, ...]) -> Tensor:
        """Cross-entropies for the score and the class, and absolute errors of the box and the keypoints."""
        values, weights, classes = targets
        predicted, logits = outputs[0].flatten(1).tensor_split([values.shape[1]], 1)
        wrong = functional.binary_cross_entropy_with_logits(predicted[:, SCORE], values[:, SCORE], reduction="none")
        wrong_class = functional.cross_entropy(
            logits[:, : self.classes], classes, reduction="none", label_smoothing=0.02
        )
        errors = (functional.smooth_l1_loss(predicted, values, reduction="none", beta=0.03) * weights).mean(0)
        parts = (
            (wrong * weights[:, SCORE]).mean(),
            (wrong_class * weights[:, CENTRE_X]).mean(),
            _BOX_WEIGHT * errors[CENTRE_X:KEYPOINTS].mean(),
            _KEYPOINT_WEIGHT * errors[KEYPOINTS:].sum() / max(2 * self.keypoints, 1),
        )
        return torch.stack(parts)

    def _crops(self, bank: PhotoBank, candidates: Mined, mirror: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        n = self.batch_size

        # 1. A view of each candidate: from nearly exact, to so far off that it is wrong.
        noise = normal(1, n, 5).clamp(-2, 2) * uniform(0.3, 1, n, 1) ** 2
        sizes = candidates.boxes[:, 2:] * (0.25 * noise[:, :1] + 0.18 * noise[:, 1:3]).exp()
        centres = candidates.boxes[:, :2] + 0.17 * candidates.boxes[:, 2:] * noise[:, 3:]
        steps = sizes / self.box_side
        steps[:, 0] *= torch.where(chance(0.5 * (self.mirror is not None), n), -1, 1)
        rolls = normal(0.1, n) * sizes.amin(1) / sizes.amax(1)  # Rolling a long object would change its box.
        borders = torch.cat([torch.zeros_like(sizes), bank.sizes[candidates.photos]], 1)
        views = Views(candidates.photos, centres, steps, rolls, borders, blur=chance(0.15, n).float())
        box = torch.cat([centres, sizes], 1)
        subjects = Subjects.in_views(views, box, rolls)
        inputs = standardised(augment(*render(bank, views, self.side), subjects, self.augmentation))

        # 2. The object that each view's box overlaps most.
        indices, is_own = bank.objects_of(candidates.photos)
        overlaps, nearest = (iou(box[:, None], bank.objects.boxes[indices]) * is_own).max(1)
        truth = bank.objects.take(pick(indices, nearest[:, None])[:, 0])
        is_near = overlaps >= MIN_IOU
        has_object = is_near & ~truth.ignored
        is_known = has_object | (~is_near & bank.exhaustive[candidates.photos])

        # 3. The outputs that would be right, and how much each counts.
        scores = ((overlaps - SCORED_IOUS[0]) / (SCORED_IOUS[1] - SCORED_IOUS[0])).clamp(0, 1)
        in_view = views.boxes_in_view(truth.boxes[:, None])[:, 0] / self.box_side
        keypoints = views.points_in_view(truth.keypoints) / self.box_side
        keypoints = torch.where(views.mirrored[:, None, None], keypoints[:, mirror], keypoints).flatten(1)
        values = torch.cat([scores[:, None], in_view[:, :2], in_view[:, 2:].clamp(min=1e-3).log(), keypoints], 1)
        weights = (
            is_known[:, None],
            has_object[:, None].expand(n, 4),
            (has_object * truth.keypoint_weights)[:, None].expand_as(keypoints),
        )
        return inputs, (values, torch.cat(weights, 1), truth.classes * has_object)
