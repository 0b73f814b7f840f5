"""Muon (Jordan et al. 2024) for the hidden convolutions, and AdamW for the other weights.

PyTorch's own Muon takes only matrices, one at a time, and cannot be recorded in a CUDA graph.
"""

from typing import Any

import torch

from facesieve.training.networks.device import DEVICE, ON_GPU, Tensor
from facesieve.training.networks.module import Module

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.06
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


class Optimiser:
    def __init__(self, module: Module) -> None:
        self.rate = torch.zeros((), device=DEVICE)
        self._filters = [module.convolutions[name].weight for name in module.norms]
        others = [weight for weight in module.parameters() if not any(weight is f for f in self._filters)]
        self._adam = torch.optim.AdamW(others, self.rate, (0.9, 0.99), weight_decay=0, fused=True, capturable=ON_GPU)
        # Padded with zeros to one shape, so that all are orthogonalised together.
        shape = len(self._filters), max(len(f) for f in self._filters), max(f[0].numel() for f in self._filters)
        self._momenta = torch.zeros(shape, device=DEVICE)

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        gradients = torch.zeros_like(self._momenta)
        for padded, filters in zip(gradients, self._filters, strict=True):
            _unpadded(padded, filters).copy_(filters.grad)
            filters.grad = None
        self._momenta.lerp_(gradients, 1 - _MOMENTUM)
        updates = _orthogonalised(gradients.lerp(self._momenta, _MOMENTUM)).float() * self.rate
        kept = 1 - self.rate * _WEIGHT_DECAY
        for padded, filters in zip(updates, self._filters, strict=True):
            like_adam = 0.2 * max(len(filters), filters[0].numel()) ** 0.5  # So that one rate suits both.
            filters.mul_(kept).sub_(_unpadded(padded, filters), alpha=like_adam)
        self._adam.step()
        self._adam.zero_grad()

    def state(self) -> dict[str, Any]:
        return {"momenta": self._momenta, "adam": self._adam.state_dict()["state"]}

    def restore(self, state: dict[str, Any]) -> None:
        self._momenta.copy_(state["momenta"])
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state["adam"]})
        self._adam.param_groups[0]["lr"] = self.rate


def _unpadded(matrix: Tensor, filters: Tensor) -> Tensor:
    return matrix[: len(filters), : filters[0].numel()].view(filters.shape)


def _orthogonalised(matrices: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
