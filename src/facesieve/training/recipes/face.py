"""The recipe of the shipped `face` model: a dense network, and two verifiers of its candidates."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from facesieve.classifiers.dense import Dense
from facesieve.classifiers.outputs import SCORE
from facesieve.classifiers.verifier import Verifier
from facesieve.datasets.faces import LANDMARKS, read_set
from facesieve.detector import Detector
from facesieve.errors import needing_extra
from facesieve.nn.layers import Layer
from facesieve.nn.network import GridNetwork, Network
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.training.calibration import calibrate
from facesieve.training.networks.shards import read_shard
from facesieve.training.recipes.face_photos import write_shards

with needing_extra("network"):
    from facesieve.training.recipes.face_networks import LARGE_CROP, SMALL_CROP, Crop, train_networks


def build(data: Path, seed: int, checkpoints: Path, length: float = 1, start_from: Path | None = None) -> Detector:
    """See `train_networks` for `length` and `start_from`."""
    validation = read_set(data, "val/wider")
    photos = [photo for shard in sorted(write_shards(data, checkpoints / "photos")) for photo in read_shard(shard)]
    # Each set of arguments has a folder of its own, so that no run takes up another's checkpoints.
    earlier = b"".join(file.read_bytes() for file in sorted(start_from.glob("*.safetensors"))) if start_from else b""
    folder = checkpoints / f"face-seed-{seed}-length-{length:g}-from-{zlib.crc32(earlier):x}"
    networks = train_networks(photos, folder, seed, length, start_from)
    return calibrate(assemble(*networks), validation)


def assemble(dense: tuple[Layer, ...], small: tuple[Layer, ...], large: tuple[Layer, ...]) -> Detector:
    """The settings are from val/. Each triple is for the efforts fast, balanced and thorough."""
    first_look = replace(
        _verifier(small, SMALL_CROP, weight=0.8, offset=-0.63),
        merge_first=OverlapMerge(0.4, blend_iou=0.5),
        previous_score_weight=1.85,
    )
    second_look = replace(
        _verifier(large, LARGE_CROP, weight=0.6, offset=0.0),
        merge_first=OverlapMerge(0.5, blend_iou=0.5),
        previous_score_weight=0.5,
        doubtful=((0.0, 0.0), (0.0, 0.0), (0.0, 0.0)),
    )
    return Detector(
        window=Window(SMALL_CROP.side, SMALL_CROP.side, box_width=15, box_height=19, is_scanned=False),
        stages=(Dense(GridNetwork(dense), smallest_heights=(8.4, 12.0, 16.8)), first_look, second_look),
        merge=OverlapMerge(0.4, max_inside=0.8, blend_iou=0.5),
        stage_thresholds=np.array([[-1.0, -12, -12], [-1.3, -12, -12], [-1.6, -12, -12]], np.float32),
        label="face",
        landmark_names=LANDMARKS,
        description="Faces in colour or gray, at any angle, with five landmarks: a dense network and two verifiers",
        input="rgb",
        covered_roll=45,
        unusual_roll_penalty=0,
    )


def _verifier(layers: tuple[Layer, ...], crop: Crop, weight: float, offset: float) -> Verifier:
    """A verifier whose own score is `weight` times its network's, plus `offset`."""
    scales, biases = layers[-1].scales.copy(), layers[-1].biases.copy()
    scales[SCORE] *= weight
    biases[SCORE] += round(offset / float(scales[SCORE]))
    network = Network(crop.side, crop.side, (*layers[:-1], replace(layers[-1], scales=scales, biases=biases)))
    return Verifier(network, crop.box_height, keypoints=len(LANDMARKS), corrects_roll=True)
