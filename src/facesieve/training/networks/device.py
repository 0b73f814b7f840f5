"""What differs between training on a GPU and on a CPU."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import llvmlite.binding

from facesieve.errors import needing_extra

with needing_extra("network"):
    import torch

Tensor: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"

_HAS_BFLOAT16 = ON_GPU or llvmlite.binding.get_host_cpu_features().get("avx512bf16", False)
FAST_FLOAT = torch.bfloat16 if _HAS_BFLOAT16 else torch.float32
"""Without instructions for it, bfloat16 is many times slower than float32."""


def fused(function: Function) -> Function:
    """Compile `function`, so that its many small operations make few passes over memory."""
    return torch.compile(function, dynamic=False)


def replayable(step: Callable[[], None]) -> Callable[[], None]:
    """On a GPU, record `step` as a CUDA graph: Python cannot launch a small network's kernels fast enough.

    Recording runs `step` a few times. It must not read a tensor's value or change a tensor's shape.
    """
    if not ON_GPU:
        return step
    torch.backends.cudnn.benchmark = True
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


half_precision = functools.partial(torch.autocast, DEVICE.type, torch.bfloat16, _HAS_BFLOAT16, cache_enabled=False)


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=DEVICE).uniform_(low, high)


def normal(deviation: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=DEVICE).normal_(0, deviation)


def chance(probability: float, *shape: int) -> Tensor:
    return uniform(0, 1, *shape) < probability


class WeightedSampler:
    """Draws indices in proportion to their weights."""

    def __init__(self, weights: Tensor) -> None:
        self._bounds = weights.double().cumsum(0) / weights.double().sum()

    def draw(self, count: int) -> Tensor:
        draws = torch.rand(count, dtype=torch.float64, device=DEVICE)
        return torch.searchsorted(self._bounds, draws, right=True).clamp(max=len(self._bounds) - 1)
