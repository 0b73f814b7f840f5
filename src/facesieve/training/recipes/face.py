"""The recipe of the shipped `face` model: a dense network, and two verifiers of its candidates."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from facesieve.classifiers.dense import Dense
from facesieve.classifiers.neighbours import Neighbours
from facesieve.classifiers.outputs import SCORE
from facesieve.classifiers.verifier import Verifier
from facesieve.datasets.faces import LANDMARKS, read_set
from facesieve.detector import Detector
from facesieve.errors import needing_extra
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.nn.layers import Layer
from facesieve.nn.network import GridNetwork, Network
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.training.calibration import calibrate
from facesieve.training.networks.shards import read_shard
from facesieve.training.recipes.face_photos import write_shards

with needing_extra("network"):
    from facesieve.training.recipes.face_networks import (
        CLOSE_CROP_BOX_HEIGHT,
        CLOSE_CROP_SIDE,
        CROP_BOX_HEIGHT,
        CROP_SIDE,
        train_networks,
    )


def build(data: Path, seed: int, checkpoints: Path, length: float = 1, start_from: Path | None = None) -> Detector:
    """See `train_networks` for `length` and `start_from`."""
    validation = read_set(data, "val/wider")
    photos = [photo for shard in sorted(write_shards(data, checkpoints / "photos")) for photo in read_shard(shard)]
    # Each set of arguments has a folder of its own, so that no run takes up another's checkpoints.
    earlier = b"".join(file.read_bytes() for file in sorted(start_from.glob("*.safetensors"))) if start_from else b""
    folder = checkpoints / f"face-seed-{seed}-length-{length:g}-from-{zlib.crc32(earlier):x}"
    networks = train_networks(photos, folder, seed, length, start_from)
    return calibrate(assemble(*networks), validation)


def assemble(dense: tuple[Layer, ...], verifier: tuple[Layer, ...], close_verifier: tuple[Layer, ...]) -> Detector:
    """The settings are from val/. Each triple is for the efforts fast, balanced and thorough."""
    first_look = replace(
        _verifier(verifier, CROP_SIDE, CROP_BOX_HEIGHT, weight=0.58),
        merge_first=OverlapMerge(0.5, blend_iou=0.5),
        previous_score_weight=2.0,
    )
    second_look = replace(
        _verifier(close_verifier, CLOSE_CROP_SIDE, CLOSE_CROP_BOX_HEIGHT, weight=0.55),
        merge_first=OverlapMerge(0.5, blend_iou=0.5),
        previous_score_weight=0.77,
        score_ranges=((1.0, 99.0), (-1.5, 99.0), (-4.0, 99.0)),
    )
    return Detector(
        window=Window(CROP_SIDE, CROP_SIDE, box_width=15, box_height=19, is_scanned=False),
        stages=(
            Dense(GridNetwork(dense), smallest_heights=(8.0, 12.0, 16.0), tight_crop_bonus=1.5),
            first_look,
            second_look,
            Neighbours(bonus=1.7, even_score=0.8, channels=COLOUR_CHANNELS),
        ),
        merge=OverlapMerge(0.45, max_inside=0.85, blend_iou=0.5),
        stage_thresholds=np.array([[dense_score, -12, -12, -12] for dense_score in (-1.25, -1.5, -1.9)], np.float32),
        labels=("face",),
        landmark_names=LANDMARKS,
        description="Faces in colour or gray, at any angle, with five landmarks: a dense network and two verifiers",
        input="rgb",
        covered_roll=22.5,
        unusual_roll_penalty=1,
        any_roll_offset=0.7,
    )


def _verifier(layers: tuple[Layer, ...], side: int, box_height: float, weight: float) -> Verifier:
    """A verifier whose own score is `weight` times its network's."""
    scales = layers[-1].scales.copy()
    scales[SCORE] *= weight
    network = Network(side, side, (*layers[:-1], replace(layers[-1], scales=scales)))
    return Verifier(network, box_height, keypoints=len(LANDMARKS), corrects_roll=True)
