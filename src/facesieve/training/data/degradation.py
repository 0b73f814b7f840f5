"""Random changes of appearance: light, blur, occlusion and noise."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.kernels.compiler import kernel
from facesieve.training.patches import Patches, PatchFormat


@dataclass(frozen=True)
class Degradation:
    """The chance of each change. The default changes nothing."""

    light: float = 0.0
    blur: float = 0.0  # Only for patches cut from more pixels than they have: the rest are soft already.
    occlusion: float = 0.0
    noise: float = 0.0


def degrade(
    patches: Patches, patch_format: PatchFormat, chances: Degradation, covers: Bytes, rng: np.random.Generator
) -> None:
    """Change the patches in place. Occluders are pieces of `covers`, patches of the same size."""
    count = len(patches.pixels)

    def sometimes(chance: float | Array, values: Array) -> Array:
        return values * (rng.random(count) < chance)

    light = sometimes(chances.light, rng.normal(size=(5, count)) * np.array([[0.3], [0.5], [18], [0.2], [0.15]]))
    gammas, contrasts = np.exp(light[0]), np.exp(-np.abs(light[1]))
    lights = np.column_stack([gammas, contrasts, light[2], light[3:].T / patch_format.box_height])

    variance = (
        rng.uniform(0.015, 0.05, count) ** 2 * patch_format.box_height**2 * np.exp(rng.normal(0, 0.4, (2, count)))
    )
    blurs = sometimes(chances.blur * (patches.detail > 1.1), variance).T.copy()

    angle = rng.uniform(0, 2 * np.pi, count)
    offsets = np.column_stack([np.cos(angle), np.sin(angle)]) * rng.uniform(0.2, 0.6, (count, 1))
    radii = sometimes(chances.occlusion, rng.uniform(0.12, 0.4, (2, count))).T
    ellipses = np.hstack(
        [
            offsets * patch_format.box_height + (patch_format.width / 2, patch_format.height / 2),
            radii * patch_format.box_height,
        ]
    )

    noises = sometimes(chances.noise, np.exp(rng.uniform(np.log(0.05), np.log(0.35), count)))
    grain = rng.standard_normal(1 << 18, np.float32)
    picks = rng.integers((len(covers), len(grain) - patch_format.width * patch_format.height), size=(count, 2))
    _degrade(patches.pixels, lights, blurs, ellipses, noises, covers, grain, picks)


@kernel
def _degrade(
    pixels: Bytes,
    lights: Array,
    blurs: Array,
    ellipses: Array,
    noises: Array,
    covers: Bytes,
    grain: Floats,
    picks: Array,
) -> None:
    count, height, width = pixels.shape
    patch, spare = np.empty((height, width), np.float32), np.empty((width, height), np.float32)
    curve = np.empty(256, np.float32)
    for i in range(count):
        gamma, contrast, brightness, x_slope, y_slope = lights[i]
        for value in range(256):
            curve[value] = contrast * (value if gamma == 1 else 255 * (value / 255) ** gamma)
        x_middle, y_middle, x_radius, y_radius = ellipses[i]
        for y in range(height):
            for x in range(width):
                value = pixels[i, y, x]
                if x_radius and ((x - x_middle) / x_radius) ** 2 + ((y - y_middle) / y_radius) ** 2 < 1:
                    value = covers[picks[i, 0], y, x]
                shading = 1 + x_slope * (x - width / 2) + y_slope * (y - height / 2)
                patch[y, x] = curve[value] * shading + max(brightness, -8 * contrast)
        if blurs[i, 0]:
            _blur_and_transpose(patch, blurs[i, 0], spare)
            _blur_and_transpose(spare, blurs[i, 1], patch)
        # In proportion to the contrast, or noise would wipe out a faint object.
        noise, strength = grain[picks[i, 1] :], noises[i] * patch.std() if noises[i] else 0.0
        for y in range(height):
            for x in range(width):
                pixels[i, y, x] = min(max(patch[y, x] + strength * noise[y * width + x] + 0.5, 0), 255)


@kernel
def _blur_and_transpose(source: Floats, variance: float, out: Floats) -> None:
    rows, last = source.shape[0], source.shape[1] - 1
    near, far = np.exp(-0.5 / variance), np.exp(-2 / variance)
    for y in range(rows):
        for x in range(last + 1):
            inner = source[y, max(x - 1, 0)] + source[y, min(x + 1, last)]
            outer = source[y, max(x - 2, 0)] + source[y, min(x + 2, last)]
            out[x, y] = (source[y, x] + near * inner + far * outer) / (1 + 2 * near + 2 * far)
