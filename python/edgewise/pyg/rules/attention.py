"""Attention layers."""

from types import ModuleType

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import GATConv, GATv2Conv, MessagePassing, TransformerConv, conv

from edgewise.dispatch.checks import as_edge_index
from edgewise.dispatch.dtypes import accumulator_dtype, autocast_dtype, cast
from edgewise.graph.edges import Edges, planned_edges
from edgewise.ops.attention.functions import attend
from edgewise.ops.attention.head_scores import HeadScores
from edgewise.ops.attention.primitives import Attention
from edgewise.ops.dropout.switch import keeps_torchs_draws
from edgewise.ops.spmm import cuda
from edgewise.pyg import deferring
from edgewise.pyg.fingerprints import is_generated
from edgewise.pyg.linear import edge_operands
from edgewise.pyg.planning import Features, NodeCounts, as_edge_features, pair, plan_propagation
from edgewise.pyg.propagation import plus
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.rules import deferred_attention as later
from edgewise.pyg.rules.attention_matrices import Output, on_matrix
from edgewise.pyg.sparse_input import is_matrix
from edgewise.pyg.sublayers import applied, is_plain, mapped

# Older versions of both GAT layers have no residual, and return their weights for False too.
_GAT_NAMES = getattr(getattr(GATConv.forward, "__code__", None), "co_names", ())
_FALSE_ASKS_FOR_WEIGHTS, _HAS_RESIDUAL = "bool" in _GAT_NAMES, "res" in _GAT_NAMES


def _gat_returns_weights(asked: bool | None) -> bool:
    return isinstance(asked, bool) if _FALSE_ASKS_FOR_WEIGHTS else bool(asked)


def _as_matrix(attr: Tensor | None) -> Tensor | None:
    return attr.view(-1, 1) if isinstance(attr, Tensor) and attr.ndim == 1 else attr


def _check_scoring(layer: MessagePassing, *vectors: Tensor) -> None:
    require(isinstance(layer.negative_slope, (int, float)), "its `negative_slope` is not a number")
    for vector in vectors:
        require(
            isinstance(vector, Tensor) and vector.shape == (1, layer.heads, layer.out_channels),
            "its attention vectors are not one for each head",
        )


def _checked_edges(
    layer: MessagePassing,
    x: Tensor,
    root: Tensor | None,
    edge_index: Tensor,
    attr: Tensor | None,
    size: NodeCounts = None,
    is_gat: bool = True,
) -> Edges:
    is_sized_by_edges = isinstance(edge_index, EdgeIndex) and (root is None or size is not None)
    require(not is_sized_by_edges, "both it and its EdgeIndex say how many nodes there are")
    propagate = plan_propagation(layer, x, root, edge_index, size=size)
    is_sum = propagate.reduce == "sum" and x.ndim == 2 and layer.node_dim == 0
    require(is_sum, "it is not a sum over one graph")
    require(
        isinstance(layer.dropout, (int, float)) and 0 <= layer.dropout <= 1,
        "its `dropout` is not a plain chance",
    )
    if layer.training and layer.dropout > 0:
        require(not keeps_torchs_draws(), "EDGEWISE_DROPOUT asks for torch's own dropout")
    require(layer.decomposed_layers == 1, "it is decomposed")
    # Without its generated code, PyG swaps the roles within a pair when messages flow back.
    if propagate.edges.reverse:
        for step in (layer.propagate, layer.edge_updater) if is_gat else (layer.propagate,):
            require(is_generated(step.__func__), "it flows back")
    if attr is not None:
        as_edge_features(attr, propagate.edges)
    return propagate.edges


def _with_loops_unmasked(edges: Edges, count: int) -> Edges:
    """No shape depends on the data: the graph's own loops lead into one spare target instead."""
    if cuda.is_sorted_by_kernels("attention", edges):
        return cuda.with_loops(edges, count)
    loops = torch.arange(count, dtype=edges.edge_index.dtype, device=edges.edge_index.device)
    given, spare = edges.targets, edges.num_targets
    # A target that is out of range must stay so, for the device to refuse.
    targets = torch.where(given >= spare, given + 1, torch.where(edges.is_loop(), spare, given))
    ends = torch.stack([torch.cat([edges.sources, loops]), torch.cat([targets, loops])])
    return Edges(ends, edges.num_sources, edges.num_targets + 1)


def _loop_features_unmasked(
    home: ModuleType, layer: MessagePassing, edges: Edges, attr: Tensor, count: int
) -> Tensor:
    spare = max(edges.num_rows, edges.num_columns)
    diverted = torch.where(edges.is_loop(), spare, edges.edge_index).long()
    # A tensor of fill values may have a row for each loop, and takes nothing from the edges.
    nodes = spare + 1 if isinstance(layer.fill_value, str) else count
    return home.add_self_loops(diverted, attr, layer.fill_value, nodes)[1][: len(attr) + count]


def _attend(layer: MessagePassing, call: Attention, returns_weights: bool) -> tuple[Tensor, Tensor]:
    """For both GAT layers. It allows for a spare target."""
    call.factor, call.dropout = layer.negative_slope, _dropout(layer)
    call.report, query = "applied" if returns_weights else "none", call.query
    if query.is_cpu or query.shape[0] == call.edges.num_targets:
        return attend(call)
    call.query = torch.cat([query, query.new_zeros(1, *query.shape[1:])])
    heads, weights = attend(call)
    return heads[:-1], weights


def _with_loops(
    home: ModuleType,
    layer: MessagePassing,
    edges: Edges,
    edge_index: Tensor,
    attr: Tensor | None,
    shows: bool,
) -> tuple[Edges, Tensor, Tensor | None]:
    """Replaces the graph's own loops with one for each node that is on both sides.

    `home` is the module whose helpers the guard has seen. `shows` says that the edges are returned.
    """
    if not layer.add_self_loops:
        return edges, edge_index, attr
    count = min(edges.num_rows, edges.num_columns)
    if not (edge_index.is_cpu or shows):
        if attr is not None:
            attr = _loop_features_unmasked(home, layer, edges, attr, count)
        return _with_loops_unmasked(edges, count), edge_index, attr
    if shows or attr is not None:
        edge_index, attr = home.remove_self_loops(edge_index, attr)
        edge_index, attr = home.add_self_loops(edge_index, attr, layer.fill_value, count)
        if not edge_index.is_cpu:
            return edges.replaced(as_edge_index(type(layer).__name__, edge_index)), edge_index, attr

    def looped() -> Tensor:
        given = edges.edge_index
        loops = torch.arange(count, dtype=given.dtype, device=given.device).expand(2, count)
        return torch.cat([given[:, ~edges.is_loop()], loops], 1)

    sizes = edges.num_rows, edges.num_columns
    planned = planned_edges(
        type(layer).__name__, edges.derived("loops", looped), *sizes, edges.reverse
    )
    return planned, edge_index, attr


def _by_head(layer: MessagePassing, rows: Tensor) -> Tensor:
    shape = rows.shape[0], layer.heads, layer.out_channels
    require(rows.numel() == shape[0] * shape[1] * shape[2], "a sub-layer has another width")
    return rows.view(shape)


def _edge_rows(layer: MessagePassing, attr: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    if attr is None:
        return None, None
    rows, projection, _ = edge_operands(layer.lin_edge, attr)
    return rows, projection


def _joined(layer: MessagePassing, heads: Tensor, *terms: Tensor | None) -> Tensor:
    """Concatenates or averages the heads, and adds the terms."""
    out = heads.flatten(1) if layer.concat else heads.mean(1)
    is_saved = layer.concat and out.requires_grad
    for term in terms:
        if term is not None:
            out, is_saved = out + term, False
    # The backward pass reads the kernel's output, which the caller may change in place.
    return out.clone() if is_saved else out


def _residual(layer: MessagePassing, root: Tensor | None) -> Tensor | None:
    linear = layer.res if _HAS_RESIDUAL else None
    return None if linear is None or root is None else mapped(linear, root)


def _dropout(layer: MessagePassing) -> float:
    return float(layer.dropout) if layer.training else 0.0


def _head_scores(rows: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
    """(rows * vector).sum(-1) for each vector."""
    dtype = torch.promote_types(rows.dtype, vectors[0].dtype)
    exact = accumulator_dtype(dtype)
    scores = cast(HeadScores(cast(rows, exact), cast(torch.cat(vectors), exact)).run(), dtype)
    # Unbinding has the cheaper gradient, but fails on the lazy device.
    return (
        scores.unbind()
        if scores.is_cpu or scores.is_cuda
        else tuple(scores[i] for i in range(len(vectors)))
    )


def _edge_scores(layer: MessagePassing, attr: Tensor) -> Tensor:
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


def _looped_later(
    home: ModuleType, layer: MessagePassing, edges: Edges, edge_index: Tensor, attr: Tensor | None
) -> tuple[Edges, bool, Tensor | None]:
    """Where no edge needs its number in PyG's list, only the rows that are read get their loops."""
    if attr is None and _dropout(layer) == 0:
        return edges, bool(layer.add_self_loops), None
    edges, _, attr = _with_loops(home, layer, edges, edge_index, attr, False)
    return edges, False, attr


def _has_plain_sides(layer: MessagePassing, attr: Tensor | None) -> bool:
    residual = layer.res if _HAS_RESIDUAL else None
    return (residual is None or is_plain(residual)) and (attr is None or is_plain(layer.lin_edge))


def _defers_gat(
    layer: GATConv, edges: Edges, x: Tensor, root: Tensor | None, attr: Tensor | None
) -> bool:
    maps, vectors = later.gat_maps(layer, x, root), [layer.att_src, layer.att_dst]
    others = vectors if attr is None else [*vectors, attr, layer.att_edge]
    return (
        later.defers(layer, edges, x, root, maps, others)
        and all(linear.bias is None for linear, _ in maps)
        and _has_plain_sides(layer, attr)
    )


def gat(
    layer: GATConv,
    x: Features,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    size: NodeCounts = None,
    return_attention_weights: bool | None = None,
) -> Output:
    if is_matrix(edge_index):
        arguments = x, edge_index, edge_attr, return_attention_weights
        return on_matrix(gat, conv.gat_conv, layer, *arguments, is_sized=True)
    is_single, (x, root) = isinstance(x, Tensor), pair(x)
    attr = None if layer.lin_edge is None else _as_matrix(edge_attr)
    _check_scoring(layer, layer.att_src, layer.att_dst, *[] if attr is None else [layer.att_edge])
    edges = _checked_edges(layer, x, root, edge_index, attr, size)
    returns_weights = _gat_returns_weights(return_attention_weights)
    if not returns_weights and _defers_gat(layer, edges, x, root, attr):
        x, root = deferring.entered(layer, x, root)
        edges, replaces_loops, attr = _looped_later(conv.gat_conv, layer, edges, edge_index, attr)
        of_edges = None if attr is None else _edge_scores(layer, attr)
        how = later.scoring(layer, edges, replaces_loops, "gat", layer.negative_slope, of_edges)
        return plus(later.graph_attended(layer, how, x, root), _residual(layer, root), layer.bias)
    residual = _residual(layer, root)
    sent = _by_head(layer, applied(layer.lin_src if layer.lin is None else layer.lin, x))
    if layer.lin is not None and (is_single or (root is x and is_plain(layer.lin))):
        key, query = _head_scores(sent, layer.att_src, layer.att_dst)
    else:
        (key,) = _head_scores(sent, layer.att_src)
        if root is None:
            query = key.new_zeros(edges.num_targets, layer.heads)
        else:
            own = _by_head(layer, applied(layer.lin_dst if layer.lin is None else layer.lin, root))
            (query,) = _head_scores(own, layer.att_dst)
    given = edges, edge_index, attr, returns_weights
    edges, edge_index, attr = _with_loops(conv.gat_conv, layer, *given)
    of_edges = None if attr is None else _edge_scores(layer, attr)
    call = Attention(edges, query, key, sent, of_edges, score="gat")
    heads, weights = _attend(layer, call, returns_weights)
    out = _joined(layer, heads, residual, layer.bias)
    return (out, (edge_index, weights)) if returns_weights else out


def gatv2(
    layer: GATv2Conv,
    x: Features,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    return_attention_weights: bool | None = None,
) -> Output:
    if is_matrix(edge_index):
        arguments = x, edge_index, edge_attr, return_attention_weights
        return on_matrix(gatv2, conv.gatv2_conv, layer, *arguments)
    is_single, (x, root), attr = isinstance(x, Tensor), pair(x), _as_matrix(edge_attr)
    _check_scoring(layer, layer.att)
    if root is None:
        raise Unfused("it has no target features")
    require(attr is None or layer.lin_edge is not None, "it has edge features but no `edge_dim`")
    edges = _checked_edges(layer, x, root, edge_index, attr)
    returns_weights = _gat_returns_weights(return_attention_weights)
    maps = [(layer.lin_l, x), (layer.lin_r, root)]
    if (
        not returns_weights
        and later.defers(layer, edges, x, root, maps, [layer.att, attr])
        and _has_plain_sides(layer, attr)
    ):
        x, root = deferring.entered(layer, x, root)
        sent = layer.lin_l(x)
        own = sent if is_single and layer.share_weights else layer.lin_r(root)
        edges, replaces_loops, attr = _looped_later(conv.gatv2_conv, layer, edges, edge_index, attr)
        settings = "gatv2", layer.negative_slope, *_edge_rows(layer, attr), layer.att
        how = later.scoring(layer, edges, replaces_loops, *settings)
        return plus(later.attended(layer, how, own, sent, sent), _residual(layer, root), layer.bias)
    residual = _residual(layer, root)
    sent = _by_head(layer, applied(layer.lin_l, x))
    own = sent if is_single and layer.share_weights else _by_head(layer, applied(layer.lin_r, root))
    given = edges, edge_index, attr, returns_weights
    edges, edge_index, attr = _with_loops(conv.gatv2_conv, layer, *given)
    call = Attention(edges, own, sent, sent, *_edge_rows(layer, attr), layer.att, score="gatv2")
    heads, weights = _attend(layer, call, returns_weights)
    out = _joined(layer, heads, residual, layer.bias)
    return (out, (edge_index, weights)) if returns_weights else out


def _gated(layer: TransformerConv, out: Tensor, skipped: Tensor) -> Tensor:
    if layer.lin_beta is None:
        return out + skipped
    beta = mapped(layer.lin_beta, torch.cat([out, skipped, out - skipped], -1)).sigmoid()
    return beta * skipped + (1 - beta) * out


def transformer(
    layer: TransformerConv,
    x: Features,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    return_attention_weights: bool | None = None,
) -> Output:
    if is_matrix(edge_index):
        arguments = x, edge_index, edge_attr, return_attention_weights
        return on_matrix(transformer, None, layer, *arguments)
    x, root = pair(x)
    if root is None:
        raise Unfused("it has no target features")
    require(
        (edge_attr is None) == (layer.lin_edge is None), "its edge features and `edge_dim` disagree"
    )
    edges = _checked_edges(layer, x, root, edge_index, edge_attr, is_gat=False)
    returns_weights = isinstance(return_attention_weights, bool)
    maps = [(layer.lin_query, root), (layer.lin_key, x), (layer.lin_value, x)]
    if (
        not returns_weights
        and later.defers(layer, edges, x, root, maps, [edge_attr])
        and (not layer.root_weight or is_plain(layer.lin_skip))
        and (edge_attr is None or is_plain(layer.lin_edge))
    ):
        x, root = deferring.entered(layer, x, root)
        settings = "dot", layer.out_channels**-0.5, *_edge_rows(layer, edge_attr)
        parts = layer.lin_query(root), layer.lin_key(x), layer.lin_value(x)
        out = later.attended(layer, later.scoring(layer, edges, False, *settings), *parts)
        return _gated(layer, out, layer.lin_skip(root)) if layer.root_weight else out
    projected = (
        applied(layer.lin_query, root),
        applied(layer.lin_key, x),
        applied(layer.lin_value, x),
    )
    query, key, value = (_by_head(layer, rows) for rows in projected)
    call = Attention(edges, query, key, value, *_edge_rows(layer, edge_attr))
    call.factor, call.dropout = layer.out_channels**-0.5, _dropout(layer)
    call.report = "softmax" if returns_weights else "none"
    heads, weights = attend(call)
    skipped = mapped(layer.lin_skip, root) if layer.root_weight else None
    if skipped is None or layer.lin_beta is None:
        out = _joined(layer, heads, skipped)
    else:
        out = _gated(layer, _joined(layer, heads), skipped)
    return (out, (edge_index, weights)) if returns_weights else out
