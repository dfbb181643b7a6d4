"""Which nodes or edges are for training, for validation and for testing."""

import numpy as np
import torch
from torch import Tensor

from edgewise.store.folder import Array

TRAIN, VALIDATION, TEST, UNUSED = 0, 1, 2, -1


def random_parts(count: int, seed: int) -> tuple[Tensor, ...]:
    """60/20/20, each shuffled."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed), device="cpu")
    return order.tensor_split([count * 6 // 10, count * 8 // 10])


def random_split(count: int, seed: int) -> Array:
    split = np.empty(count, np.int8)
    for part, members in zip((TRAIN, VALIDATION, TEST), random_parts(count, seed), strict=True):
        split[members.numpy()] = part
    return split
