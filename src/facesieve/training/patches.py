"""Cutting training patches with random changes of geometry. Boxes and keypoints are changed to match."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes
from facesieve.classifiers.verifier import encode_targets
from facesieve.datasets.example import Example
from facesieve.geometry import centres, from_centres, sizes, with_aspect
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES
from facesieve.scan.pyramid import Pyramid, Window, level_for
from facesieve.scan.resample import GRAY, Canvas, Raster, resample_turned
from facesieve.training.data.sampling import Pyramids, Samples, mine, random_windows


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

    def targets(self, patch_format: PatchFormat) -> Array:
        """What a `Refiner` should output for each patch."""
        middle = np.array([[patch_format.width, patch_format.height]]) / 2
        candidate = from_centres(middle, np.full((1, 2), patch_format.box_height))
        return encode_targets(candidate.repeat(len(self.boxes), axis=0), self.boxes, self.keypoints)


# Where a patch lies in an image or a level, in its pixels.
_FOOTPRINT = np.dtype(
    [
        ("x", np.float64),  # The centre.
        ("y", np.float64),
        ("column_step", np.float64),  # From one column of the patch to the next; negative for a mirror image.
        ("row_step", np.float64),
        ("roll", np.float64),  # Clockwise radians.
    ]
)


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
    footprints = np.empty(count, _FOOTPRINT)
    footprints["x"], footprints["y"] = middles.T
    footprints["column_step"], footprints["row_step"] = signed_steps.T
    footprints["roll"] = rolls

    # 2. Resample it from the smallest level that has enough detail.
    pixels = np.empty((count, patch_format.height, patch_format.width), np.uint8)
    order = np.argsort(samples.images, kind="stable")
    images, starts = np.unique(samples.images[order], return_index=True)
    for image, members in zip(images, np.split(order, starts[1:]), strict=False):
        _, pyramid = pyramids.open(image, turned=turned)
        levels = np.array([level_for(pyramid.layout.scales, scale) for scale in 1 / detail[members]])
        for level in np.unique(levels):
            chosen = members[levels == level]
            pixels[chosen] = _cut_from_level(pyramid, level, footprints[chosen], patch_format, reflect=jitter.reflect)

    # 3. Move the box's centre and the keypoints into the patch.
    rotations = np.array([[np.cos(rolls), -np.sin(rolls)], [np.sin(rolls), np.cos(rolls)]]).transpose(2, 0, 1)
    points = np.concatenate([centres(samples.boxes)[:, None], samples.keypoints], axis=1) - middles[:, None]
    points = points @ rotations / signed_steps[:, None] + (patch_format.width / 2, patch_format.height / 2)
    keypoints = points[:, 1:]
    if jitter.mirror and keypoints.size:
        keypoints[is_mirrored] = keypoints[is_mirrored][:, jitter.mirror]
    return Patches(pixels, from_centres(points[:, 0], extents / steps), keypoints, detail)


def _cut_from_level(
    pyramid: Pyramid, level: int, in_image: Array, patch_format: PatchFormat, *, reflect: bool
) -> Bytes:
    """The patches with the footprints `in_image`."""
    footprints, width, height = in_image.copy(), patch_format.width, patch_format.height
    for field in ("x", "y", "column_step", "row_step"):
        footprints[field] *= pyramid.layout.scales[level]
    source = pyramid.level(level)
    if reflect:
        margin = int(np.hypot(width * footprints["column_step"], height * footprints["row_step"]).max() / 2) + 2
        source = np.pad(source, margin, mode="reflect")
        footprints["x"] += margin
        footprints["y"] += margin
    flat = source.flatten()
    flat.flags.writeable = False  # As a pyramid's pixels are, so that the sampler is compiled only once.
    raster = Raster(flat, offset=0, stride=source.shape[1], width=source.shape[1], height=len(source), format=GRAY)
    size = len(footprints) * height * width
    out = np.empty(size + LANES, np.uint8)
    _resample_patches(raster, footprints, width, height, out)
    return out[:size].reshape(-1, height, width)


@kernel
def _resample_patches(source: Raster, footprints: Array, width: int, height: int, out: Bytes) -> None:
    """Cut the patches with the sampler that detection uses."""
    for index, patch in enumerate(footprints):
        # The sampler has one step for both axes, so a stretched or mirrored patch is cut one row at a time.
        rows = height if patch.column_step == patch.row_step else 1
        down_x, down_y = -np.sin(patch.roll) * patch.row_step, np.cos(patch.roll) * patch.row_step
        for first_row in range(0, height, rows):
            from_centre = first_row + (rows - height) / 2
            x, y = patch.x + from_centre * down_x, patch.y + from_centre * down_y
            canvas = Canvas(out, (index * height + first_row) * width, width, width)
            resample_turned(source, x, y, patch.column_step, patch.roll, canvas, rows)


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
