"""Positions among a DataLoader's inputs, for each batch of one epoch."""

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils import data
from torch_geometric.loader import ImbalancedSampler

from edgewise.loader.base_seed import draw_base_seed
from edgewise.loader.pyg_types import Loader

_LISTS = list, tuple, range, Tensor
# Nothing that happens during an epoch changes what these give.
_SETTLED_AT_THE_START = (
    data.DistributedSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    ImbalancedSampler,
)


class Indices(NamedTuple):
    """An exception among either stands for the one that the loader's sampler raised there."""

    asked: Iterator[Tensor | Exception]
    # A guess at the same, which runs ahead. It is empty if guessing would run the program's code.
    foreseen: Iterator[Tensor | Exception]


def _whole_order(sampler: object) -> Tensor | None:
    """What torch's own samplers would give, without a Python integer for each item."""
    if type(sampler) is data.SequentialSampler:
        return torch.arange(len(sampler), device="cpu")
    if type(sampler) is not data.RandomSampler or sampler.replacement:
        return None
    if sampler._num_samples is not None:
        return None
    generator = sampler.generator or torch.Generator().manual_seed(draw_base_seed())
    return torch.randperm(len(sampler), generator=generator, device=generator.device).cpu()


def _as_tensors(batches: Iterable[Iterable[int]], count: int) -> Iterator[Tensor | Exception]:
    try:
        for batch in batches:
            listed = batch if isinstance(batch, (Tensor, list)) else list(batch)
            index = torch.as_tensor(listed, dtype=torch.int64, device="cpu")
            yield index.where(index >= 0, index + count * (index >= -count))
    except Exception as error:
        yield error


def indices_of(loader: Loader) -> Indices:
    batches, count = loader._index_sampler, len(loader.dataset)
    source = None
    if type(batches) is data.BatchSampler:
        source = batches.sampler
        if (order := _whole_order(source)) is not None:
            size, numbers = batches.batch_size, range(len(batches))
            return Indices(*tee(order[i * size : (i + 1) * size].clone() for i in numbers))
    asked = _as_tensors(batches, count)
    if type(batches) in _LISTS or type(source) in _LISTS:
        return Indices(asked, _as_tensors(batches, count))
    if loader.num_workers > 0 or type(source) in _SETTLED_AT_THE_START:
        return Indices(*tee(asked))
    return Indices(asked, iter(()))
