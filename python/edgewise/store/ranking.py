"""How likely each node is to be in a batch, as SALIENT++ estimates it (Kaler et al., 2023)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise.ops.reduce.scatter import scatter

_EDGES_AT_ONCE = 1 << 26


def inclusion_probability(
    edge_index: Tensor, degrees: Tensor, seeds: Tensor, batch_size: int, fanout: Sequence[int]
) -> Tensor:
    """The chance that some hop draws each node, for batches drawn from `seeds`."""
    nodes = len(degrees)
    chance, log_never = degrees.new_zeros(2, nodes, dtype=torch.float64)
    chance[seeds] = min(1, batch_size / max(1, len(seeds)))
    for count in fanout:
        takes_all = not 0 <= count < edge_index.shape[1]
        share = 1 if takes_all else (count / degrees.clamp(min=1).double()).clamp(max=1)
        # A product of chances is a sum of logarithms, and so a scatter.
        log_passes_over, log_missed = torch.log1p(-share * chance), torch.zeros_like(chance)
        for sources, targets in edge_index.split(_EDGES_AT_ONCE, 1):
            log_missed += scatter(log_passes_over[targets], sources, 0, nodes)
        chance = -torch.expm1(log_missed)
        log_never += log_missed
    return -torch.expm1(log_never)


def most_likely(chances: Tensor, candidates: Tensor, share: float) -> Tensor:
    """That share of the candidates, in ascending order."""
    order = chances[candidates].argsort(descending=True, stable=True)
    return candidates[order[: round(share * len(candidates))]].sort().values
