"""Fused attention over a graph's edges."""

from numbers import Real
from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.checks import check_operand
from edgewise.dispatch.dtypes import accumulator_dtype, cast, promoted
from edgewise.graph.graph import Graph, edges_between
from edgewise.ops.primitives import attention as primitives

Attended = Tensor | Any  # a pair with `return_weights`, which callers need not narrow
_HEADS = (None, None, None)


def attend(
    graph: tuple[Tensor, int, int, bool],
    score: str,
    operands: tuple[Any, ...],
    factor: float,
    dropout: float,
    report: str,
) -> tuple[Tensor, Tensor]:
    """The output and the weights, given query, key, value, edge, projection and vector."""
    dtype = promoted(operands[0].dtype, operands)
    exact = accumulator_dtype(dtype)
    seed = torch.randint(1 << 62, (), device=graph[0].device) if dropout > 0 else None
    widened = [None if operand is None else cast(operand, exact) for operand in operands]
    out, _, weights = primitives.attention(*graph, *widened, score, factor, dropout, seed, report)
    return cast(out, dtype), cast(weights, dtype)


def _as_number(op: str, name: str, value: Any) -> float:
    """It refuses a tensor, which would get no gradient."""
    if not isinstance(value, (Real, torch.SymFloat)):
        raise TypeError(f"{op}: {name} is {value!r}, but it must be a number")
    return float(value)


def _check_heads(op: str, name: str, features: Tensor, like: Tensor) -> None:
    check_operand(op, name, features, _HEADS, like)
    if features.shape[1] == 0 or features.shape[2] == 0:
        raise ValueError(
            f"{op}: {name} has the shape {list(features.shape)}, but it needs a head and a column"
        )


def _check_edge_features(
    op: str, edges: Tensor, attr: Tensor | None, projection: Tensor | None, like: Tensor
) -> None:
    if projection is None and attr is not None:
        check_operand(op, "edge_attr", attr, (edges.shape[1], *like.shape[1:]), like)
    elif projection is not None:
        if attr is None:
            raise ValueError(f"{op}: edge_projection needs edge_attr")
        check_operand(op, "edge_attr", attr, (edges.shape[1], None), like)
        check_operand(op, "edge_projection", projection, (attr.shape[1], *like.shape[1:]), like)


def _run(
    score: str, edges: Tensor, operands: tuple[Any, ...], factor: float, dropout: Any, reports: bool
) -> Attended:
    op = f"{score}_attention"
    dropout = _as_number(op, "dropout", dropout)
    if not 0 <= dropout <= 1:
        raise ValueError(f"{op}: dropout is {dropout}, but it must lie in [0, 1]")
    graph = edges, operands[1].shape[0], operands[0].shape[0], False
    out, weights = attend(graph, score, operands, factor, dropout, "applied" if reports else "none")
    return (out, weights) if reports else out


def gat_attention(
    graph: Graph | Tensor,
    x: Tensor,
    source_score: Tensor,
    target_score: Tensor,
    *,
    edge_score: Tensor | None = None,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    return_weights: bool = False,
) -> Attended:
    """Averages `x[source]` at each destination, weighted by the softmax of GAT's scores.

    An edge's score is `leaky_relu(source_score[source] + target_score[destination] + edge_score)`.

    Args:
        graph: a `Graph`, or a bare `edge_index`. No self-loops are added.
        x: [sources, heads, columns].
        source_score: [sources, heads].
        target_score: [destinations, heads].
        edge_score: [edges, heads].
        negative_slope: that of the leaky ReLU.
        dropout: the chance that a weight is dropped. Pass 0 outside training.
        return_weights: also return the weights, [edges, heads], after dropout.
    """
    op = "gat_attention"
    _check_heads(op, "x", x, x)
    check_operand(op, "source_score", source_score, x.shape[:2], x)
    check_operand(op, "target_score", target_score, (None, x.shape[1]), x)
    edges = edges_between(op, graph, ("x", "target_score"), x, target_score)
    if edge_score is not None:
        check_operand(op, "edge_score", edge_score, (edges.shape[1], x.shape[1]), x)
    operands = target_score, source_score, x, edge_score, None, None
    slope = _as_number(op, "negative_slope", negative_slope)
    return _run("gat", edges, operands, slope, dropout, return_weights)


def gatv2_attention(
    graph: Graph | Tensor,
    x_source: Tensor,
    x_target: Tensor,
    att: Tensor,
    *,
    edge_attr: Tensor | None = None,
    edge_projection: Tensor | None = None,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    return_weights: bool = False,
) -> Attended:
    """Averages `x_source[source]` at each destination, weighted by the softmax of GATv2's scores.

    An edge's score is `att . leaky_relu(x_source[source] + x_target[destination] + edge_attr)`.
    The arguments not listed are those of `gat_attention`.

    Args:
        x_source: [sources, heads, columns].
        x_target: [destinations, heads, columns].
        att: [heads, columns].
        edge_attr: [edges, heads, columns], or [edges, D] with `edge_projection`.
        edge_projection: [D, heads, columns], applied to a few edges at a time.
    """
    op = "gatv2_attention"
    _check_heads(op, "x_source", x_source, x_source)
    check_operand(op, "x_target", x_target, (None, *x_source.shape[1:]), x_source)
    check_operand(op, "att", att, x_source.shape[1:], x_source)
    edges = edges_between(op, graph, ("x_source", "x_target"), x_source, x_target)
    _check_edge_features(op, edges, edge_attr, edge_projection, x_source)
    operands = x_target, x_source, x_source, edge_attr, edge_projection, att.unsqueeze(0)
    slope = _as_number(op, "negative_slope", negative_slope)
    return _run("gatv2", edges, operands, slope, dropout, return_weights)


def dot_attention(
    graph: Graph | Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    edge_attr: Tensor | None = None,
    edge_projection: Tensor | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
    return_weights: bool = False,
) -> Attended:
    """Averages `value[source] + edge_attr` at each destination, as a graph transformer does.

    An edge's score is `scale * query[destination] . (key[source] + edge_attr)`. The arguments not
    listed are those of `gatv2_attention`.

    Args:
        query: [destinations, heads, columns].
        key: [sources, heads, columns].
        value: [sources, heads, any number of columns]; as many as the keys with `edge_attr`.
        scale: by default, one over the square root of the keys' columns.
    """
    op = "dot_attention"
    _check_heads(op, "key", key, key)
    _check_heads(op, "value", value, key)
    check_operand(op, "query", query, (None, *key.shape[1:]), key)
    check_operand(
        op, "value", value, (*key.shape[:2], None) if edge_attr is None else key.shape, key
    )
    edges = edges_between(op, graph, ("key", "query"), key, query)
    _check_edge_features(op, edges, edge_attr, edge_projection, key)
    operands = query, key, value, edge_attr, edge_projection, None
    scale = int(key.shape[2]) ** -0.5 if scale is None else _as_number(op, "scale", scale)
    return _run("dot", edges, operands, scale, dropout, return_weights)
