"""Cutting training patches, with random changes of geometry that boxes and keypoints follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from facesieve.arrays import Array, Bytes, Ints
from facesieve.classifiers.verifier import encode_targets
from facesieve.datasets.example import Example
from facesieve.geometry import centres, from_centres, sizes, with_aspect
from facesieve.kernels.compiler import kernel
from facesieve.scan.pyramid import HEIGHT, OFFSET, STRIDE, WIDTH, Window, level_for
from facesieve.training.data.sampling import Pyramids, Samples, mine, random_windows


@dataclass(frozen=True)
class PatchFormat:
    """The size of a patch, and the height of the box centred in it, in pixels."""

    width: int
    height: int
    box_height: float
    aspect: float | None = None  # If given, a box is framed by its area, as if it had this shape.


@dataclass(frozen=True)
class Jitter:
    """Standard deviations of the changes, and chances of the rarer ones. The default changes nothing."""

    shift: float = 0.0  # In box heights.
    scale: float = 0.0  # Of the logarithm.
    stretch: float = 0.0  # Of the logarithm of the aspect ratio.
    roll: float = 0.0  # In degrees.
    far_roll: float = 0.0  # The chance of a uniform roll instead,
    far_limit: float = 40.0  # of up to this many degrees.
    border: float = 0.0  # The chance that the image ends near the box, or inside it.
    mirror: tuple[int, ...] | None = None  # The keypoints' order in a mirror; None for no mirroring.
    reflect: bool = False  # Past its edge, mirror the image. Repeated pixels would mark a cropped object.
    mounted: float = 0.0  # The chance that one flat gray lies past the edge, as around a photo on a page.


@dataclass(frozen=True)
class Patches:
    pixels: Bytes  # (n, height, width)
    boxes: Array  # (n, 4) in the patch
    keypoints: Array  # (n, k, 2) in the patch
    detail: Array  # (n,) image pixels for each patch pixel
    rolls: Array  # (n,) clockwise radians by which the object lies turned in the patch

    @classmethod
    def join(cls, first: Self, second: Self) -> Self:
        """As background: without keypoints."""
        pieces = (vars(replace(p, keypoints=p.keypoints[:, :0])).values() for p in (first, second))
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def targets(self, patch_format: PatchFormat) -> Array:
        """What a refiner should output for each patch."""
        candidate = from_centres(
            np.array([[patch_format.width, patch_format.height]]) / 2, np.full((1, 2), patch_format.box_height)
        )
        return encode_targets(candidate.repeat(len(self.boxes), axis=0), self.boxes, self.keypoints)


def cut_patches(
    pyramids: Pyramids,
    samples: Samples,
    patch_format: PatchFormat,
    jitter: Jitter,
    rng: np.random.Generator,
    *,
    turned: bool = False,
) -> Patches:
    """One patch for each place. Each image is read once."""
    count, extents = len(samples), sizes(samples.boxes)

    def noise(deviation: float, *shape: int) -> Array:
        return deviation * rng.standard_normal((count, *shape)).clip(-2.5, 2.5)

    framed = sizes(with_aspect(samples.boxes, patch_format.aspect)) if patch_format.aspect else extents
    middles = centres(samples.boxes) + framed[:, 1:] * noise(jitter.shift, 2)
    detail = framed[:, 1] / patch_format.box_height * np.exp(noise(jitter.scale))
    steps = np.column_stack([detail * np.exp(noise(jitter.stretch)), detail])
    is_far, far = rng.random(count) < jitter.far_roll, rng.uniform(-jitter.far_limit, jitter.far_limit, count)
    tilt = np.radians(np.where(is_far, far, noise(jitter.roll)))
    roll = tilt + samples.rolls
    mirrored = (rng.random(count) < 0.5) & (jitter.mirror is not None)
    rotations = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]]).transpose(2, 0, 1)
    to_image = rotations * (steps * np.where(mirrored[:, None], (-1, 1), 1))[:, None]
    edges = _random_edges(samples.boxes, jitter.border, rng)
    mounts = np.full(count, -1.0)
    if jitter.mounted:  # Black and white are the commonest.
        mounts = np.where(rng.random(count) < jitter.mounted, rng.uniform(-90, 345, count).clip(0, 255), mounts)

    pixels = np.empty((count, patch_format.height, patch_format.width), np.uint8)
    order = np.argsort(samples.images, kind="stable")
    images, starts = np.unique(samples.images[order], return_index=True)
    geometry = np.column_stack([middles, to_image.reshape(count, 4), detail, edges, mounts])
    for image, members in zip(images, np.split(order, starts[1:]), strict=False):
        _, pyramid = pyramids.open(image, turned=turned)
        _warp(pyramid.pixels, pyramid.layout.rasters, pyramid.layout.scales, geometry, jitter.reflect, members, pixels)

    points = np.concatenate([centres(samples.boxes)[:, None], samples.keypoints], axis=1) - middles[:, None]
    points = points @ np.linalg.inv(to_image).transpose(0, 2, 1) + (patch_format.width / 2, patch_format.height / 2)
    keypoints = points[:, 1:]
    if jitter.mirror and keypoints.size:
        keypoints[mirrored] = keypoints[mirrored][:, jitter.mirror]
    return Patches(
        pixels, from_centres(points[:, 0], extents / steps), keypoints, detail, np.where(mirrored, tilt, -tilt)
    )


def _random_edges(boxes: Array, chance: float, rng: np.random.Generator) -> Array:
    """Where each image is made to end: on one side, maybe through the box, or on all, as in a tight crop."""
    count = len(boxes)
    ends, tight = rng.random((2, count, 1)) < np.array([chance, 0.35])[:, None, None]
    on_side = np.arange(4) == rng.integers(4, size=(count, 1))
    distance = np.where(tight, rng.uniform(0.36, 0.8, (count, 4)), rng.uniform(0.12, 0.8, (count, 4)))
    distance = np.where(ends & (tight | on_side), distance, 1e6)
    return np.tile(centres(boxes), 2) + np.tile(sizes(boxes), 2) * distance * (-1, -1, 1, 1)


@kernel
def _warp(
    pixels: Bytes, rasters: Ints, scales: Array, geometry: Array, reflect: bool, members: Ints, out: Bytes
) -> None:
    _, height, width = out.shape
    for i in members:
        level = level_for(scales, 1 / geometry[i, 6])
        raster = rasters[level]
        x_middle, y_middle, xx, xy, yx, yy, _, left, top, right, bottom, _ = geometry[i] * scales[level]
        mount = geometry[i, -1]
        x_last, y_last = raster[WIDTH] - 1.0, raster[HEIGHT] - 1.0
        left, right = min(max(left, 0.0), x_last), min(max(right - 1, 0.0), x_last)
        top, bottom = min(max(top, 0.0), y_last), min(max(bottom - 1, 0.0), y_last)
        for row in range(height):
            for column in range(width):
                u, v = column + 0.5 - width / 2, row + 0.5 - height / 2
                across, down = x_middle + xx * u + xy * v - 0.5, y_middle + yx * u + yy * v - 0.5
                if mount >= 0 and not (left - 0.5 <= across <= right + 0.5 and top - 0.5 <= down <= bottom + 0.5):
                    out[i, row, column] = mount
                    continue
                if reflect:
                    across = right - abs(right - left - abs(across - left))
                    down = bottom - abs(bottom - top - abs(down - top))
                x, y = int(256 * min(max(across, left), right)), int(256 * min(max(down, top), bottom))
                upper = np.uint64(raster[OFFSET] + (y >> 8) * raster[STRIDE] + (x >> 8))
                lower = upper + np.uint64(raster[STRIDE] * ((y & 255) > 0))
                above = pixels[upper] * (256 - (x & 255)) + pixels[upper + np.uint64(1)] * (x & 255)
                below = pixels[lower] * (256 - (x & 255)) + pixels[lower + np.uint64(1)] * (x & 255)
                out[i, row, column] = (above * (256 - (y & 255)) + below * (y & 255) + 32768) >> 16


def cut_windows(
    examples: Sequence[Example], samples: Samples, window: Window, jitter: Jitter, rng: np.random.Generator
) -> Bytes:
    """The pixels of one window for each place."""
    pyramids = Pyramids.plain(examples, window)
    return cut_patches(
        pyramids, samples, PatchFormat(window.width, window.height, window.box_height), jitter, rng
    ).pixels


def random_background(
    examples: Sequence[Example], window: Window, count: int, rng: np.random.Generator, window_fraction: float = 0.002
) -> Bytes:
    """Up to `count` random windows that show no object, from the images that are safe to mine."""
    pyramids = Pyramids.plain(examples, window)
    minable = [number for number, example in enumerate(examples) if example.exhaustive]
    samples = mine(pyramids, minable, lambda pyramid: random_windows(pyramid, window_fraction, rng), count, rng)
    return cut_windows(examples, samples, window, Jitter(), rng)
