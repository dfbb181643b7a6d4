"""Attention and the other fused ops, step by step. Unlike the kernels, they hold every message."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise.ops.portable.edges import ends
from edgewise.ops.portable.groups import Rows


def edge_rows(edge: Tensor, projection: Tensor | None, like: Tensor) -> Tensor:
    if projection is not None:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            edge = edge @ projection.flatten(1)
    return edge.reshape(edge.shape[0], *like.shape[1:])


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


def _dropped(weights: Tensor, chance: float, seed: Tensor | None) -> Tensor:
    if seed is None:
        return weights
    is_kept = _random_fractions(seed, weights.numel()) >= int(chance * (1 << 32))
    return weights * is_kept.reshape(weights.shape) / (1 - chance if chance < 1 else 1)


def attention(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    edge: Tensor | None,
    projection: Tensor | None,
    vector: Tensor | None,
    score: str,
    factor: float,
    dropout: float,
    seed: Tensor | None,
    report: str,
) -> tuple[Tensor, Tensor, Tensor]:
    senders, receivers = ends("attention", edges, sources, targets, reverse)
    scores = attention_scores(
        senders, receivers, query, key, edge, projection, vector, score, factor
    )
    applied, reported = attention_weights(receivers.softmax(scores), dropout, seed, report)
    values = senders.spread(value)
    if edge is not None and score == "dot":
        values = values + edge_rows(edge, projection, value)
    return receivers.sum(values * applied.unsqueeze(-1)), value.new_empty(0), reported


def attention_scores(
    senders: Rows,
    receivers: Rows,
    query: Tensor,
    key: Tensor,
    edge: Tensor | None,
    projection: Tensor | None,
    vector: Tensor | None,
    score: str,
    factor: float,
) -> Tensor:
    queries, keys = receivers.spread(query), senders.spread(key)
    keys = keys if edge is None else keys + edge_rows(edge, projection, key)
    if score == "dot":
        return (queries * keys).sum(-1) * factor
    scores = leaky_relu(queries + keys, factor)
    return scores if vector is None else (scores * vector).sum(-1)


def attention_weights(
    weights: Tensor, dropout: float, seed: Tensor | None, report: str
) -> tuple[Tensor, Tensor]:
    """Those to apply, and those to report."""
    applied = _dropped(weights, dropout, seed)
    return applied, {"applied": applied, "softmax": weights}.get(report, weights.new_empty(0))


def rectified_sum(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    x: Tensor,
    edge: Tensor,
    projection: Tensor | None,
) -> Tensor:
    senders, receivers = ends("rectified_sum", edges, sources, targets, reverse)
    sent = senders.spread(x)
    return receivers.sum((sent + edge_rows(edge, projection, sent)).relu())


def summarize(
    edges: Tensor, sources: int, targets: int, reverse: bool, x: Tensor
) -> tuple[Tensor, ...]:
    senders, receivers = ends("multi_spmm", edges, sources, targets, reverse)
    sent = senders.spread(x)
    centred = sent - receivers.spread(receivers.reduce(sent, "mean"))
    extremes = [receivers.reduce(sent, how) for how in ("min", "max")]
    ties = [receivers.sum(receivers.winners(sent, best).to(x.dtype)) for best in extremes]
    return receivers.sum(sent), receivers.sum(centred * centred), *extremes, *ties


def _learns(operand: Tensor | None) -> bool:
    return operand is not None and operand.requires_grad


def pull_back(
    forward: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Any],
    grads: Sequence[Tensor | None],
) -> tuple[Tensor, ...]:
    """The gradients of `forward(*inputs)`, themselves differentiable.

    That of a None is empty, and that of an input which needs none is 0.
    """
    keeps_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep apart the roles of a tensor that is passed twice.
        leaves = [x.view_as(x) if _learns(x) else x for x in inputs]
        results = zip(forward(*leaves), grads, strict=False)
        pairs = [(out, grad) for out, grad in results if grad is not None and out.requires_grad]
        found = iter(
            torch.autograd.grad(
                [output for output, _ in pairs],
                [x for x in leaves if _learns(x)],
                [grad for _, grad in pairs],  # type: ignore[misc]
                create_graph=keeps_graph,
                allow_unused=True,
            )
        )
    gradients = [(x, next(found) if _learns(x) else None) for x in leaves]
    return tuple(
        inputs[0].new_empty(0) if x is None else torch.zeros_like(x) if grad is None else grad
        for x, grad in gradients
    )
