"""The steps of attention in plain torch ops."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise.graph.edges import Edges
from edgewise.ops.dropout.bits import edge_draws
from edgewise.ops.spmm.portable import edge_rows, ends


def dropped(weights: Tensor, chance: float, seed: Tensor | None, edge_ids: Tensor | None) -> Tensor:
    if seed is None:
        return weights
    if edge_ids is None:
        items = torch.arange(weights.numel(), device=seed.device)
    else:
        heads = weights.shape[1]
        items = edge_ids.unsqueeze(1) * heads + torch.arange(heads, device=seed.device)
    is_kept = edge_draws(seed, items) >= int(chance * (1 << 32))
    return weights * is_kept.reshape(weights.shape) / (1 - chance if chance < 1 else 1)


def scores(
    edges: Edges,
    score: str,
    factor: float,
    query: Tensor,
    key: Tensor,
    edge: Tensor | None,
    projection: Tensor | None,
    vector: Tensor | None,
) -> Tensor:
    sources, targets = ends("attention", edges)
    queries, keys = targets.spread(query), sources.spread(key)
    keys = keys if edge is None else keys + edge_rows(edge, projection, key)
    if score == "dot":
        return (queries * keys).sum(-1) * factor
    rectified = leaky_relu(queries + keys, factor)
    return rectified if vector is None else (rectified * vector).sum(-1)
