"""Rendered faces with exact landmarks, from morphs between 3-D heads (Heisele et al., chapter 5.1)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from facesieve.arrays import Array
from facesieve.datasets.example import Example
from facesieve.datasets.heads.painting import Painter
from facesieve.datasets.heads.rasteriser import rasterise
from facesieve.errors import OptionError, blaming
from facesieve.files import PathLike
from facesieve.geometry import from_centres

Range = tuple[float, float]

Variation = Literal["expressions", "skin tones", "beards"]
VARIATIONS: tuple[Variation, ...] = "expressions", "skin tones", "beards"
"""What the paper's heads lacked."""

_SUPERSAMPLING = 2
# The proportions of WIDER FACE's boxes, in box heights: the distance from the eyes to the mouth, the height of the
# box's centre above the middle of those, and the box's width.
_EYES_TO_MOUTH, _RISE, _BOX_WIDTH = 0.36, 0.06, 0.77


@dataclass(frozen=True)
class Studio:
    """The size of the image, and the ranges of the angles in degrees. The defaults are the paper's."""

    width: int = 50
    height: int = 50
    box_height: float = 38
    azimuth: Range = (-15, 15)
    roll: Range = (-8, 8)
    light_azimuth: Range = (-30, 30)
    light_elevation: Range = (30, 60)
    varied: bool | tuple[Variation, ...] = True  # All of `VARIATIONS`, none, or the named ones.

    def __post_init__(self) -> None:
        if not set(self.variations) <= set(VARIATIONS):
            raise OptionError(f"varied must be True, False or a tuple of some of {VARIATIONS}, not {self.varied!r}")

    @property
    def variations(self) -> tuple[Variation, ...]:
        return VARIATIONS if self.varied is True else self.varied or ()


class Heads:
    """Meshes in correspondence: x to the image's right, y up and z out of the face.

    Args:
        shapes: (heads, vertices, 3), in any unit.
        triangles: (n, 3) vertex indices, anticlockwise from outside.
        landmarks68: The vertices of the 68 landmarks, in dlib's order.
        albedo: (heads, vertices) in 0..1. Without it, the heads are painted.
        expressions: (n, vertices, 3) offsets, each at its full strength.
        parts: For painting: masks of the vertices named sclera*, teeth*, mouth_socket and eye_socket*.
    """

    def __init__(
        self,
        shapes: Array,
        triangles: Array,
        landmarks68: Array,
        albedo: Array | None = None,
        expressions: Array | None = None,
        parts: dict[str, Array] | None = None,
    ) -> None:
        if shapes.ndim != 3 or shapes.shape[2] != 3 or not shapes.size or not np.isfinite(shapes).all():
            raise ValueError(f"shapes must be finite and (heads, vertices, 3), not {shapes.shape}")
        count = shapes.shape[1]
        expressions = np.empty((0, count, 3)) if expressions is None else expressions
        if triangles.shape[1:] != (3,) or landmarks68.shape != (68,):
            raise ValueError(
                f"expected (n, 3) triangles and 68 landmarks, not {triangles.shape} and {landmarks68.shape}"
            )
        if not all(indices.min() >= 0 and indices.max() < count for indices in (triangles, landmarks68)):
            raise ValueError(f"triangles and landmarks must be vertex indices from 0 to {count - 1}")
        if expressions.shape[1:] != (count, 3) or (albedo is not None and albedo.shape != shapes.shape[:2]):
            raise ValueError(f"expressions and albedo must have a value for each of the {count} vertices")
        self._shapes, self._expressions = shapes.astype(np.float32), expressions.astype(np.float32)
        self._triangles, self._landmarks = np.ascontiguousarray(triangles, np.uint32), landmarks68.astype(int)
        self._albedo, self._painter = albedo, Painter(shapes.mean(0), self._landmarks, parts or {})

    def render(self, count: int, studio: Studio | None = None, seed: int = 0) -> list[Example]:
        """Faces whose keypoints are the eyes, the nose tip and the mouth corners."""
        rng = np.random.default_rng(seed)
        return [self._render_one(studio or Studio(), rng) for _ in range(count)]

    def _render_one(self, studio: Studio, rng: np.random.Generator) -> Example:
        pair, weight = (rng.choice(len(self._shapes), 2, replace=len(self._shapes) < 2), np.float32(rng.random()))
        vertices = weight * self._shapes[pair[0]] + (1 - weight) * self._shapes[pair[1]]
        if self._albedo is None:
            skin_tones, beards = "skin tones" in studio.variations, "beards" in studio.variations
            albedo = self._painter.paint(rng, skin_tones=skin_tones, beards=beards)
        else:
            albedo = (weight * self._albedo[pair[0]] + (1 - weight) * self._albedo[pair[1]]).astype(np.float32)
        neutral = self._keypoints(vertices)
        eyes, mouth = neutral[:2].mean(0), neutral[3:].mean(0)
        box_height = np.linalg.norm(eyes - mouth) / _EYES_TO_MOUTH
        if "expressions" in studio.variations:
            for expression in rng.permutation(len(self._expressions))[:3]:
                vertices += np.float32(rng.beta(1, 2.5)) * self._expressions[expression]

        azimuth, roll = rng.uniform(*studio.azimuth), rng.uniform(*studio.roll)
        size = np.array([studio.width, studio.height])
        turn = Rotation.from_euler("yz", (azimuth, roll), degrees=True).as_matrix().T
        turn *= _SUPERSAMPLING * studio.box_height / box_height
        middle = (eyes + mouth) / 2 + (0, _RISE * box_height, 0)
        points = vertices @ turn.astype(np.float32)
        points += (np.append(_SUPERSAMPLING * size / 2, 0) - middle @ turn).astype(np.float32)

        across, up = np.radians([rng.uniform(*studio.light_azimuth), rng.uniform(*studio.light_elevation)])
        ambient = rng.uniform(0.25, 0.55)
        light = (1.2 - ambient) * np.array([np.sin(across) * np.cos(up), np.sin(up), np.cos(across) * np.cos(up)])
        canvas = np.full(_SUPERSAMPLING * size[::-1], rng.uniform(0.1, 0.9), np.float32)
        rasterise(points, self._triangles, albedo, light.astype(np.float32), ambient, canvas)
        linear = canvas.reshape(studio.height, _SUPERSAMPLING, studio.width, _SUPERSAMPLING).mean((1, 3))
        image = np.rint(255 * linear.clip(0, 1) ** 0.8).astype(np.uint8)

        keypoints = self._keypoints(points)[:, :2] / _SUPERSAMPLING * (1, -1) + (0, studio.height)
        box = from_centres(size[None] / 2, studio.box_height * np.array([[_BOX_WIDTH, 1]]))
        pose = {"azimuth": azimuth, "roll": roll}
        return Example(image, box, np.zeros(1, bool), keypoints[None], exhaustive=False, attributes=pose)

    def _keypoints(self, vertices: Array) -> Array:
        marks = vertices[self._landmarks]
        return np.array([marks[36:42].mean(0), marks[42:48].mean(0), marks[30], marks[48], marks[54]])


def read_heads(path: PathLike, count: int = 7, seed: int = 0) -> Heads:
    """Read an .npz file of `Heads`' arguments, or of a morphable model, from which `count` heads are drawn.

    docs/components.md lists the arrays.
    """
    with blaming(path):
        with np.load(path) as file:
            arrays = dict(file)
        shapes, triangles = arrays.get("shapes"), arrays["triangles"]
        if shapes is None:
            modes = arrays["identity"].astype(np.float32)
            shapes = arrays["mean"] + np.tensordot(
                np.random.default_rng(seed).normal(size=(count, len(modes))), modes, 1
            )
        parts = {str(name): arrays["vertex_part"] == i for i, name in enumerate(arrays.get("part_names", ()))}
        for name, members in parts.items():
            if name.startswith("iris"):  # Hidden inside the eyeball, which is painted instead.
                triangles = triangles[~members[triangles[:, 0]]]
        return Heads(shapes, triangles, arrays["landmarks68"], arrays.get("albedo"), arrays.get("expression"), parts)
