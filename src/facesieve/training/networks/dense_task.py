"""What the dense network learns: for each cell of its grids, whether an object is there, its box and its roll."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional

from facesieve.classifiers.outputs import CENTRE_X, COSINE, LOG_WIDTH, SCORE, SINE
from facesieve.nn.inputs import MIDDLE, SPREAD
from facesieve.training.networks.augmentation import Augmentation, Subjects, augment
from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.boxes import iou, pick, roll_targets
from facesieve.training.networks.device import DEVICE, ON_GPU, Tensor, fused
from facesieve.training.networks.module import Module
from facesieve.training.networks.views import Views, render

STRIDES = 32, 16, 8
"""Pixels from cell to cell in each grid, in the order of the network's outputs."""

_OBJECTS_PER_VIEW = 96
_TOO_LARGE = 1.6  # An object this many times the largest height is background: a coarser scale finds it.

DrawViews = Callable[[int], tuple[Views, Subjects]]
"""A function that draws so many random views."""


def _cells(side: int) -> Tensor:
    """(cells, 3): the centre x, centre y and stride of every cell in a view."""
    grids = []
    for stride in STRIDES:
        places = torch.arange(stride / 2, side, stride, device=DEVICE) - side / 2
        y, x = torch.meshgrid(places, places, indexing="ij")
        grids.append(torch.stack([x, y, torch.full_like(x, stride)], -1).flatten(0, 1))
    return torch.cat(grids)


class Scenes(NamedTuple):
    """A batch of n views with the m largest objects in each."""

    views: Views
    inputs: Tensor
    objects: Tensor  # (n, m) indices into the bank
    boxes: Tensor  # (n, m, 4) in the view; of no size where a view has fewer objects
    wanted: Tensor  # (n, m) objects that must be found; the others are ignored
    ignored: Tensor  # (n, m) regions that are labelled as neither an object nor background


@dataclass(frozen=True, kw_only=True)
class DenseTask:
    side: int  # Of a view, in pixels.
    heights: tuple[float, float]  # In the view. An object outside this range need not be found.
    views: Callable[[PhotoBank, int], DrawViews]  # Given a bank and `side`.
    augmentation: Augmentation
    classes: int = 1  # With more, the network also learns to name objects. Detection does not read those outputs.
    batch_size: int = 256 if ON_GPU else 16

    @staticmethod
    def prepare(module: Module) -> None:
        """Initialise the output biases to a low prior probability of an object, a typical box size and no roll."""
        with torch.no_grad():
            for layer in module.design:
                if layer.is_output:
                    biases = module.convolutions[layer.name].bias
                    biases[SCORE], biases[LOG_WIDTH : LOG_WIDTH + 2], biases[COSINE] = -4.5, 1.0, 0.8

    def scenes(self, bank: PhotoBank) -> Callable[[], Scenes]:
        draw_views = self.views(bank, self.side)
        return lambda: self._render_scenes(bank, *draw_views(self.batch_size))

    def batches(self, bank: PhotoBank) -> Callable[[], tuple[Tensor, tuple[Tensor, ...]]]:
        next_scenes, cells = self.scenes(bank), _cells(self.side)

        def next_batch() -> tuple[Tensor, tuple[Tensor, ...]]:
            scenes = next_scenes()
            rolls, roll_weights = roll_targets(bank.objects.rolls[scenes.objects], scenes.boxes)
            owners, positive, negative = _assign(cells, scenes.boxes, scenes.wanted, scenes.ignored, self.heights[1])
            negative &= bank.exhaustive[scenes.views.photos, None]
            # A large object has many cells, and must not drown out the small ones.
            cell_counts = torch.zeros_like(rolls).scatter_add_(1, owners, positive.float())
            weights = positive * (4 / pick(cell_counts, owners).clamp(min=1)).sqrt()
            labels = scenes.boxes, scenes.views.rolls_in_view(rolls), roll_weights, bank.objects.classes[scenes.objects]
            return scenes.inputs, (*(pick(label, owners) for label in labels), weights, negative)

        return next_batch

    def losses(self, outputs: list[Tensor], targets: tuple[Tensor, ...]) -> Tensor:
        """Quality focal loss (Li et al. 2020) for the score, and errors of the box, the roll and the class."""
        true_boxes, true_rolls, roll_weights, classes, weights, negative = targets
        scores, boxes, directions = decode(outputs)
        overlaps = iou(boxes, true_boxes)
        quality = (0.5 + 0.5 * overlaps.detach()) * (weights > 0)
        wrong = functional.binary_cross_entropy_with_logits(scores, quality, reduction="none")
        focal = wrong * (scores.sigmoid() - quality).square()
        shifts = ((boxes[..., :2] - true_boxes[..., :2]).abs() / true_boxes[..., 2:].clamp(min=4)).clamp(max=2).sum(-1)
        roll_errors = (directions - torch.stack([true_rolls.cos(), true_rolls.sin()], -1)).abs().sum(-1)
        parts = [
            1.5 * focal * (weights + negative),
            weights * (1 - overlaps + shifts / 4),
            weights * roll_weights * roll_errors / 4,
        ]
        if self.classes > 1:
            logits = torch.cat([grid.flatten(2) for grid in outputs], 2)[:, SINE + 1 :][:, : self.classes]
            parts.append(
                weights * functional.cross_entropy(logits, classes, reduction="none", label_smoothing=0.02) / 2
            )
        return torch.stack([part.sum() for part in parts]) / weights.sum().clamp(min=1)

    def _render_scenes(self, bank: PhotoBank, views: Views, subjects: Subjects) -> Scenes:
        inputs = (augment(*render(bank, views, self.side), subjects, self.augmentation) - MIDDLE) / SPREAD
        indices, is_own = bank.objects_of(views.photos)
        in_photo, borders = bank.objects.boxes[indices], views.borders[:, None]
        boxes = views.boxes_in_view(in_photo)
        offsets, heights = boxes[..., :2].abs(), boxes[..., 3]
        overhang = torch.maximum(borders[..., :2] - in_photo[..., :2], in_photo[..., :2] - borders[..., 2:])
        seen = is_own & ((offsets < (self.side + boxes[..., 2:]) / 2) & (overhang < in_photo[..., 2:] / 2)).all(-1)
        centred = ((offsets < self.side / 2) & (overhang < 0)).all(-1)
        in_range = (heights >= self.heights[0]) & (heights < self.heights[1])
        ignored = seen & bank.objects.ignored[indices]
        fields = indices, boxes * seen[..., None], seen & centred & in_range & ~ignored, ignored
        largest = (seen * heights).topk(min(_OBJECTS_PER_VIEW, seen.shape[1]), 1).indices
        return Scenes(views, inputs, *(pick(values, largest) for values in fields))


def decode(outputs: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """For each view and cell: the score, the box in the view, and the cosine and sine of the roll."""
    cells = torch.cat([grid.flatten(2).transpose(1, 2) for grid in outputs], 1)
    places = _cells(outputs[0].shape[-1] * STRIDES[0])
    centres = places[:, :2] + cells[..., CENTRE_X : CENTRE_X + 2] * places[:, 2:]
    sizes = cells[..., LOG_WIDTH : LOG_WIDTH + 2].clamp(max=5).exp() * places[:, 2:]
    return cells[..., SCORE], torch.cat([centres, sizes], -1), cells[..., COSINE : SINE + 1]


@fused
def _assign(
    cells: Tensor, boxes: Tensor, wanted: Tensor, ignored: Tensor, largest: float
) -> tuple[Tensor, Tensor, Tensor]:
    """For each view and cell: the nearest object, whether the cell is to find it, and whether it is background."""
    x, y, stride = cells.T[:, None, :, None]
    centre_x, centre_y, width, height = boxes[:, None].unbind(-1)
    across, down = (x - centre_x).abs(), (y - centre_y).abs()
    suits_grid = ((stride == min(STRIDES)) | (height > 2.4 * stride)) & (
        (stride == max(STRIDES)) | (height < 6.5 * stride)
    )
    is_central = (across < (0.3 * width).maximum(0.7 * stride)) & (down < (0.3 * height).maximum(0.7 * stride))
    distances, owners = torch.where(wanted[:, None] & suits_grid & is_central, across + down, torch.inf).min(2)
    # Cells on an object over `largest` are ignored in the coarsest grid, but are background in the finer grids.
    is_near_range = height < torch.where(stride == max(STRIDES), _TOO_LARGE * largest, largest)
    covers = (across < width / 2 + 3) & (down < height / 2 + 3) & (is_near_range | ignored[:, None])
    is_skipped = (~wanted[:, None] & (height > 0) & covers).any(2)
    positive = distances < torch.inf
    return owners, positive, ~positive & ~is_skipped
