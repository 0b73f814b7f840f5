"""Photometric augmentation and random occlusion for a batch of views (training crops; see `views`).

Background gets the same changes as objects, so that no change becomes a sign of an object.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch

from facesieve.nn.inputs import MIDDLE, NOISE_VARIANCE, SPREAD, TONE_LINES, TOP
from facesieve.training.networks.device import DEVICE, FAST_FLOAT, ON_GPU, Tensor, chance, fused, normal, uniform
from facesieve.training.networks.views import Views, pixel_places


class Subjects(NamedTuple):
    """For each view, the object or the piece of background that local changes are placed on."""

    boxes: Tensor  # (n, 4) centre and size in the view
    rolls: Tensor  # (n,)

    @classmethod
    def in_views(cls, views: Views, boxes: Tensor, rolls: Tensor) -> Self:
        """From a box and a roll in each view's photo."""
        return cls(views.boxes_in_view(boxes[:, None])[:, 0], views.rolls_in_view(rolls[:, None])[:, 0])


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The fraction of the views that gets each change. All get small changes of exposure and white balance."""

    occluded: float
    shaded: float
    backlit: float = 0.0
    mounted: float = 0.0  # On a plain page, where a view passes the photo's border.
    gray: float = 0.0
    dark: float = 0.0
    colour_cast: float = 0.0
    sorts_red_and_blue: bool = False  # See `nn.inputs.to_input`.


def augment(rgb: Tensor, outside: Tensor, subjects: Subjects, shares: Augmentation) -> Tensor:
    """The network's input, (n, 4, side, side) from 0 to 127, for what `render` gave."""
    n = len(rgb)

    def draw(low: float, high: float, channels: int = 1) -> Tensor:
        return uniform(low, high, n, channels, 1, 1)

    def sometimes(probability: float, value: Tensor, otherwise: Tensor | float) -> Tensor:
        return torch.where(chance(probability, n, 1, 1, 1), value, otherwise)

    frame = torch.cat([subjects.boxes, subjects.rolls[:, None]], 1)[..., None, None]
    is_mask = chance(0.45, n, 1, 1, 1)
    mask = torch.cat([draw(-0.06, 0.06), draw(0.22, 0.34), draw(0.34, 0.48), draw(0.22, 0.34)], 1)
    patch = torch.cat([draw(-0.55, 0.55, 2), draw(0.1, 0.4, 2)], 1)
    patch_colour = draw(0, 1) ** 2 * sometimes(0.5, draw(0.4, 1, 3), 1.0)
    head = torch.cat([draw(-0.05, 0.05), draw(-0.12, 0.05), draw(0.42, 0.75), draw(0.58, 0.95)], 1)
    page = sometimes(0.5, draw(0, 1, 3), (draw(0, 2.5).floor() / 2).expand(n, 3, 1, 1))
    shadow = draw(0, 2 * torch.pi), draw(-0.15, 0.15), draw(4, 60), draw(0.15, 0.6)
    backlight = draw(0.15, 0.6), draw(0.85, 1), draw(0.5, 1.4).clamp(max=1)
    rgb = _for_some(shares.occluded, _occlude, rgb, frame, torch.where(is_mask, mask, patch), patch_colour)
    rgb = _for_some(shares.shaded, _shade, rgb, frame, *shadow)
    rgb = _for_some(shares.backlit, _backlight, rgb, frame, head, *backlight)
    rgb = _for_some(shares.mounted, _mount, rgb, outside, page)

    # Saturation and white balance are one 3x3 matrix.
    identity = torch.eye(3, device=DEVICE)
    saturation = (sometimes(0.6, draw(0.4, 1.5), 1.0) * ~chance(shares.gray, n, 1, 1, 1))[:, 0]
    to_gray = 0.299 * identity[0] + 0.587 * identity[1] + 0.114 * identity[2]
    tint = sometimes(0.4, draw(0.8, 1.2, 3), sometimes(shares.colour_cast, draw(0.3, 1.2, 3), 1.0))[..., 0]
    mixing = (to_gray + (identity - to_gray) * saturation) * torch.where(saturation > 0, tint, tint**0.2)
    gamma = sometimes(0.5, draw(-0.45, 0.55).exp(), 1.0)
    darkness = sometimes(shares.dark, draw(-2.8, -0.9).exp(), 1.0)
    gain, haze = sometimes(0.4, draw(0.5, 1.35), 1.0), sometimes(0.25, draw(-0.05, 0.2), 0.0)
    noise = sometimes(0.25, draw(0, 0.03), 0.0) * darkness.sqrt()
    grain = noise * normal(1, n, 1, *rgb.shape[2:])
    return _expose(rgb, mixing, gamma, gain * darkness, haze * darkness, grain, shares.sorts_red_and_blue)


@fused
def standardised(crops: Tensor) -> Tensor:
    """Normalise each crop as `nn.inputs.normalise` does, then subtract `MIDDLE` and divide by `SPREAD`."""
    variance, mean = torch.var_mean(crops.float(), (1, 2, 3), correction=0, keepdim=True)
    scores = (crops - mean) / (variance + NOISE_VARIANCE).sqrt()
    return scores.clamp(-MIDDLE / SPREAD, (TOP - MIDDLE) / SPREAD).to(FAST_FLOAT)


def _for_some(share: float, change: Callable[..., Tensor], rgb: Tensor, *settings: Tensor) -> Tensor:
    """Apply `change` to a random share of the views, and spend no time on the rest."""
    count = share * len(rgb)
    count = round(count) if ON_GPU else int(count + uniform(0, 1))  # A CUDA graph needs a fixed count.
    if not count:
        return rgb
    chosen = uniform(0, 1, len(rgb)).argsort()[:count]
    return rgb.index_copy_(0, chosen, change(rgb[chosen], *(setting[chosen] for setting in settings)))


def _places(frame: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Each pixel's x and y along the subject's own axes, from the subject's centre, in units of its height."""
    centre_x, centre_y, _, height, roll = frame.split(1, 1)
    x, y = pixel_places(side)
    x, y = (x - centre_x) / height, (y - centre_y) / height
    return x * roll.cos() + y * roll.sin(), y * roll.cos() - x * roll.sin()


def _inside(frame: Tensor, oval: Tensor, side: int, squareness: int) -> Tensor:
    """From 1 inside to 0 outside an oval, given by its centre and radii on the subject."""
    (x, y), (centre_x, centre_y, across, down) = _places(frame, side), oval.split(1, 1)
    return (20 * (1 - ((x - centre_x) / across) ** squareness - ((y - centre_y) / down) ** squareness)).sigmoid()


@fused
def _occlude(rgb: Tensor, frame: Tensor, oval: Tensor, colour: Tensor) -> Tensor:
    return rgb.lerp(colour.expand_as(rgb), _inside(frame, oval, rgb.shape[-1], squareness=4))


@fused
def _shade(rgb: Tensor, frame: Tensor, direction: Tensor, offset: Tensor, sharpness: Tensor, light: Tensor) -> Tensor:
    x, y = _places(frame, rgb.shape[-1])
    return rgb * (1 - (1 - light) * (sharpness * (x * direction.cos() + y * direction.sin() - offset)).sigmoid())


@fused
def _backlight(rgb: Tensor, frame: Tensor, head: Tensor, light: Tensor, white: Tensor, glare: Tensor) -> Tensor:
    return (rgb + (white - rgb) * glare).lerp(rgb * light, _inside(frame, head, rgb.shape[-1], squareness=2))


@fused
def _mount(rgb: Tensor, outside: Tensor, page: Tensor) -> Tensor:
    return torch.where(outside, page, rgb)


@fused
def _expose(
    rgb: Tensor, mixing: Tensor, gamma: Tensor, gain: Tensor, haze: Tensor, grain: Tensor, sorts_red_and_blue: bool
) -> Tensor:
    red, green, blue = (sum(mixing[:, row, k, None, None] * rgb[:, k] for k in range(3)) for row in range(3))
    if sorts_red_and_blue:
        red, blue = torch.maximum(red, blue), torch.minimum(red, blue)
    mixed = torch.stack([red, green, blue, green], 1)
    exposed = (mixed.clamp(1e-3, 1).log() * gamma).exp() * gain + haze + grain
    values = (255 * exposed.clamp(0, 1)).round()
    toned = values * TONE_LINES[0][0] + TONE_LINES[0][1]
    for slope, offset in TONE_LINES[1:]:
        toned = toned.minimum((values * slope).floor() + offset)
    return toned.to(FAST_FLOAT).contiguous(memory_format=torch.channels_last)
