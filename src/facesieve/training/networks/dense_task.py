"""What the dense network learns: for each cell of its grids, whether an object is there, its box and its roll."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional

from facesieve.classifiers.outputs import CENTRE_X, COSINE, LOG_WIDTH, SCORE, SINE
from facesieve.nn.inputs import MIDDLE, SPREAD
from facesieve.training.networks.augmentation import Subjects, augment
from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.boxes import iou, pick, roll_targets
from facesieve.training.networks.device import DEVICE, ON_GPU, Tensor, WeightedSampler, chance, fused, normal, uniform
from facesieve.training.networks.module import Module
from facesieve.training.networks.views import Views, borders_near, random_steps, render

STRIDES = 32, 16, 8
"""Pixels from cell to cell in each grid, in the order of the network's outputs."""

_SIDE = 256
_SMALLEST, _LARGEST = 7.5, 190  # Heights in the view. Objects outside this range are ignored.
_OBJECTS_PER_VIEW = 96


def _cells() -> Tensor:
    """(cells, 3): the centre x, centre y and stride of every cell in a view."""
    grids = []
    for stride in STRIDES:
        places = torch.arange(stride / 2, _SIDE, stride, device=DEVICE) - _SIDE / 2
        y, x = torch.meshgrid(places, places, indexing="ij")
        grids.append(torch.stack([x, y, torch.full_like(x, stride)], -1).flatten(0, 1))
    return torch.cat(grids)


_CELLS = _cells()


class Scenes(NamedTuple):
    """A batch of n views with the m largest objects in each."""

    views: Views
    inputs: Tensor
    objects: Tensor  # (n, m) indices into the bank
    boxes: Tensor  # (n, m, 4) in the view; of no size where a view has fewer objects
    wanted: Tensor  # (n, m) objects that must be found; the others are ignored


@dataclass(frozen=True)
class DenseTask:
    object_shares: Mapping[str, float]  # Each data set's share of the views that are sampled around an object.
    background_shares: Mapping[str, float]  # Each data set's share of the views sampled at random places.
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
        objects = WeightedSampler(bank.object_weights(self.object_shares, least_height=10))
        backgrounds = WeightedSampler(bank.photo_weights(self.background_shares))
        return lambda: _draw_scenes(bank, objects, backgrounds, self.batch_size)

    def batches(self, bank: PhotoBank) -> Callable[[], tuple[Tensor, tuple[Tensor, ...]]]:
        next_scenes = self.scenes(bank)

        def next_batch() -> tuple[Tensor, tuple[Tensor, ...]]:
            scenes = next_scenes()
            rolls, roll_weights = roll_targets(bank.objects.rolls[scenes.objects], scenes.boxes)
            owners, positive, negative = _assign(scenes.boxes, scenes.wanted)
            # A large object has many cells, and must not drown out the small ones.
            cell_counts = torch.zeros_like(rolls).scatter_add_(1, owners, positive.float())
            weights = positive * (4 / pick(cell_counts, owners).clamp(min=1)).sqrt()
            labels = scenes.boxes, scenes.views.rolls_in_view(rolls), roll_weights
            return scenes.inputs, (*(pick(label, owners) for label in labels), weights, negative)

        return next_batch

    def losses(self, outputs: list[Tensor], targets: tuple[Tensor, ...]) -> Tensor:
        """Quality focal loss (Li et al. 2020) for the score, and errors of the box and the roll."""
        true_boxes, true_rolls, roll_weights, weights, negative = targets
        scores, boxes, directions = decode(outputs)
        overlaps = iou(boxes, true_boxes)
        quality = (0.5 + 0.5 * overlaps.detach()) * (weights > 0)
        wrong = functional.binary_cross_entropy_with_logits(scores, quality, reduction="none")
        focal = wrong * (scores.sigmoid() - quality).square()
        shifts = ((boxes[..., :2] - true_boxes[..., :2]).abs() / true_boxes[..., 2:].clamp(min=4)).clamp(max=2).sum(-1)
        roll_errors = (directions - torch.stack([true_rolls.cos(), true_rolls.sin()], -1)).abs().sum(-1)
        parts = (
            1.5 * focal * (weights + negative),
            weights * (1 - overlaps + shifts / 4),
            weights * roll_weights * roll_errors / 4,
        )
        return torch.stack([part.sum() for part in parts]) / weights.sum().clamp(min=1)


def decode(outputs: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """For each view and cell: the score, the box in the view, and the cosine and sine of the roll."""
    cells = torch.cat([grid.flatten(2).transpose(1, 2) for grid in outputs], 1)
    centres = _CELLS[:, :2] + cells[..., CENTRE_X : CENTRE_X + 2] * _CELLS[:, 2:]
    sizes = cells[..., LOG_WIDTH : LOG_WIDTH + 2].clamp(max=5).exp() * _CELLS[:, 2:]
    return cells[..., SCORE], torch.cat([centres, sizes], -1), cells[..., COSINE : SINE + 1]


def _draw_scenes(bank: PhotoBank, objects: WeightedSampler, backgrounds: WeightedSampler, n: int) -> Scenes:
    # 1. A subject for each view: an object, or a random box.
    chosen, on_object = objects.draw(n), chance(0.78, n)
    photos = torch.where(on_object, bank.photo_of_object[chosen], backgrounds.draw(n))
    photo_sizes = bank.sizes[photos]
    longest = photo_sizes.amax(1)
    is_crop = longest <= 128
    is_cut = torch.where(on_object, chance(0.02, n), chance(0.15, n))  # So that a tight crop is no sign of an object.
    height_in_view = (
        torch.where(is_crop | is_cut, 15, 9) * (torch.where(is_crop, 2.2, 2.9) * uniform(0, 1, n) ** 1.7).exp()
    )
    random_height = height_in_view * uniform(-0.6, 1.0, n).exp()
    random_box = torch.cat([uniform(0, 1, n, 2) * photo_sizes, random_height[:, None].expand(n, 2)], 1)
    subject = torch.where(on_object[:, None], bank.objects.boxes[chosen], random_box)
    subject_roll = bank.objects.rolls[chosen].nan_to_num() * on_object

    # 2. A view that shows it. Most photos are kept large enough to fill the view, and none is enlarged much.
    step = subject[:, 3] / height_in_view
    step = torch.where(~is_crop & chance(0.85, n), step.minimum(longest / 220), step)
    step = step.maximum(uniform(0.55, 1.1, n))
    centres = subject[:, :2] + uniform(-0.5, 0.5, n, 2) * _SIDE * step[:, None]
    clearance = (0.47 * _SIDE * step[:, None]).minimum(photo_sizes / 2)
    centres = centres.maximum(clearance).minimum(photo_sizes - clearance)
    centres = centres + is_crop[:, None] * uniform(-0.45, 0.45, n, 2) * _SIDE * step[:, None]
    rolls = torch.where(chance(0.24, n), uniform(-0.85, 0.85, n), normal(0.1, n) * chance(0.4, n))
    rolls = torch.where(chance(0.07, n), uniform(-torch.pi, torch.pi, n), rolls)
    borders = borders_near(subject, uniform(0.3, 0.9, n, 4), is_cut[:, None], photo_sizes)
    blur = (chance(0.12, n) & (subject[:, 3] > 24 * step)).float()
    views = Views(photos, centres, random_steps(step, stretch=0.1), rolls, borders, blur)

    # 3. Its pixels and its objects.
    subjects = Subjects(views.boxes_in_view(subject[:, None])[:, 0], views.rolls_in_view(subject_roll[:, None])[:, 0])
    inputs = (augment(*render(bank, views, _SIDE), subjects) - MIDDLE) / SPREAD
    indices, is_own = bank.objects_of(photos)
    in_photo = bank.objects.boxes[indices]
    boxes = views.boxes_in_view(in_photo)
    overhang = torch.maximum(borders[:, None, :2] - in_photo[..., :2], in_photo[..., :2] - borders[:, None, 2:])
    seen = is_own & ((boxes[..., :2].abs() < (_SIDE + boxes[..., 2:]) / 2) & (overhang < in_photo[..., 2:] / 2)).all(-1)
    centred = ((boxes[..., :2].abs() < _SIDE / 2) & (overhang < 0)).all(-1)
    wanted = seen & centred & ~bank.objects.ignored[indices] & (boxes[..., 3] >= _SMALLEST) & (boxes[..., 3] < _LARGEST)
    largest = (seen * boxes[..., 3]).topk(_OBJECTS_PER_VIEW, 1).indices
    return Scenes(views, inputs, *(pick(values, largest) for values in (indices, boxes * seen[..., None], wanted)))


@fused
def _assign(boxes: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each view and cell: the nearest object, whether the cell is to find it, and whether it is background."""
    x, y, stride = _CELLS.T[:, None, :, None]
    centre_x, centre_y, width, height = boxes[:, None].unbind(-1)
    across, down = (x - centre_x).abs(), (y - centre_y).abs()
    suits_grid = ((stride == min(STRIDES)) | (height > 2.4 * stride)) & (
        (stride == max(STRIDES)) | (height < 6.5 * stride)
    )
    is_central = (across < (0.3 * width).maximum(0.7 * stride)) & (down < (0.3 * height).maximum(0.7 * stride))
    distances, owners = torch.where(wanted[:, None] & suits_grid & is_central, across + down, torch.inf).min(2)
    # Cells on an object of `_LARGEST` or more are ignored in the coarsest grid, but are background in the finer grids.
    covers = (across < width / 2 + 3) & (down < height / 2 + 3) & ((height < _LARGEST) | (stride == max(STRIDES)))
    ignored = (~wanted[:, None] & (height > 0) & covers).any(2)
    positive = distances < torch.inf
    return owners, positive, ~positive & ~ignored
