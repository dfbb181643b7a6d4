"""Means of integers that round otherwise than the kernels do."""

from collections.abc import Callable

import torch
from torch import Tensor


def truncated_mean(mean: Callable[[Tensor], Tensor], integers: Tensor) -> Tensor:
    """Rounded towards zero, given a `mean` that rounds down."""
    wide = integers.long()
    below = mean(wide)
    return torch.where(below < 0, -mean(-wide), below).to(integers.dtype)
