"""A model's outputs for given nodes of a store. The ranks share them out, each to exactly one."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from edgewise.distributed.placement import Placement
from edgewise.ingest.files import row_ranges
from edgewise.train.inputs import Inputs
from edgewise.train.links import Links
from edgewise.train.settings import Settings, seed_for
from edgewise.train.views.base import View
from edgewise.train.views.whole import Whole

Model = Callable[[Inputs], Tensor]


def in_equal_steps(shares: Sequence[Tensor], batch_size: int | None) -> list[Sequence[Tensor]]:
    """Each rank's share in the same number of batches, some of which may be empty."""
    steps = max(1, -(-max(map(len, shares)) // batch_size)) if batch_size else 1
    return [share.tensor_split(steps) for share in shares]


class Inference:
    def __init__(self, placement: Placement, view: View, links: Links, settings: Settings) -> None:
        self._placement, self._view, self._links = placement, view, links
        self._size = None if isinstance(view, Whole) else settings.batch_size
        self._seed = seed_for(settings.seed, placement.ranks.rank)

    @torch.no_grad()
    def __call__(self, model: Model, nodes: Tensor) -> Tensor:
        ranks, shares = self._placement.ranks, self._placement.shares(nodes)
        seeds = [nodes[positions] for positions in in_equal_steps(shares, self._size)[ranks.rank]]
        steps = self._view.steps(self._links, seeds, self._seed)
        found = [model(inputs).cpu().index_select(0, places) for inputs, places in steps]
        rows = found[0] if len(found) == 1 else torch.cat(found)
        if ranks.size == 1:
            return rows
        rows = torch.cat([torch.from_numpy(each) for each in ranks.gather(rows.numpy())])
        return torch.empty_like(rows).index_copy_(0, torch.cat(shares), rows)

    def in_parts(self, model: Model, nodes: range, width: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Some of the nodes at a time, with their rows."""
        every = torch.arange(nodes.start, nodes.stop)
        whole = self(model, every) if self._size is None else None
        for part in row_ranges(len(nodes), width):
            yield every[part], self(model, every[part]) if whole is None else whole[part]
