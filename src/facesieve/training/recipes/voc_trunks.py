"""The recipe of the shipped `Trunks`: the networks of `face`, trained further on the twenty classes of Pascal VOC."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from facesieve.classifiers.dense import Dense
from facesieve.classifiers.verifier import Verifier
from facesieve.datasets import read_dataset
from facesieve.datasets.example import Example
from facesieve.datasets.faces import require
from facesieve.errors import needing_extra
from facesieve.loading import load
from facesieve.progress import steps
from facesieve.training.data.reading import classified_objects, usable_labels
from facesieve.training.recipes.trunks import Trunks

with needing_extra("network"):
    from facesieve.training.networks.loop import Schedule
    from facesieve.training.networks.shards import Photo
    from facesieve.training.recipes.object_networks import ObjectNetworks, Objects
    from facesieve.training.recipes.object_views import as_photo

_FOLDERS = "more/voc-test/VOC2007", "more/voc-trainval/VOCdevkit/VOC2007"
_STORED_SIDE = 320  # So that all the photos fit in memory.
_DENSE = Schedule(samples=560_000, rounds=14, peak_rate=0.003, seed=0)
_VERIFIER = Schedule(samples=1_000_000, rounds=8, peak_rate=0.003, seed=0)


def build(data: Path, seed: int, checkpoints: Path) -> Trunks:
    require(data, *_FOLDERS)
    examples = read_dataset([data / folder for folder in _FOLDERS])
    labels = usable_labels(examples)
    networks = ObjectNetworks(
        _of_face(), Objects(classes=len(labels), keypoints=0, height_per_side=1.1, mirror=()), seed
    )
    schedules = replace(_DENSE, seed=seed), replace(_VERIFIER, seed=seed)
    with steps("training", _DENSE.rounds + _VERIFIER.rounds) as advance:
        return networks.train(_photos(examples, labels), *schedules, advance, checkpoints / f"trunks-seed-{seed}")


def _photos(examples: Sequence[Example], labels: Sequence[str]) -> list[Photo]:
    objects = classified_objects(examples, labels)
    return [
        as_photo(example, objects[objects.images == index], side=_STORED_SIDE, object_height=0)
        for index, example in enumerate(examples)
    ]


def _of_face() -> Trunks:
    dense, _, close_verifier = load("face").stages[:3]
    assert isinstance(dense, Dense)
    assert isinstance(close_verifier, Verifier)
    return Trunks(dense.network.layers, close_verifier.network.layers)
