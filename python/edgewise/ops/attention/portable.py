"""The steps of attention in plain torch ops."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise.graph.edges import Edges
from edgewise.ops.spmm.portable import edge_rows, ends


def _random_fractions(seed: Tensor, count: int) -> Tensor:
    """The upper halves of the core's `random_bits`, in signed arithmetic."""

    def shifted(bits: Tensor, shift: int) -> Tensor:
        # The low bits go first, since XLA shifts by dividing, which rounds towards zero.
        return ((bits & -(1 << shift)) >> shift) & ((1 << 64 - shift) - 1)

    def mixed(bits: Tensor, shift: int, factor: int) -> Tensor:
        return (bits ^ shifted(bits, shift)) * (factor - (1 << 64))

    items = torch.arange(1, count + 1, device=seed.device)
    bits = seed + items * (0x9E3779B97F4A7C15 - (1 << 64))
    bits = mixed(mixed(bits, 30, 0xBF58476D1CE4E5B9), 27, 0x94D049BB133111EB)
    return shifted(bits ^ shifted(bits, 31), 32)


def dropped(weights: Tensor, chance: float, seed: Tensor | None) -> Tensor:
    if seed is None:
        return weights
    is_kept = _random_fractions(seed, weights.numel()) >= int(chance * (1 << 32))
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
