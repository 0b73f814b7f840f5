"""Views: square training crops of the photos in a `PhotoBank`, each scaled, rotated and perhaps mirrored."""

from typing import NamedTuple

import torch

from facesieve.training.networks.bank import LEVELS, PhotoBank
from facesieve.training.networks.device import DEVICE, Tensor, chance, fused, uniform


class Views(NamedTuple):
    """A batch of n views. Places in a view are in its own pixels, from its centre."""

    photos: Tensor  # (n,) indices into the bank
    centres: Tensor  # (n, 2) in the photo
    steps: Tensor  # (n, 2) photo pixels for one view pixel, across and down; negative across for a mirror image
    rolls: Tensor  # (n,) clockwise radians of the view's rows in the photo
    borders: Tensor  # (n, 4) x0, y0, x1, y1 of the part of the photo that is shown; its edge pixels repeat
    blur: Tensor  # (n,) blurs a view by sampling it this many pyramid levels coarser than `steps` needs

    @property
    def mirrored(self) -> Tensor:
        return self.steps[:, 0] < 0

    def points_in_view(self, points: Tensor) -> Tensor:
        """For (n, m, 2) points of the photos."""
        return rotate(points - self.centres[:, None], -self.rolls[:, None]) / self.steps[:, None]

    def boxes_in_view(self, boxes: Tensor) -> Tensor:
        """For (n, m, 4) centres and sizes in the photos."""
        return torch.cat([self.points_in_view(boxes[..., :2]), boxes[..., 2:] / self.steps[:, None].abs()], -1)

    def boxes_in_photo(self, boxes: Tensor) -> Tensor:
        centres = self.centres[:, None] + rotate(boxes[..., :2] * self.steps[:, None], self.rolls[:, None])
        return torch.cat([centres, boxes[..., 2:] * self.steps[:, None].abs()], -1)

    def rolls_in_view(self, rolls: Tensor) -> Tensor:
        """For (n, m) rolls in the photos; from -pi to pi."""
        return ((rolls - self.rolls[:, None]) * self.steps[:, :1].sign() + torch.pi) % (2 * torch.pi) - torch.pi

    def rolls_in_photo(self, rolls: Tensor) -> Tensor:
        return rolls * self.steps[:, :1].sign() + self.rolls[:, None]


def rotate(points: Tensor, radians: Tensor) -> Tensor:
    """Clockwise, about the origin."""
    x, y = points.unbind(-1)
    return torch.stack([x * radians.cos() - y * radians.sin(), x * radians.sin() + y * radians.cos()], -1)


def pixel_places(side: int) -> tuple[Tensor, Tensor]:
    """The x and the y of a view's pixels, which broadcast to (n, side, side)."""
    places = torch.arange(side, device=DEVICE) + (0.5 - side / 2)
    return places[None, None, :], places[None, :, None]


def random_steps(step: Tensor, stretch: float, *, mirror: bool) -> Tensor:
    """(n, 2) steps about `step`: a little wider or narrower, and with `mirror`, half of them mirrored."""
    across = step * uniform(-stretch, stretch, len(step)).exp() * torch.where(chance(0.5 * mirror, len(step)), -1, 1)
    return torch.stack([across, step], 1)


def borders_near(boxes: Tensor, margins: Tensor, cut: Tensor, photo_sizes: Tensor) -> Tensor:
    """The part of each photo to show, as (n, 4) x0, y0, x1, y1. `boxes`, `margins` and `cut` are (n, 4) too.

    Each side is the photo's own edge. Where `cut` is true, it moves in to `margins` box heights from the box's centre.
    """
    whole = torch.cat([torch.zeros_like(photo_sizes), photo_sizes], 1)
    distances = margins * boxes[:, 3:]
    low = (boxes[:, :2] - distances[:, :2]).clamp(min=0)
    high = (boxes[:, :2] + distances[:, 2:]).minimum(photo_sizes)
    return torch.where(cut, torch.cat([low, high], 1), whole)


def render(bank: PhotoBank, views: Views, side: int) -> tuple[Tensor, Tensor]:
    """RGB from 0 to 1, (n, 3, side, side), and which pixels lie outside the borders, (n, 1, side, side)."""
    # Detection reads from a level with up to twice the detail needed, so both sharp and soft crops are shown.
    step = views.steps.prod(1).abs().sqrt()
    levels = ((step * uniform(0.8, 1.4, len(views.photos))).log2().clamp(min=0) + views.blur).long()
    levels = levels.clamp(max=LEVELS - 1)
    starts, sizes = bank.level_starts[views.photos, levels], bank.level_sizes[views.photos, levels]
    above, below, across, down, outside = _taps(views, levels, starts, sizes, side)
    a, b, c, d = (
        bank.pixels[column:].index_select(0, row.flatten()).view(row.shape)  # Three times as fast as plain indexing.
        for row in (above, below)
        for column in (0, 1)
    )
    return _blend(a, b, c, d, across, down), outside[:, None]


@fused
def _taps(views: Views, levels: Tensor, starts: Tensor, sizes: Tensor, side: int) -> tuple[Tensor, ...]:
    """The inputs of bilinear interpolation for each view pixel.

    They are the indices of the upper left and lower left source pixels, the x and y weights, and whether the pixel
    lies outside the view's borders.
    """

    def per_view(values: Tensor) -> Tensor:
        return values[..., None, None]

    u, v = pixel_places(side)
    u, v = u * per_view(views.steps[:, 0]), v * per_view(views.steps[:, 1])
    cosine, sine = per_view(views.rolls.cos()), per_view(views.rolls.sin())
    x = per_view(views.centres[:, 0]) + cosine * u - sine * v
    y = per_view(views.centres[:, 1]) + sine * u + cosine * v
    x0, y0, x1, y1 = per_view(views.borders).unbind(1)
    outside = (x < x0) | (x > x1) | (y < y0) | (y > y1)
    scale, (width, height) = per_view(0.5**levels), per_view(sizes).unbind(1)
    x = (x.maximum(x0).minimum(x1) * scale - 0.5).clamp(min=0).minimum(width - 1)
    y = (y.maximum(y0).minimum(y1) * scale - 0.5).clamp(min=0).minimum(height - 1)
    above = per_view(starts) + y.long() * width + x.long()
    return above, above + width * (y.long() < height - 1), x.frac().half(), y.frac().half(), outside


@fused
def _blend(a: Tensor, b: Tensor, c: Tensor, d: Tensor, across: Tensor, down: Tensor) -> Tensor:
    shifts = torch.arange(0, 24, 8, dtype=torch.int32, device=DEVICE)[:, None, None]
    a, b, c, d = (((pixels[:, None] >> shifts) & 255).float() for pixels in (a, b, c, d))
    across, down = across[:, None].float(), down[:, None].float()
    return a.lerp(b, across).lerp(c.lerp(d, across), down) / 255
