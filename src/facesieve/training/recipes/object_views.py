"""A user's images as training photos, and the views of them from which the dense network learns."""

import io
import math
from dataclasses import dataclass

import numpy as np
import torch

from facesieve.datasets.example import Example
from facesieve.geometry import centres, sizes
from facesieve.images import read_picture
from facesieve.training.data.sampling import Samples
from facesieve.training.networks.augmentation import Subjects
from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.dense_task import DrawViews
from facesieve.training.networks.device import Tensor, WeightedSampler, chance, normal, uniform
from facesieve.training.networks.shards import Photo
from facesieve.training.networks.views import Views, random_steps

_SOURCE = "own"
_EVERY_PHOTO = {_SOURCE: 1.0}  # The shares of the sources. There is only one.
_STORED_SIDE, _STORED_OBJECT_HEIGHT = 800, 64  # A photo is shrunk only while both stay at least this large.
_OBJECT_SHARE = 0.8  # The other views are at random places and scales.


def as_photo(example: Example, objects: Samples) -> Photo:
    """The example's `objects`, and then its ignored regions."""
    picture = read_picture(example.image, "RGB")
    least_height = sizes(objects.boxes)[:, 1].min(initial=math.inf)
    scale = min(max(_STORED_SIDE / max(picture.size), _STORED_OBJECT_HEIGHT / least_height), 1)
    picture = picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)), reducing_gap=2)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)

    regions = example.boxes[example.ignored]
    both = Samples.join([objects, Samples.upright(np.zeros(len(regions)), regions, np.zeros(len(regions)))])
    return Photo(
        jpeg=jpeg.getvalue(),
        source=_SOURCE,
        boxes=(scale * np.hstack([centres(both.boxes), sizes(both.boxes)])).astype(np.float32),
        ignored=np.arange(len(both)) >= len(objects),
        rolls=both.rolls.astype(np.float32),
        keypoints=np.nan_to_num(scale * both.keypoints).astype(np.float32),
        keypoint_weights=np.asarray(np.isfinite(both.keypoints).all((1, 2)), np.float32),
        classes=both.classes,
        exhaustive=example.exhaustive,
    )


def object_weights(bank: PhotoBank) -> Tensor:
    return bank.object_weights(_EVERY_PHOTO, least_height=0)


@dataclass(frozen=True, kw_only=True)
class ObjectViews:
    """Draws views for a `DenseTask`."""

    heights: tuple[float, float]  # Of an object in its view.
    mirror: bool

    def __call__(self, bank: PhotoBank, side: int) -> DrawViews:
        objects = WeightedSampler(object_weights(bank))
        backgrounds = WeightedSampler(bank.photo_weights(_EVERY_PHOTO))

        def draw(n: int) -> tuple[Views, Subjects]:
            # 1. A subject for each view: an object, or a random box.
            chosen, on_object = objects.draw(n), chance(_OBJECT_SHARE, n)
            photos = torch.where(on_object, bank.photo_of_object[chosen], backgrounds.draw(n))
            photo_sizes = bank.sizes[photos]
            height_in_view = uniform(math.log(self.heights[0]), math.log(self.heights[1]), n).exp()
            whole_photo_step = (photo_sizes.amax(1) / side).clamp(min=1)
            random_height = height_in_view * whole_photo_step ** uniform(-0.2, 1, n)
            random_box = torch.cat([uniform(0, 1, n, 2) * photo_sizes, random_height[:, None].expand(n, 2)], 1)
            subject = torch.where(on_object[:, None], bank.objects.boxes[chosen], random_box)

            # 2. A view that shows all of it, if it fits. No photo is enlarged much more than it must be.
            step = (subject[:, 3] / height_in_view).maximum((subject[:, 3] / self.heights[0] / 1.5).clamp(max=0.6))
            room = (side * step[:, None] - subject[:, 2:]).clamp(min=0) / 2 + 8 * step[:, None]
            middles = subject[:, :2] + uniform(-1, 1, n, 2) * room
            steps, rolls = random_steps(step, stretch=0.2, mirror=self.mirror), normal(0.1, n) * chance(0.6, n)
            borders = torch.cat([torch.zeros_like(photo_sizes), photo_sizes], 1)
            views = Views(photos, middles, steps, rolls, borders, blur=torch.zeros_like(step))
            return views, Subjects.in_views(views, subject, torch.zeros_like(rolls))

        return draw
