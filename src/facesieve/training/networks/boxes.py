"""Arithmetic on tensors of boxes as centre x, centre y, width and height."""

import torch

from facesieve.training.networks.device import Tensor


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union; the leading dimensions broadcast."""
    low = torch.maximum(a[..., :2] - a[..., 2:] / 2, b[..., :2] - b[..., 2:] / 2)
    high = torch.minimum(a[..., :2] + a[..., 2:] / 2, b[..., :2] + b[..., 2:] / 2)
    across, down = (high - low).clamp(min=0).unbind(-1)
    return across * down / (a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - across * down + 1e-6)


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    """From (n, m, ...) rows, those at (n, k) indices."""
    return rows[torch.arange(len(rows), device=rows.device)[:, None], indices]


def roll_targets(rolls: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Rolls without NaN, and their weights in the loss. A tall box of unknown roll is probably upright."""
    return rolls.nan_to_num(), torch.where(rolls.isnan(), 0.25 * (boxes[..., 2] < boxes[..., 3]), 1.0)
