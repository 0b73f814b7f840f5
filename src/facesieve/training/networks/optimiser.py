"""Muon (Jordan et al. 2024) for the hidden convolutions, and AdamW for the other weights.

PyTorch's own Muon takes only matrices, and cannot be recorded in a CUDA graph.
"""

from typing import Any

import torch

from facesieve.training.networks.device import DEVICE, FAST_FLOAT, ON_GPU, Tensor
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
        self._momenta = [torch.zeros_like(filters) for filters in self._filters]

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        kept = 1 - self.rate * _WEIGHT_DECAY
        for filters, momentum in zip(self._filters, self._momenta, strict=True):
            momentum.lerp_(filters.grad, 1 - _MOMENTUM)
            direction = filters.grad.lerp(momentum, _MOMENTUM).flatten(1)
            like_adam = 0.2 * max(direction.shape) ** 0.5  # So that one rate suits both.
            filters.mul_(kept).sub_(_orthogonalised(direction).view(filters.shape) * self.rate, alpha=like_adam)
            filters.grad = None
        self._adam.step()
        self._adam.zero_grad()

    def state(self) -> dict[str, Any]:
        return {"momenta": self._momenta, "adam": self._adam.state_dict()["state"]}

    def restore(self, state: dict[str, Any]) -> None:
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state["adam"]})
        self._adam.param_groups[0]["lr"] = self.rate


def _orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    x = (matrix / matrix.norm().clamp(min=1e-12)).to(FAST_FLOAT)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()
