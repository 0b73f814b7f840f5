"""Skin, brows, lips, eyes, hair and beards for a bare head mesh, placed by its 68 landmarks."""

from collections.abc import Mapping

import numpy as np

from facesieve.arrays import Array, Floats, Mask


class Painter:
    """`parts` marks the vertices of inner parts, by name, where the mesh has them."""

    def __init__(self, vertices: Array, landmarks: Array, parts: Mapping[str, Mask]) -> None:
        eyes = vertices[landmarks[36:48]].reshape(2, 6, 3).mean(1)
        # From here on, the origin is between the eyes, and the unit is the distance between them.
        points = (vertices - eyes.mean(0)) / np.linalg.norm(eyes[1] - eyes[0])
        marks, (x, y, z) = points[landmarks, :2], points.T
        front = _inside(-0.75 - z, 0.2)

        def near(indices: list[int], radius: float, rise: float = 0) -> Array:
            return front * _inside(_distance(points[:, :2], marks[indices] + (0, rise)) - radius, 0.04)

        def named(prefix: str) -> Mask:
            return np.any([np.zeros(len(x), bool), *(m for name, m in parts.items() if name.startswith(prefix))], 0)

        from_pupil = np.hypot(np.abs(x) - 0.5, y - 0.01)
        eyeball = named("sclera") if parts else (front > 0.5) & (np.hypot((np.abs(x) - 0.5) / 0.2, y / 0.07) < 1)
        lips = np.maximum(near([48, 61, 62, 63, 54], 0.05, 0.03), near([48, 67, 66, 65, 54], 0.06, -0.04))
        hairline = 1.05 - 0.22 * x**4 + 1.3 * np.minimum(z + 0.35, 0)
        self._layers = {
            "sockets": front * np.exp(-(((np.abs(x) - 0.45) / 0.36) ** 2) - ((y - 0.03) / 0.2) ** 2),
            "brows": near([17, 18, 19, 20, 21], 0.05, -0.06) + near([22, 23, 24, 25, 26], 0.05, -0.06),
            "lashes": near([36, 37, 38, 39], 0.028) + near([42, 43, 44, 45], 0.028),
            "nostrils": near([32, 32], 0.05, 0.02) + near([34, 34], 0.05, 0.02),
            "lips": lips,
            "mouth": near([48, 61, 62, 63, 54], 0.014),
            "moustache": near([48, 50, 52, 54], 0.075, 0.09) * (1 - lips),
            "beard": _inside(y + 1.05 - 0.45 * x**2, 0.25)
            * _inside(-2.1 - y, 0.3)
            * _inside(-1.1 - z, 0.3)
            * (1 - lips),
            "hair": _inside(np.maximum(hairline, -0.1 + 2 * np.minimum(z + 1.5, 0)) - y, 0.1),
        }
        self._layers = {name: layer.clip(0, 1).astype(np.float32) for name, layer in self._layers.items()}
        self._iris, self._pupil = (eyeball * _inside(from_pupil - radius, 0.02) for radius in (0.095, 0.035))
        self._eyeball, self._teeth = eyeball, named("teeth")
        self._hollow = named("mouth_socket") | named("eye_socket")

    def paint(self, rng: np.random.Generator, *, skin_tones: bool, beards: bool) -> Floats:
        """The albedo of each vertex. Without `skin_tones`, every head has the same skin and hair."""
        skin, hair = (rng.uniform(0.22, 0.9), rng.uniform(0.04, 0.35)) if skin_tones else (0.75, 0.15)
        hair = min(hair, 0.45 * skin)
        beard = rng.uniform(0.3, 0.95) * (beards and rng.random() < 0.25)
        moustache = max(beard, 0.85 * (beards and rng.random() < 0.08))
        coats = {
            "sockets": (0.3 * skin, rng.uniform(0.2, 0.55)),
            "brows": (hair, rng.uniform(0.55, 0.95)),
            "lashes": (0.05, 0.8),
            "nostrils": (0.2 * skin, 0.6),
            "lips": (0.45 * skin, rng.uniform(0.4, 0.9)),
            "mouth": (0.1 * skin, 0.7),
            "moustache": (hair, moustache),
            "beard": (hair, beard),
            "hair": (hair, 1.0),
        }
        albedo = np.full(len(self._eyeball), skin, np.float32)
        for name, (shade, cover) in coats.items():
            albedo += np.float32(cover) * self._layers[name] * (np.float32(shade) - albedo)
        albedo[self._eyeball], albedo[self._teeth], albedo[self._hollow] = 0.3 + 0.4 * skin, 0.75, 0.08
        albedo += self._iris * (rng.uniform(0.06, 0.22) - albedo)
        albedo *= 1 - self._pupil
        return albedo


def _inside(signed_distance: Array, softness: float) -> Array:
    return np.clip(0.5 - signed_distance / softness, 0, 1)


def _distance(points: Array, line: Array) -> Array:
    """The distance from each point to a polyline."""
    starts, steps = line[:-1, None], np.diff(line, axis=0)[:, None]
    along = (((points - starts) * steps).sum(2) / ((steps**2).sum(2) + 1e-12)).clip(0, 1)
    return np.linalg.norm(points - starts - along[..., None] * steps, axis=2).min(0)
