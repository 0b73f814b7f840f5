"""Random parts and synthetic data sets."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from facesieve import Detections
from facesieve.classifiers.sieve import Sieve
from facesieve.datasets.example import Example
from facesieve.nn.layers import Layer
from facesieve.nn.network import Network


def random_sieve(rng, learners=16, rows=12, columns=12):
    return Sieve(
        cells=rng.integers((6, rows, columns), size=(learners, 4, 2, 3)).astype(np.uint8),
        margins=rng.choice([0, 3, 20, 250], (learners, 4), p=[0.5, 0.3, 0.15, 0.05]).astype(np.uint8),
        tables=rng.integers(-60, 60, (learners, 16)).astype(np.int8),
        exit_offsets=np.float32([-2] * (learners // 8 - 1) + [0]),
        exit_slopes=np.float32([0.5] * (learners // 8 - 1) + [1]),
    )


def random_network(rng, width=20, height=16):
    """The weights span all of int8, and the activations hit both ends of their range."""
    layers, inputs = [], 1
    for outputs, rows, columns, stride in (
        (16, 4, 4, 2),
        (32, 3, 3, 2),
        (48, (height - 4) // 4, (width - 4) // 4, 1),
        (16, 1, 1, 1),
    ):
        weights = rng.integers(-128, 128, (outputs, rows, columns, inputs)).astype(np.int8)
        scales = rng.uniform(0.005, 0.02, outputs) / np.sqrt(weights[0].size)
        layers.append(Layer(weights, rng.integers(-999, 999, outputs, np.int32), np.float32(scales), stride))
        inputs = outputs
    return Network(width, height, tuple(layers))


def texture(rng, height, width):
    smooth = ndimage.gaussian_filter(rng.normal(size=(height, width)), 2.5)
    return np.clip(128 + 300 * smooth + rng.normal(0, 4, (height, width)), 0, 255).astype(np.uint8)


def smileys(rng, count, side=160):
    """Textures with one drawn face each, with its eyes, nose and mouth corners as keypoints."""
    examples = []
    for _ in range(count):
        size = rng.uniform(30, 64)
        corner = rng.uniform(8, side - size - 8, 2)
        box = np.r_[corner, corner + size]
        layout = np.array([[0.3, 0.35], [0.7, 0.35], [0.5, 0.55], [0.32, 0.75], [0.68, 0.75]])
        points = corner + size * (layout + rng.normal(0, 0.015, (5, 2)))
        picture = Image.fromarray(texture(rng, side, side))
        pen = ImageDraw.Draw(picture)
        pen.ellipse(box.tolist(), fill=int(rng.integers(170, 240)))
        for point, radius in zip(points[:3], (0.09, 0.09, 0.05), strict=True):
            pen.circle(point.tolist(), radius * size, fill=40)
        pen.line(points[3:].ravel().tolist(), fill=60, width=round(size / 12))
        noisy = np.clip(np.asarray(picture) + rng.normal(0, 4, (side, side)), 0, 255).astype(np.uint8)
        examples.append(Example(noisy, box[None], np.zeros(1, bool), points[None]))
    return examples


def detections(boxes, confidence, landmarks=None):
    return Detections(np.float32(boxes).reshape(-1, 4), np.float32(confidence), landmarks)
