"""Fused attention over a graph's edges."""

from numbers import Real
from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.checks import check_operand
from edgewise.dispatch.dtypes import accumulator_dtype, cast, promoted
from edgewise.graph.arguments import edges_between
from edgewise.graph.edges import Edges
from edgewise.graph.graph import Graph
from edgewise.ops.attention.primitives import Attention
from edgewise.ops.spmm import cuda

Attended = Tensor | Any  # a pair with `return_weights`, which callers need not narrow
_HEADS = (None, None, None)


def attend(call: Attention) -> tuple[Tensor, Tensor]:
    """The output and the weights. It first gives the call one dtype, and dropout's seed."""
    operands = call.query, call.key, call.value, call.edge, call.projection, call.vector
    dtype = promoted(call.query.dtype, operands)
    exact = accumulator_dtype(dtype)
    for name, operand in zip(call.learned, operands, strict=True):
        if operand is not None and operand.dtype != exact:
            setattr(call, name, operand.to(exact))
    if call.dropout > 0:
        call.seed = torch.randint(1 << 62, (), device=call.edges.edge_index.device)
    call.edges = cuda.planned("attention", call.edges, call.value)
    out, _, weights = call.run()
    return cast(out, dtype), cast(weights, dtype)


def _as_number(op: str, name: str, value: object) -> float:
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
    op: str, edges: Edges, attr: Tensor | None, projection: Tensor | None, like: Tensor
) -> None:
    if projection is None and attr is not None:
        check_operand(op, "edge_attr", attr, (edges.num_edges, *like.shape[1:]), like)
    elif projection is not None:
        if attr is None:
            raise ValueError(f"{op}: edge_projection needs edge_attr")
        check_operand(op, "edge_attr", attr, (edges.num_edges, None), like)
        check_operand(op, "edge_projection", projection, (attr.shape[1], *like.shape[1:]), like)


def _run(call: Attention, dropout: float, return_weights: bool) -> Attended:
    op = f"{call.score}_attention"
    call.dropout, call.report = (
        _as_number(op, "dropout", dropout),
        "applied" if return_weights else "none",
    )
    if not 0 <= call.dropout <= 1:
        raise ValueError(f"{op}: dropout is {call.dropout}, but it must lie in [0, 1]")
    out, weights = attend(call)
    return (out, weights) if return_weights else out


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
    """Averages `x[source]` at each target, weighted by the softmax of GAT's scores.

    An edge's score is `leaky_relu(source_score[source] + target_score[target] + edge_score)`.

    Args:
        graph: a `Graph`, or a bare `edge_index`. No self-loops are added.
        x: [sources, heads, columns].
        source_score: [sources, heads].
        target_score: [targets, heads].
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
        check_operand(op, "edge_score", edge_score, (edges.num_edges, x.shape[1]), x)
    slope = _as_number(op, "negative_slope", negative_slope)
    call = Attention(edges, target_score, source_score, x, edge_score, score="gat", factor=slope)
    return _run(call, dropout, return_weights)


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
    """Averages `x_source[source]` at each target, weighted by the softmax of GATv2's scores.

    An edge's score is `att . leaky_relu(x_source[source] + x_target[target] + edge_attr)`.
    The arguments not listed are those of `gat_attention`.

    Args:
        x_source: [sources, heads, columns].
        x_target: [targets, heads, columns].
        att: [heads, columns].
        edge_attr: [edges, heads, columns], or [edges, D] with `edge_projection`.
        edge_projection: [D, heads, columns], applied to a few edges at a time; on CUDA, to all.
    """
    op = "gatv2_attention"
    _check_heads(op, "x_source", x_source, x_source)
    check_operand(op, "x_target", x_target, (None, *x_source.shape[1:]), x_source)
    check_operand(op, "att", att, x_source.shape[1:], x_source)
    edges = edges_between(op, graph, ("x_source", "x_target"), x_source, x_target)
    _check_edge_features(op, edges, edge_attr, edge_projection, x_source)
    of_edges = edge_attr, edge_projection, att.unsqueeze(0)
    slope = _as_number(op, "negative_slope", negative_slope)
    call = Attention(edges, x_target, x_source, x_source, *of_edges, score="gatv2", factor=slope)
    return _run(call, dropout, return_weights)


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
    """Averages `value[source] + edge_attr` at each target, as a graph transformer does.

    An edge's score is `scale * query[target] . (key[source] + edge_attr)`. The arguments not
    listed are those of `gatv2_attention`.

    Args:
        query: [targets, heads, columns].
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
    scale = int(key.shape[2]) ** -0.5 if scale is None else _as_number(op, "scale", scale)
    call = Attention(edges, query, key, value, edge_attr, edge_projection, factor=scale)
    return _run(call, dropout, return_weights)
