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
    rows = targets.spread(query), sources.spread(key)
    return scores_of_rows(score, factor, *rows, edge, projection, vector)


def scores_of_rows(
    score: str,
    factor: float,
    queries: Tensor,
    keys: Tensor,
    edge: Tensor | None,
    projection: Tensor | None,
    vector: Tensor | None,
) -> Tensor:
    keys = keys if edge is None else keys + edge_rows(edge, projection, keys)
    if score == "dot":
        return (queries * keys).sum(-1) * factor
    rectified = leaky_relu(queries + keys, factor)
    return rectified if vector is None else (rectified * vector).sum(-1)


def messages(
    weights: Tensor, values: Tensor, edge: Tensor | None, projection: Tensor | None
) -> Tensor:
    values = values if edge is None else values + edge_rows(edge, projection, values)
    return values * weights.unsqueeze(-1)
