"""The views from which the dense network of `face` learns: which faces, how large, and how far turned."""

import functools

import torch

from facesieve.training.networks.augmentation import Subjects
from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.dense_task import DrawViews
from facesieve.training.networks.device import WeightedSampler, chance, normal, uniform
from facesieve.training.networks.views import Views, borders_near, random_steps

# Each data set's share of the views around a face, and of those at random places.
_FACE_SHARES = {"wider": 0.68, "everyday": 0.12, "masks": 0.07, "news": 0.04, "fairface": 0.08, "portraits": 0.01}
_BACKGROUND_SHARES = {"wider": 0.32, "everyday": 0.55, "scenery": 0.08, "news": 0.05}


def face_views(bank: PhotoBank, side: int) -> DrawViews:
    objects = WeightedSampler(bank.object_weights(_FACE_SHARES, least_height=10))
    backgrounds = WeightedSampler(bank.photo_weights(_BACKGROUND_SHARES))
    return functools.partial(_draw, bank, side, objects, backgrounds)


def _draw(
    bank: PhotoBank, side: int, objects: WeightedSampler, backgrounds: WeightedSampler, n: int
) -> tuple[Views, Subjects]:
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
    # Some show a whole photo shrunk, as a search for the largest faces does.
    random_height = torch.where(chance(0.25, n), height_in_view * longest / uniform(70, 260, n), random_height)
    random_box = torch.cat([uniform(0, 1, n, 2) * photo_sizes, random_height[:, None].expand(n, 2)], 1)
    subject = torch.where(on_object[:, None], bank.objects.boxes[chosen], random_box)
    subject_roll = bank.objects.rolls[chosen].nan_to_num() * on_object

    # 2. A view that shows it. Most photos are kept large enough to fill the view, and none is enlarged much.
    step = subject[:, 3] / height_in_view
    step = torch.where(on_object & ~is_crop & chance(0.85, n), step.minimum(longest / 220), step)
    step = step.maximum(uniform(0.55, 1.1, n))
    centres = subject[:, :2] + uniform(-0.5, 0.5, n, 2) * side * step[:, None]
    clearance = (0.47 * side * step[:, None]).minimum(photo_sizes / 2)
    centres = centres.maximum(clearance).minimum(photo_sizes - clearance)
    centres = centres + is_crop[:, None] * uniform(-0.45, 0.45, n, 2) * side * step[:, None]
    rolls = torch.where(chance(0.24, n), uniform(-0.85, 0.85, n), normal(0.1, n) * chance(0.4, n))
    rolls = torch.where(chance(0.07, n), uniform(-torch.pi, torch.pi, n), rolls)
    borders = borders_near(subject, uniform(0.3, 0.9, n, 4), is_cut[:, None], photo_sizes)
    blur = (chance(0.12, n) & (subject[:, 3] > 24 * step)).float()
    views = Views(photos, centres, random_steps(step, stretch=0.1, mirror=True), rolls, borders, blur)
    return views, Subjects.in_views(views, subject, subject_roll)
