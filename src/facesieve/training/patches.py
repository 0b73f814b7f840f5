"""Cutting training patches with random changes of geometry. Boxes and keypoints are changed to match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Ints
from facesieve.classifiers.verifier import encode_targets
from facesieve.datasets.example import Example
from facesieve.features.crops import crop_footprints, footprints_of
from facesieve.geometry import centres, from_centres, sizes, with_aspect
from facesieve.scan.pyramid import Pyramid, Window, level_for
from facesieve.training.data.sampling import Pyramids, Samples, by_image, mine, random_windows


@dataclass(frozen=True)
class PatchFormat:
    """The size of a patch, and the height of the box centred in it, in pixels."""

    width: int
    height: int
    box_height: float
    aspect: float | None = None  # If given, each box is first reshaped to this aspect ratio, keeping its area.


@dataclass(frozen=True)
class Jitter:
    """Random changes of geometry. The numbers are standard deviations, and the default changes nothing."""

    shift: float = 0.0  # In box heights.
    scale: float = 0.0  # Of the logarithm of the size.
    stretch: float = 0.0  # Of the logarithm of the aspect ratio.
    roll: float = 0.0  # In degrees.
    mirror: tuple[int, ...] | None = None  # The order of the keypoints in a mirror image; None for no mirroring.
    # Reflect the image past its edges. Otherwise the edge pixels repeat, which would give a cropped object away.
    reflect: bool = False


@dataclass(frozen=True)
class Patches:
    """Patches of one size, with their boxes and keypoints in the coordinates of the patch."""

    pixels: Bytes  # (n, height, width)
    boxes: Array  # (n, 4)
    keypoints: Array  # (n, k, 2)
    detail: Array  # (n,) image pixels for each patch pixel
    chroma: Bytes | None = None  # Of colour patches, whose `pixels` are the luma; see `features.colour`.

    def targets(self, patch_format: PatchFormat) -> Array:
        """What a `Refiner` should output for each patch."""
        middle = np.array([[patch_format.width, patch_format.height]]) / 2
        candidate = from_centres(middle, np.full((1, 2), patch_format.box_height))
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
    """Cut one patch for each sample, reading each image once. See `Pyramids.open` for `turned`."""
    count, extents = len(samples), sizes(samples.boxes)

    def noise(deviation: float, *shape: int) -> Array:
        return deviation * rng.standard_normal((count, *shape)).clip(-2.5, 2.5)

    # 1. Draw each patch's position, scale and roll.
    heights = (sizes(with_aspect(samples.boxes, patch_format.aspect)) if patch_format.aspect else extents)[:, 1]
    middles = centres(samples.boxes) + heights[:, None] * noise(jitter.shift, 2)
    detail = heights / patch_format.box_height * np.exp(noise(jitter.scale))
    steps = np.column_stack([detail * np.exp(noise(jitter.stretch)), detail])
    rolls = samples.rolls + np.radians(noise(jitter.roll))
    is_mirrored = (rng.random(count) < 0.5) & (jitter.mirror is not None)
    signed_steps = steps * np.where(is_mirrored[:, None], (-1, 1), 1)
    footprints = footprints_of(middles, signed_steps, rolls)
    footprints["scale"] = 1 / detail

    # 2. Resample it from the smallest level that has enough detail.
    pixels, chroma = cut_footprints(
        lambda image: pyramids.open(image, turned=turned)[1],
        samples.images,
        footprints,
        patch_format,
        is_colour=pyramids.is_colour,
        reflect=jitter.reflect,
    )

    # 3. Move the box's centre and the keypoints into the patch.
    rotations = np.array([[np.cos(rolls), -np.sin(rolls)], [np.sin(rolls), np.cos(rolls)]]).transpose(2, 0, 1)
    points = np.concatenate([centres(samples.boxes)[:, None], samples.keypoints], axis=1) - middles[:, None]
    points = points @ rotations / signed_steps[:, None] + (patch_format.width / 2, patch_format.height / 2)
    keypoints = points[:, 1:]
    if jitter.mirror and keypoints.size:
        keypoints[is_mirrored] = keypoints[is_mirrored][:, jitter.mirror]
    return Patches(pixels, from_centres(points[:, 0], extents / steps), keypoints, detail, chroma)


def cut_footprints(
    pyramid_of: Callable[[int], Pyramid],
    images: Ints,
    footprints: Array,
    patch_format: PatchFormat,
    *,
    is_colour: bool,
    reflect: bool = False,
) -> tuple[Bytes, Bytes | None]:
    """The luma and the chroma of a patch for each footprint, cut from its image by the sampler that detection uses."""
    count, width, height = len(images), patch_format.width, patch_format.height
    luma = np.empty((count, height, width), np.uint8)
    chroma = np.empty((2, count, height // 2, width // 2), np.uint8) if is_colour else None
    for image, members in by_image(images):
        if reflect:
            luma[members] = _cut_with_reflection(pyramid_of(image), footprints[members], width, height)
            continue
        luma[members], colours = crop_footprints(pyramid_of(image), footprints[members], width, height)
        if chroma is not None and colours is not None:
            chroma[:, members] = colours
    return luma, chroma


def _cut_with_reflection(pyramid: Pyramid, in_image: Array, width: int, height: int) -> Bytes:
    """Cut gray patches from levels that are extended by reflection."""
    patches = np.empty((len(in_image), height, width), np.uint8)
    levels = np.array([level_for(pyramid.layout.scales, scale) for scale in in_image["scale"]])
    for level in np.unique(levels):
        footprints = in_image[levels == level]
        for field in ("x", "y", "column_step", "row_step"):
            footprints[field] *= pyramid.layout.scales[level]
        margin = int(np.hypot(width * footprints["column_step"], height * footprints["row_step"]).max() / 2) + 2
        footprints["x"] += margin
        footprints["y"] += margin
        padded = np.pad(pyramid.level(level), margin, mode="reflect")
        no_levels = Pyramid(padded, pyramid.layout.window, min_size=1e9)
        patches[levels == level] = crop_footprints(no_levels, footprints, width, height)[0]
    return patches


def cut_windows(
    examples: Sequence[Example], samples: Samples, window: Window, jitter: Jitter, rng: np.random.Generator
) -> Bytes:
    """Cut one patch of the window's size for each sample."""
    pyramids = Pyramids.plain(examples, window)
    return cut_patches(
        pyramids, samples, PatchFormat(window.width, window.height, window.box_height), jitter, rng
    ).pixels


def random_background(
    examples: Sequence[Example], window: Window, count: int, rng: np.random.Generator, window_fraction: float = 0.002
) -> Bytes:
    """Up to `count` random windows that show no object, from the fully labelled images."""
    pyramids = Pyramids.plain(examples, window)
    minable = [number for number, example in enumerate(examples) if example.exhaustive]
    samples = mine(pyramids, minable, lambda pyramid: random_windows(pyramid, window_fraction, rng), count, rng)
    return cut_windows(examples, samples, window, Jitter(), rng)
