"""Hard-example mining: collecting the dense network's true and false positives, to train a verifier on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.boxes import iou, pick
from facesieve.training.networks.dense_task import DenseTask, decode
from facesieve.training.networks.device import DEVICE, Tensor, WeightedSampler, half_precision, replayable, uniform
from facesieve.training.networks.module import Module

BACKGROUND = -1
"""The value in `Mined.objects` for a false positive, which matches no object."""

_CELLS_PER_VIEW = 128
_WRONG_PER_VIEW, _RIGHT_PER_VIEW = 5, 2


@dataclass(frozen=True, kw_only=True)
class MiningRules:
    least_score: float
    least_height: float  # In photo pixels. A smaller candidate has too little detail for a verifier.
    wrong_iou: float  # A candidate that overlaps every object less than this is a false positive.
    right_iou: float


class Mined(NamedTuple):
    photos: Tensor  # (n,)
    boxes: Tensor  # (n, 4) centre and size in the photo
    rolls: Tensor  # (n,)
    scores: Tensor  # (n,) log odds
    objects: Tensor  # (n,) indices into the bank, or BACKGROUND


@torch.no_grad()
def mine(dense: Module, task: DenseTask, bank: PhotoBank, view_count: int, rules: MiningRules) -> Mined:
    """The highest-scoring false positives, and a few random true positives, in each of `view_count` random views."""
    next_scenes = task.scenes(bank)
    latest: list[Tensor] = []  # A replayed CUDA graph writes its results to the same tensors each time.
    dense.eval()

    def search() -> None:
        scenes = next_scenes()
        with half_precision():
            scores, boxes, directions = decode(dense(scenes.inputs))
        scores, cells = scores.topk(_CELLS_PER_VIEW, 1)
        boxes, directions = pick(boxes, cells), pick(directions, cells)
        overlaps, nearest = iou(boxes[:, :, None], scenes.boxes[:, None]).max(2)
        is_inside = (
            (boxes[:, :, None, :2] - scenes.boxes[:, None, :, :2]).abs() < scenes.boxes[:, None, :, 2:] / 2
        ).all(3)
        is_known = bank.exhaustive[scenes.views.photos, None] & ~(is_inside & scenes.ignored[:, None]).any(2)
        boxes = scenes.views.boxes_in_photo(boxes)
        borders = scenes.views.borders[:, None]
        is_shown = ((boxes[..., :2] > borders[..., :2]) & (boxes[..., :2] < borders[..., 2:])).all(-1)
        usable = is_shown & (scores > rules.least_score) & (boxes[..., 3] >= rules.least_height)
        is_wrong = usable & (overlaps < rules.wrong_iou) & is_known
        is_right = usable & (overlaps > rules.right_iou) & pick(scenes.wanted, nearest) & (scores > scores[:, :1] - 3)
        wrong = torch.where(is_wrong, scores, -torch.inf).topk(_WRONG_PER_VIEW, 1)
        right = torch.where(is_right, uniform(0, 1, *scores.shape), -torch.inf).topk(_RIGHT_PER_VIEW, 1)
        fields = (
            scenes.views.photos[:, None].expand_as(scores),
            boxes,
            scenes.views.rolls_in_photo(torch.atan2(directions[..., 1], directions[..., 0])),
            scores,
            torch.where(is_right, pick(scenes.objects, nearest), BACKGROUND),
        )
        kept = torch.cat([wrong.indices, right.indices], 1)
        latest[:] = [torch.cat([wrong.values, right.values], 1).isfinite(), *(pick(field, kept) for field in fields)]

    step, batches = replayable(search), []
    for _ in range(-(-view_count // task.batch_size)):
        step()
        batches.append([field.clone() for field in latest])
    found, *fields = (torch.cat(pieces) for pieces in zip(*batches, strict=True))
    return Mined(*(field[found] for field in fields))


def candidate_sampler(
    bank: PhotoBank, mined: Mined, object_weights: Tensor, wrong_share: float, right_share: float
) -> Callable[[int], Mined]:
    """A function that draws so many candidates: mined false and true positives, and for the rest, labelled objects."""
    is_wrong, confidence = mined.objects == BACKGROUND, mined.scores.sigmoid()
    # The more wrong the dense network was about a candidate, the more often it is sampled. The weight of a false
    # positive is capped, because the most confident ones are often real objects that were not labelled.
    wrong, right = is_wrong * confidence.clamp(max=0.4), ~is_wrong * (1.1 - confidence)
    every_object = torch.arange(len(object_weights), device=DEVICE)
    labelled = bank.photo_of_object, bank.objects.boxes, bank.objects.rolls.nan_to_num(), object_weights, every_object
    pool = Mined(*(torch.cat(pair) for pair in zip(mined, labelled, strict=True)))
    mined_weights = wrong_share * _normalised(wrong) + right_share * _normalised(right)
    sampler = WeightedSampler(torch.cat([mined_weights, (1 - wrong_share - right_share) * _normalised(object_weights)]))

    def draw(count: int) -> Mined:
        chosen = sampler.draw(count)
        return Mined(*(field[chosen] for field in pool))

    return draw


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum().clamp(min=1e-9)
