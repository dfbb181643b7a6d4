"""A model's outputs for given nodes of a store. The ranks share them out, each to exactly one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch_geometric.data import Data

from edgewise.distributed.placement import Placement
from edgewise.train.batches import Batches, seed_for


def in_equal_steps(shares: Sequence[Tensor], batch_size: int) -> list[Sequence[Tensor]]:
    """Each rank's share in the same number of batches, some of which may be empty."""
    steps = max(1, -(-max(map(len, shares)) // batch_size))
    return [share.tensor_split(steps) for share in shares]


def or_any_node(nodes: Tensor) -> Tensor:
    """A rank with no work must still take part in the step."""
    return nodes if len(nodes) > 0 else nodes.new_zeros(1)


class Inference:
    def __init__(
        self, placement: Placement, batches: Batches, fanout: tuple[int, ...], size: int, seed: int
    ) -> None:
        self._placement, self._batches = placement, batches
        self._fanout, self._size, self._seed = fanout, size, seed

    @torch.no_grad()
    def __call__(self, model: Callable[[Data], Tensor], nodes: Tensor) -> Tensor:
        ranks, shares = self._placement.ranks, self._placement.shares(nodes)
        own = in_equal_steps(shares, self._size)[ranks.rank]
        seeds = [or_any_node(nodes[positions]) for positions in own]
        batches = self._batches.around(seeds, self._fanout, seed_for(self._seed, ranks.rank))
        found = [model(batch).cpu()[: len(part)] for batch, part in zip(batches, own, strict=True)]
        rows = torch.cat([torch.from_numpy(a) for a in ranks.gather(torch.cat(found).numpy())])
        return torch.empty_like(rows).index_copy_(0, torch.cat(shares), rows)
