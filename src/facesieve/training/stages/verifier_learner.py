"""Training a verifier with PyTorch, and quantising it to integers. This needs the `network` extra."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from facesieve.arrays import Array, Bytes
from facesieve.classifiers.outputs import CENTRE_X, KEYPOINTS, SCORE
from facesieve.classifiers.verifier import Verifier
from facesieve.errors import needing_extra
from facesieve.kernels.tile import BLOCK_CHANNELS
from facesieve.nn.inputs import MIDDLE, SPREAD, TOP, normalise_all
from facesieve.nn.network import Network
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Pyramid
from facesieve.scan.stage import Candidates, Stage, run_stages
from facesieve.training.patches import Patches, PatchFormat

with needing_extra("network"):
    import torch
    from torch.nn import functional

    from facesieve.training.networks.quantisation import quantise

_BATCH = 256
_EASY = 0.03  # The sampling weight of background that the network already rejects. Hard negatives get more.
_OFFSET_UNIT = 0.2  # Box heights in one unit of a raw output.
_LOSS_WEIGHTS = 1.0, 1.5, 4.0  # Of the score, the box and the keypoints.
_WEIGHT_DECAY = 0.05
_WARM_UP = 0.02


class Convolution(NamedTuple):
    channels: int
    side: int
    stride: int


class _Model(torch.nn.Module):
    """Weights are stored as matrices, which is the form that the Muon optimiser takes."""

    def __init__(self, layers: tuple[Convolution, ...], outputs: int) -> None:
        super().__init__()
        self.layers = layers
        self.weights, self.norms = torch.nn.ParameterList(), torch.nn.ModuleList()
        inputs = 1
        for channels, side, _ in layers:
            self.weights.append(torch.randn(channels, side * side * inputs) / (side * inputs**0.5))
            self.norms.append(torch.nn.BatchNorm2d(channels, momentum=0.02))
            inputs = channels
        self.head = torch.nn.Linear(inputs, outputs)
        self.register_buffer("units", torch.tensor([1.0] + [_OFFSET_UNIT] * (outputs - 1)))

    def activations(self, crops: Bytes) -> list[Any]:
        maps = [((torch.from_numpy(crops).float() - MIDDLE) / SPREAD)[..., None].permute(0, 3, 1, 2)]
        for (channels, side, stride), weights, norm in zip(self.layers, self.weights, self.norms, strict=True):
            filters = weights.view(channels, side, side, -1).permute(0, 3, 1, 2)
            maps.append(norm(functional.conv2d(maps[-1], filters, stride=stride)).relu_())
        return maps[1:]

    def forward(self, crops: Bytes) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            features = self.activations(crops)[-1]
        return self.head(features.flatten(1).float()) * self.units


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Train on one thread, so that the order of the sums, and so the model, does not depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass
class VerifierLearner:
    """Trains a `Verifier` on the candidates that `earlier_stages` give at `thresholds`.

    Together, the `layers` must reduce a patch to one pixel.
    """

    earlier_stages: tuple[Stage, ...]
    thresholds: tuple[float, ...]
    patch_format: PatchFormat
    layers: tuple[Convolution, ...]
    keypoints: int = 0
    merge_first: MergeRule | None = None
    learning_rate: float = 0.004
    verifier: Verifier | None = dataclasses.field(default=None, init=False)

    def hard_negatives(self, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        candidates = run_stages(self.earlier_stages, self.thresholds, pyramid)
        if self.merge_first:
            candidates = self.merge_first.merge(candidates)
        if self.verifier is None:
            return Candidates.of(candidates.boxes, 0)
        scores = self.verifier.outputs(pyramid, candidates)[:, SCORE]
        # The weight is capped, because the very hardest negatives are often real objects without a label.
        return Candidates.of(candidates.boxes, np.log(_EASY + expit(scores).clip(max=0.6)))

    @_one_thread()
    def fit(self, objects: Patches, background: Patches, progress: tuple[int, int], rng: np.random.Generator) -> str:
        if self.verifier is None:
            self._start(int(rng.integers(1 << 31)))
        crops = np.concatenate([objects.pixels, background.pixels])
        normalise_all(crops)
        targets = torch.from_numpy(self._targets(objects, len(crops)))
        batches = np.array_split(rng.permutation(len(crops)), max(len(crops) // _BATCH, 1))
        totals = torch.zeros(len(_LOSS_WEIGHTS))
        self._model.train()
        for step, batch in enumerate(batches):
            done = (progress[0] + (step + 0.5) / len(batches)) / progress[1]
            losses = _losses(self._model(crops[batch]), targets[batch])
            (losses @ torch.tensor(_LOSS_WEIGHTS)).backward()
            for optimiser in self._optimisers:
                optimiser.param_groups[0]["lr"] = self.learning_rate * min(done / _WARM_UP, 1 - done)
                optimiser.step()
                optimiser.zero_grad()
            totals += losses.detach()
        network = self._freeze(crops[np.concatenate(batches[:8])])
        self.verifier = Verifier(network, self.patch_format.box_height, self.keypoints, self.merge_first)
        return "loss {:.4f}, errors: box {:.4f}, keypoints {:.4f}".format(*totals / len(batches))

    @property
    def _output_count(self) -> int:
        return KEYPOINTS + 2 * self.keypoints

    def _start(self, seed: int) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._model = _Model(self.layers, -(-self._output_count // BLOCK_CHANNELS) * BLOCK_CHANNELS)
        rest = [*self._model.norms.parameters(), *self._model.head.parameters()]
        self._optimisers = (
            torch.optim.Muon(self._model.weights, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, weight_decay=0.0, fused=True),
        )

    def _targets(self, objects: Patches, count: int) -> Array:
        """A row for each crop, objects first. NaN marks an output that has no target."""
        known = objects.targets(self.patch_format)[:, : self._output_count]
        targets = np.full((count, len(self._model.units)), np.nan, np.float32)
        targets[: len(known), : known.shape[1]] = known
        targets[:, SCORE] = np.arange(count) < len(known)
        return targets

    def _freeze(self, crops: Bytes) -> Network:
        """Fold each batch normalisation into its weights, and quantise each channel's range on `crops` to 0..127."""
        model, layers = self._model.eval(), []
        unit, zero = np.array([1 / SPREAD]), MIDDLE
        with torch.no_grad():
            maps = model.activations(crops)
            for (channels, side, stride), weights, norm, seen in zip(
                self.layers, model.weights, model.norms, maps, strict=True
            ):
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                filters = (weights * gain[:, None]).view(channels, side, side, -1).numpy()
                biases = (norm.bias - gain * norm.running_mean).numpy()
                peaks = seen.amax((0, 2, 3)).numpy()
                next_unit = np.maximum(peaks, 0.05 * peaks.max() + 1e-6) / TOP
                layers.append(quantise(filters * unit, biases, zero, next_unit, stride))
                unit, zero = next_unit, 0
            filters = (model.head.weight * model.units[:, None]).numpy()[:, None, None]
            layers.append(quantise(filters * unit, (model.head.bias * model.units).numpy(), 0, np.ones(1), 1))
        return Network(self.patch_format.width, self.patch_format.height, tuple(layers))


def _losses(outputs: Any, targets: Any) -> Any:
    """The cross-entropy of the score, and the mean absolute errors of the box and of the keypoints."""
    known = ~targets.isnan()
    errors = functional.smooth_l1_loss(outputs, targets.nan_to_num(), reduction="none", beta=0.01) * known
    parts = slice(CENTRE_X, KEYPOINTS), slice(KEYPOINTS, None)
    means = [errors[:, part].sum() / known[:, part].sum().clamp(min=1) for part in parts]
    return torch.stack([functional.binary_cross_entropy_with_logits(outputs[:, SCORE], targets[:, SCORE]), *means])
