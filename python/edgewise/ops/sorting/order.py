"""Asking whether an index is in order, and undoing an order."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import as_index, readable_range
from edgewise.dispatch.modes import is_eager_cpu


def as_sorted_index(op: str, index: Tensor) -> Tensor:
    """Sorted along its last dimension. Negative entries are left to the op's check of bounds."""
    index = as_index(op, "index", index)
    if index.ndim == 1 and is_eager_cpu(index) and _native.is_ascending(index):
        return index
    least_step, _ = readable_range(index.diff()) or (0, 0)
    least, _ = readable_range(index) or (0, 0)
    if least_step < 0 <= least:
        raise ValueError(f"{op}: index must be sorted along its last dimension")
    return index


def inverse_permutation(order: Tensor) -> Tensor:
    """TorchScript compiles it."""
    return torch.empty_like(order).scatter_(
        0, order, torch.arange(order.size(0), device=order.device)
    )
