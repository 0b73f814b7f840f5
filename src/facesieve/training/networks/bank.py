"""Decoded training photos and their labels, held on the device that trains."""

import io
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np
import torch
from PIL import Image

from facesieve.arrays import Array
from facesieve.kernels.workers import available_cores
from facesieve.training.networks.device import DEVICE, Tensor
from facesieve.training.networks.shards import Photo

LEVELS = 6
"""Each photo is held at full size and at a half of it, a quarter, and so on."""

BYTES_PER_PIXEL = 4 * 4 / 3

_MOST_OBJECTS = 768  # In one photo; the rest, its smallest, are dropped.
_PHOTOS_PER_COPY = 64


class Objects(NamedTuple):
    """The fields of `Photo`, as tensors with any leading dimensions."""

    boxes: Tensor
    ignored: Tensor
    rolls: Tensor
    keypoints: Tensor
    keypoint_weights: Tensor
    classes: Tensor

    def take(self, indices: Tensor) -> Self:
        return type(self)(*(field[indices] for field in self))


def size_of(photo: Photo) -> tuple[int, int]:
    return Image.open(io.BytesIO(photo.jpeg)).size


class PhotoBank:
    """All pixels lie in one tensor, an int32 each, so that a batch of crops is a single gather."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        full_sizes = np.array([size_of(photo) for photo in photos])
        level_sizes = -(-full_sizes[:, None] // 2 ** np.arange(LEVELS)[:, None])
        starts = np.append(0, level_sizes.prod(2).cumsum())
        self.sizes = _tensor(full_sizes).float()  # (photos, 2) width and height
        self.level_sizes = _tensor(level_sizes)  # (photos, LEVELS, 2)
        self.level_starts = _tensor(starts[:-1].reshape(-1, LEVELS))
        self.pixels = torch.zeros(int(starts[-1]) + 1, dtype=torch.int32, device=DEVICE)

        def load(first: int) -> None:
            group = photos[first : first + _PHOTOS_PER_COPY]
            pixels = torch.from_numpy(np.concatenate([*itertools.chain(*map(_decode_levels, group))]))
            self.pixels[starts[first * LEVELS] :][: len(pixels)].copy_(pixels)

        with ThreadPoolExecutor(available_cores()) as pool:
            list(pool.map(load, range(0, len(photos), _PHOTOS_PER_COPY)))

        kept = [np.argsort(-photo.boxes[:, 3], kind="stable")[:_MOST_OBJECTS] for photo in photos]
        fields = [[getattr(p, name)[k] for p, k in zip(photos, kept, strict=True)] for name in Objects._fields]
        self.objects = Objects(*(_tensor(np.concatenate(field)) for field in fields))
        self.object_counts = _tensor(np.array([len(indices) for indices in kept]))
        self._slots = max(*map(len, kept), 1)
        self.object_starts = self.object_counts.cumsum(0) - self.object_counts
        self.photo_of_object = torch.repeat_interleave(self.object_counts)
        self.exhaustive = _tensor(np.array([photo.exhaustive for photo in photos]))
        self._sources = np.array([photo.source for photo in photos])

    def objects_of(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        """For each photo, a row of indices into `objects`, and which entries of that row are its own."""
        slots = torch.arange(self._slots, device=DEVICE)
        indices = (self.object_starts[photos, None] + slots).clamp(max=len(self.objects.boxes) - 1)
        return indices, slots < self.object_counts[photos, None]

    def photo_weights(self, shares: Mapping[str, float]) -> Tensor:
        """A weight for each photo, such that each source has its share of the total."""
        photos = torch.arange(len(self._sources), device=DEVICE)
        return self._shared_out(torch.ones(len(photos), device=DEVICE), photos, shares)

    def object_weights(self, shares: Mapping[str, float], least_height: float) -> Tensor:
        """A sampling weight for each object, such that each source has its share of the total.

        An object in a crowded photo weighs less. One over 20 pixels tall whose roll is unknown is taken to be a hard
        example, and weighs more.
        """
        usable = ~self.objects.ignored & (self.objects.boxes[:, 3] >= least_height)
        hardness = torch.where(self.objects.rolls.isnan() & (self.objects.boxes[:, 3] > 20), 1.6, 1.0)
        weights = usable * hardness / self.object_counts[self.photo_of_object].sqrt()
        return self._shared_out(weights, self.photo_of_object, shares)

    def _shared_out(self, weights: Tensor, photos: Tensor, shares: Mapping[str, float]) -> Tensor:
        total = torch.zeros_like(weights)
        for source, share in shares.items():
            own = weights * _tensor(self._sources == source)[photos]
            total += share * own / own.sum().clamp(min=1e-9)
        return total


def _decode_levels(photo: Photo) -> list[Array]:
    pictures = [Image.open(io.BytesIO(photo.jpeg)).convert("RGBX")]
    while len(pictures) < LEVELS:
        pictures.append(pictures[-1].reduce(2))
    return [np.frombuffer(picture.tobytes(), np.int32) for picture in pictures]


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).to(DEVICE)
