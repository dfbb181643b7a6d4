"""Which nodes or edges are for training, for validation and for testing."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from edgewise.store.folder import Array

if TYPE_CHECKING:
    from torch import Tensor

TRAIN, VALIDATION, TEST, UNUSED = 0, 1, 2, -1


def random_parts(count: int, seed: int) -> tuple["Tensor", ...]:
    """60/20/20, each shuffled."""
    import torch  # It takes seconds, and most imports of files do without it.

    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed), device="cpu")
    return order.tensor_split([count * 6 // 10, count * 8 // 10])


def random_split(count: int, seed: int) -> Array:
    split = np.empty(count, np.int8)
    for part, members in zip((TRAIN, VALIDATION, TEST), random_parts(count, seed), strict=True):
        split[members.numpy()] = part
    return split


def split_by_time(times: Array) -> Array:
    """About 60/20/20, earliest first. Equal times stay together, in the earlier part.

    But the latest time always tests, and validation has a time if one is left.
    """
    if len(times) == 0 or len(earlier := times[times < times.max()]) == 0:
        return np.full(len(times), TRAIN, np.int8)
    places = [max(0, len(times) * tenths // 10 - 1) for tenths in (6, 8)]
    training, validation = np.minimum(np.partition(times, places)[places], earlier.max())
    following = earlier[earlier > training].min(initial=earlier.max())
    return np.searchsorted([training, max(validation, following)], times).astype(np.int8)


def trains_late(times: Array, split: Array) -> bool:
    """Whether anything for training is later than something held out."""
    training, held_out = times[split == TRAIN], times[split > TRAIN]
    return len(training) > 0 and len(held_out) > 0 and bool(training.max() > held_out.min())


def split_of_nodes(arrays: Mapping[str, Array], seed: int) -> Array:
    """From a store's arrays. A node without a label takes no part."""
    values = arrays.get("values")
    is_labelled = arrays["labels"] >= 0 if values is None else ~np.isnan(values)
    if "split" in arrays:
        return np.where(is_labelled, arrays["split"], np.int8(UNUSED))
    split = np.full(len(is_labelled), UNUSED, np.int8)
    if "node_times" in arrays:
        split[is_labelled] = split_by_time(arrays["node_times"][is_labelled])
    else:
        split[is_labelled] = random_split(int(is_labelled.sum()), seed)
    return split
