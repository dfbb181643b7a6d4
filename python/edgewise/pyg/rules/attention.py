"""Attention layers."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import GATConv, conv

from edgewise.dispatch.dtypes import accumulator_dtype, autocast_dtype, cast
from edgewise.ops.attention.functions import attend
from edgewise.ops.primitives.head_scores import head_scores
from edgewise.pyg.fingerprints import is_generated
from edgewise.pyg.linear import edge_operands
from edgewise.pyg.propagation import Propagation, check_edge_features, pair, plan_propagation
from edgewise.pyg.refusal import require
from edgewise.pyg.sublayers import applied, is_plain

# Older versions of both GAT layers have no residual, and return their weights for False too.
_GAT_NAMES = getattr(getattr(GATConv.forward, "__code__", None), "co_names", ())
_FALSE_ASKS_FOR_WEIGHTS, _HAS_RESIDUAL = "bool" in _GAT_NAMES, "res" in _GAT_NAMES


def _gat_returns_weights(asked: Any) -> bool:
    return isinstance(asked, bool) if _FALSE_ASKS_FOR_WEIGHTS else bool(asked)


def _as_matrix(attr: Any) -> Any:
    return attr.view(-1, 1) if isinstance(attr, Tensor) and attr.ndim == 1 else attr


def _check_scoring(layer: Any, *vectors: Tensor) -> None:
    require(isinstance(layer.negative_slope, (int, float)), "its `negative_slope` is not a number")
    for vector in vectors:
        require(
            isinstance(vector, Tensor) and vector.shape == (1, layer.heads, layer.out_channels),
            "its attention vectors are not one for each head",
        )


def _plan(
    layer: Any, x: Any, root: Any, edge_index: Any, attr: Any, size: Any = None, is_gat: bool = True
) -> Propagation:
    is_sized_by_edges = isinstance(edge_index, EdgeIndex) and (root is None or size is not None)
    require(not is_sized_by_edges, "both it and its EdgeIndex say how many nodes there are")
    propagate = plan_propagation(layer, x, root, edge_index, size=size)
    is_sum = propagate.reduce == "sum" and x.ndim == 2 and layer.node_dim == 0
    require(is_sum, "it is not a sum over one graph")
    require(
        isinstance(layer.dropout, (int, float)) and 0 <= layer.dropout <= 1,
        "its `dropout` is not a plain chance",
    )
    require(layer.decomposed_layers == 1, "it is decomposed")
    # Without its generated code, PyG swaps the roles within a pair when messages flow back.
    if propagate.graph[3]:
        for step in (layer.propagate, layer.edge_updater) if is_gat else (layer.propagate,):
            require(is_generated(step.__func__), "it flows back")
    if attr is not None:
        check_edge_features(attr, propagate)
    return propagate


def _with_loops_unmasked(propagate: Propagation, count: int) -> Propagation:
    """No shape depends on the data: the graph's own loops lead into one spare receiver instead."""
    edges, sources, targets, reverse = propagate.graph
    senders, receivers = (edges[1], edges[0]) if reverse else (edges[0], edges[1])
    loops = torch.arange(count, dtype=edges.dtype, device=edges.device)
    receivers = torch.where(senders == receivers, propagate.num_receivers, receivers)
    ends = [torch.cat([senders, loops]), torch.cat([receivers, loops])]
    sizes = (sources + 1, targets) if reverse else (sources, targets + 1)
    return Propagation(propagate.layer, torch.stack(ends[::-1] if reverse else ends), *sizes)


def _loop_features_unmasked(
    home: ModuleType, layer: Any, propagate: Propagation, attr: Tensor, count: int
) -> Tensor:
    edges, spare = propagate.graph[0], max(propagate.graph[1:3])
    diverted = torch.where(edges[0] == edges[1], spare, edges).long()
    # A tensor of fill values may have a row for each loop, and takes nothing from the edges.
    nodes = spare + 1 if isinstance(layer.fill_value, str) else count
    return home.add_self_loops(diverted, attr, layer.fill_value, nodes)[1][: len(attr) + count]


def _attend(
    layer: Any, propagate: Propagation, score: str, operands: Any, returns_weights: bool
) -> tuple[Tensor, Tensor]:
    """For both GAT layers. It allows for a spare receiver."""
    settings = layer.negative_slope, _dropout(layer), "applied" if returns_weights else "none"
    query, *others = operands
    if query.is_cpu or query.shape[0] == propagate.num_receivers:
        return attend(propagate.graph, score, operands, *settings)
    padded = torch.cat([query, query.new_zeros(1, *query.shape[1:])])
    heads, weights = attend(propagate.graph, score, (padded, *others), *settings)
    return heads[:-1], weights


def _with_loops(
    home: ModuleType, layer: Any, propagate: Propagation, edge_index: Any, attr: Any, shows: bool
) -> tuple[Propagation, Any, Any]:
    """Replaces the graph's own loops with one for each node that is on both sides.

    `home` is the module whose helpers the guard has seen. `shows` says that the edges are returned.
    """
    if not layer.add_self_loops:
        return propagate, edge_index, attr
    count = min(propagate.graph[1:3])
    if not (edge_index.is_cpu or shows):
        if attr is not None:
            attr = _loop_features_unmasked(home, layer, propagate, attr, count)
        return _with_loops_unmasked(propagate, count), edge_index, attr
    if shows or attr is not None:
        edge_index, attr = home.remove_self_loops(edge_index, attr)
        edge_index, attr = home.add_self_loops(edge_index, attr, layer.fill_value, count)
        if not edge_index.is_cpu:
            return propagate.along(edge_index), edge_index, attr

    def looped() -> Tensor:
        edges = propagate.graph[0]
        loops = torch.arange(count, dtype=edges.dtype, device=edges.device).expand(2, count)
        return torch.cat([edges[:, edges[0] != edges[1]], loops], 1)

    return propagate.along(propagate.derived("loops", looped)), edge_index, attr


def _by_head(layer: Any, rows: Tensor) -> Tensor:
    shape = rows.shape[0], layer.heads, layer.out_channels
    require(rows.numel() == shape[0] * shape[1] * shape[2], "a sub-layer has another width")
    return rows.view(shape)


def _edge_rows(layer: Any, attr: Any) -> tuple[Tensor | None, Tensor | None]:
    return (None, None) if attr is None else edge_operands(layer.lin_edge, attr)[:2]


def _joined(layer: Any, heads: Tensor, *terms: Tensor | None) -> Tensor:
    """Concatenates or averages the heads, and adds the terms."""
    out = heads.flatten(1) if layer.concat else heads.mean(1)
    is_saved = layer.concat and out.requires_grad
    for term in terms:
        if term is not None:
            out, is_saved = out + term, False
    # The backward pass reads the kernel's output, which the caller may change in place.
    return out.clone() if is_saved else out


def _residual(layer: Any, root: Tensor | None) -> Tensor | None:
    linear = layer.res if _HAS_RESIDUAL else None
    return None if linear is None or root is None else linear(root)


def _dropout(layer: Any) -> float:
    return float(layer.dropout) if layer.training else 0.0


def _head_scores(rows: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
    """(rows * vector).sum(-1) for each vector."""
    dtype = torch.promote_types(rows.dtype, vectors[0].dtype)
    exact = accumulator_dtype(dtype)
    scores = cast(head_scores(cast(rows, exact), cast(torch.cat(vectors), exact)), dtype)
    # Unbinding has the cheaper gradient, but fails on the lazy device.
    return scores.unbind() if scores.is_cpu else tuple(scores[i] for i in range(len(vectors)))


def _edge_scores(layer: Any, attr: Tensor) -> Tensor:
    linear = layer.lin_edge
    is_foldable = (
        is_plain(linear)
        and linear.bias is None
        and autocast_dtype(linear.weight.dtype, attr) != torch.float16  # The product may overflow.
        and linear.weight.requires_grad  # Or else PyG would not keep `attr`.
    )
    if not is_foldable:
        return _head_scores(_by_head(layer, linear(attr)), layer.att_edge)[0]
    weight = linear.weight.reshape(layer.heads, layer.out_channels, -1).clone()
    return attr @ (weight * layer.att_edge[0].unsqueeze(-1)).sum(1).t()


def gat(
    layer: Any,
    x: Any,
    edge_index: Any,
    edge_attr: Any = None,
    size: Any = None,
    return_attention_weights: Any = None,
) -> Any:
    is_single, (x, root) = isinstance(x, Tensor), pair(x)
    attr = None if layer.lin_edge is None else _as_matrix(edge_attr)
    _check_scoring(layer, layer.att_src, layer.att_dst, *[] if attr is None else [layer.att_edge])
    propagate = _plan(layer, x, root, edge_index, attr, size)
    returns_weights = _gat_returns_weights(return_attention_weights)
    residual = _residual(layer, root)
    sent = _by_head(layer, applied(layer.lin_src if layer.lin is None else layer.lin, x))
    if layer.lin is not None and (is_single or (root is x and is_plain(layer.lin))):
        key, query = _head_scores(sent, layer.att_src, layer.att_dst)
    else:
        (key,) = _head_scores(sent, layer.att_src)
        if root is None:
            query = key.new_zeros(propagate.num_receivers, layer.heads)
        else:
            own = _by_head(layer, applied(layer.lin_dst if layer.lin is None else layer.lin, root))
            (query,) = _head_scores(own, layer.att_dst)
    given = propagate, edge_index, attr, returns_weights
    propagate, edge_index, attr = _with_loops(conv.gat_conv, layer, *given)
    operands = query, key, sent, None if attr is None else _edge_scores(layer, attr), None, None
    heads, weights = _attend(layer, propagate, "gat", operands, returns_weights)
    out = _joined(layer, heads, residual, layer.bias)
    return (out, (edge_index, weights)) if returns_weights else out


def gatv2(
    layer: Any, x: Any, edge_index: Any, edge_attr: Any = None, return_attention_weights: Any = None
) -> Any:
    is_single, (x, root), attr = isinstance(x, Tensor), pair(x), _as_matrix(edge_attr)
    _check_scoring(layer, layer.att)
    require(root is not None, "it has no destination features")
    require(attr is None or layer.lin_edge is not None, "it has edge features but no `edge_dim`")
    propagate = _plan(layer, x, root, edge_index, attr)
    returns_weights = _gat_returns_weights(return_attention_weights)
    residual = _residual(layer, root)
    sent = _by_head(layer, applied(layer.lin_l, x))
    own = sent if is_single and layer.share_weights else _by_head(layer, applied(layer.lin_r, root))
    given = propagate, edge_index, attr, returns_weights
    propagate, edge_index, attr = _with_loops(conv.gatv2_conv, layer, *given)
    operands = own, sent, sent, *_edge_rows(layer, attr), layer.att
    heads, weights = _attend(layer, propagate, "gatv2", operands, returns_weights)
    out = _joined(layer, heads, residual, layer.bias)
    return (out, (edge_index, weights)) if returns_weights else out


def transformer(
    layer: Any, x: Any, edge_index: Any, edge_attr: Any = None, return_attention_weights: Any = None
) -> Any:
    x, root = pair(x)
    require(root is not None, "it has no destination features")
    require(
        (edge_attr is None) == (layer.lin_edge is None), "its edge features and `edge_dim` disagree"
    )
    propagate = _plan(layer, x, root, edge_index, edge_attr, is_gat=False)
    returns_weights = isinstance(return_attention_weights, bool)
    projected = (
        applied(layer.lin_query, root),
        applied(layer.lin_key, x),
        applied(layer.lin_value, x),
    )
    operands = *[_by_head(layer, rows) for rows in projected], *_edge_rows(layer, edge_attr), None
    settings = layer.out_channels**-0.5, _dropout(layer), "softmax" if returns_weights else "none"
    heads, weights = attend(propagate.graph, "dot", operands, *settings)
    skipped = layer.lin_skip(root) if layer.root_weight else None
    if skipped is None or layer.lin_beta is None:
        out = _joined(layer, heads, skipped)
    else:
        out = _joined(layer, heads)
        beta = layer.lin_beta(torch.cat([out, skipped, out - skipped], -1)).sigmoid()
        out = beta * skipped + (1 - beta) * out
    return (out, (edge_index, weights)) if returns_weights else out
