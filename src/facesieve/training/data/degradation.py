"""Random changes of appearance: light, colour, blur, occlusion and noise."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.features.colour import NEUTRAL
from facesieve.kernels.compiler import kernel
from facesieve.training.patches import Patches, PatchFormat

# The changes to one patch. Lengths are in its pixels.
_CHANGES = np.dtype(
    [
        ("gamma", np.float64),
        ("contrast", np.float64),
        ("brightness", np.float64),
        ("shading_x", np.float64),  # The change in gain from one pixel to the next.
        ("shading_y", np.float64),
        ("blur_x", np.float64),  # The variance of a Gaussian; 0 for no blur.
        ("blur_y", np.float64),
        ("occluder", np.int64),  # The index of the patch that shows inside an ellipse.
        ("occluder_x", np.float64),
        ("occluder_y", np.float64),
        ("occluder_radius_x", np.float64),  # 0 for no occlusion.
        ("occluder_radius_y", np.float64),
        ("noise", np.float64),  # Its standard deviation, as a fraction of the patch's own.
        ("noise_start", np.int64),  # An index into the table of noise.
    ]
)


@dataclass(frozen=True)
class Degradation:
    """The probability of each change. The default changes nothing."""

    light: float = 0.0
    blur: float = 0.0  # Only for patches that were scaled down, since the others are already soft.
    occlusion: float = 0.0
    noise: float = 0.0
    colour: float = 0.0


def degrade(
    patches: Patches, patch_format: PatchFormat, chances: Degradation, occluders: Bytes, rng: np.random.Generator
) -> None:
    """Change the patches in place. An occlusion is an ellipse cut from one of `occluders`, patches of the same size."""
    count, box_height = len(patches.pixels), patch_format.box_height
    changes = np.empty(count, _CHANGES)

    def sometimes(chance: float | Array, values: Array) -> Array:
        return values * (rng.random(count) < chance)

    deviations = np.array([[0.3], [0.5], [18], [0.2], [0.15]])
    log_gamma, log_contrast, brightness, *shading = sometimes(chances.light, rng.normal(size=(5, count)) * deviations)
    changes["gamma"], changes["contrast"] = np.exp(log_gamma), np.exp(-np.abs(log_contrast))
    changes["brightness"] = brightness
    changes["shading_x"], changes["shading_y"] = np.divide(shading, box_height)

    variance = rng.uniform(0.015, 0.05, count) ** 2 * box_height**2 * np.exp(rng.normal(0, 0.4, (2, count)))
    changes["blur_x"], changes["blur_y"] = sometimes(chances.blur * (patches.detail > 1.1), variance)

    angle, distance = rng.uniform(0, 2 * np.pi, count), rng.uniform(0.2, 0.6, count) * box_height
    changes["occluder_x"] = patch_format.width / 2 + distance * np.cos(angle)
    changes["occluder_y"] = patch_format.height / 2 + distance * np.sin(angle)
    radii = sometimes(chances.occlusion, rng.uniform(0.12, 0.4, (2, count))) * box_height
    changes["occluder_radius_x"], changes["occluder_radius_y"] = radii

    changes["noise"] = sometimes(chances.noise, np.exp(rng.uniform(np.log(0.05), np.log(0.35), count)))
    noise_table = rng.standard_normal(1 << 18, np.float32)
    limits = len(occluders), len(noise_table) - patch_format.width * patch_format.height
    changes["occluder"], changes["noise_start"] = rng.integers(limits, size=(count, 2)).T
    _degrade(patches.pixels, changes, occluders, noise_table)

    if patches.chroma is not None:
        # As complex numbers, a product changes the saturation and the hue, and a sum is a colour cast.
        log_saturation, hue, *cast = sometimes(chances.colour, rng.normal(size=(4, count)) * [[0.25], [0.1], [3], [3]])
        gains = np.sqrt(changes["contrast"]) * np.exp(log_saturation + 1j * hue)
        _tint(patches.chroma, gains.astype(np.complex64), (cast[0] + 1j * cast[1]).astype(np.complex64))


@kernel
def _tint(chroma: Bytes, gains: Array, casts: Array) -> None:
    neutral = np.float32(NEUTRAL)
    for i in range(len(gains)):
        redness, yellowness, gain, cast = chroma[0, i].ravel(), chroma[1, i].ravel(), gains[i], casts[i]
        for j in range(len(redness)):
            red, yellow = np.float32(redness[j]) - neutral, np.float32(yellowness[j]) - neutral
            redness[j] = min(max(np.int32(gain.real * red - gain.imag * yellow + cast.real + neutral + 0.5), 0), 255)
            yellowness[j] = min(max(np.int32(gain.imag * red + gain.real * yellow + cast.imag + neutral + 0.5), 0), 255)


@kernel
def _degrade(pixels: Bytes, changes: Array, occluders: Bytes, noise_table: Floats) -> None:
    count, height, width = pixels.shape
    patch, transposed = np.empty((height, width), np.float32), np.empty((width, height), np.float32)
    curve = np.empty(256, np.float32)
    for i in range(count):
        change = changes[i]

        # 1. Occlusion and light.
        gamma, contrast = change.gamma, change.contrast
        for value in range(256):
            curve[value] = contrast * (value if gamma == 1 else 255 * (value / 255) ** gamma)
        radius_x, radius_y = change.occluder_radius_x, change.occluder_radius_y
        for y in range(height):
            for x in range(width):
                value = pixels[i, y, x]
                from_x, from_y = x - change.occluder_x, y - change.occluder_y
                if radius_x and (from_x / radius_x) ** 2 + (from_y / radius_y) ** 2 < 1:
                    value = occluders[change.occluder, y, x]
                shading = 1 + change.shading_x * (x - width / 2) + change.shading_y * (y - height / 2)
                patch[y, x] = curve[value] * shading + max(change.brightness, -8 * contrast)

        # 2. Blur.
        if change.blur_x:
            _blur_and_transpose(patch, change.blur_x, transposed)
            _blur_and_transpose(transposed, change.blur_y, patch)

        # 3. Noise. It is in proportion to the contrast, because it would otherwise wipe out a faint object.
        noise, strength = noise_table[change.noise_start :], change.noise * patch.std() if change.noise else 0.0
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
