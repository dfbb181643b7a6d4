"""Layers that apply a normalised adjacency or Laplacian, or a polynomial in it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric import nn
from torch_geometric.nn import conv

from edgewise.dispatch.dtypes import cast
from edgewise.dispatch.modes import learns
from edgewise.fusion.deferred.aggregates import looks_sampled
from edgewise.pyg import deferring
from edgewise.pyg.linear import is_cheaper_first, is_finite, may_go_first, sent_first
from edgewise.pyg.normalization import Normalization, adjacency_of
from edgewise.pyg.planning import plan_propagation
from edgewise.pyg.propagation import Propagation, plus
from edgewise.pyg.refusal import require
from edgewise.pyg.sparse_input import Matrix, is_matrix
from edgewise.pyg.sublayers import applied, is_plain, mapped


def _entered(adjacency: Propagation, x: Tensor, *linears: nn.Linear) -> Tensor:
    """Several hops soon reach all of a whole graph, so only a sampled batch is deferred."""
    is_deferred = (
        adjacency.defers(x, None, x.shape[-1], 1)
        and looks_sampled(adjacency.given_edges)
        and all(map(is_plain, linears))
    )
    return deferring.entered(adjacency.layer, x, None)[0] if is_deferred else x


def _narrows_first(linears: Sequence[nn.Linear], x: Tensor, adjacency: Propagation) -> bool:
    """Whether to apply all the maps of a polynomial to x itself. A bias would be propagated."""
    if len(linears) < 2 or not all(is_plain(linear) and linear.bias is None for linear in linears):
        return False
    weight = linears[0].weight
    return (
        all(linear.weight.shape == weight.shape for linear in linears)
        # PyG keeps x only for the first map's gradient.
        and (learns(weight) or not learns(*[linear.weight for linear in linears]))
        and may_go_first(weight, x, adjacency)
        and is_cheaper_first(weight, x, adjacency, False)
    )


def gcn(
    layer: nn.GCNConv, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None
) -> Tensor:
    how = Normalization(conv.gcn_conv, layer.add_self_loops, layer.improved, has_cache=True)
    require(layer.node_dim == -2 or is_plain(layer.lin), "its `lin` may move its nodes")
    adjacency = adjacency_of(layer, x, edge_index, edge_weight, how if layer.normalize else None)
    if adjacency.defers(x, None, layer.out_channels, 1) and is_plain(layer.lin):
        return adjacency.times(layer.lin(deferring.entered(layer, x, None)[0]), bias=layer.bias)
    return adjacency.times(applied(layer.lin, x), bias=layer.bias)


def light(
    layer: nn.LGConv, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None
) -> Tensor:
    how = Normalization(conv.lg_conv, False) if layer.normalize else None
    adjacency = adjacency_of(layer, x, edge_index, edge_weight, how)
    return adjacency.times(_entered(adjacency, x))


def _check_dropping(layer: nn.APPNP, graph: Matrix, weight: Tensor | None) -> None:
    if not is_matrix(graph):
        require(layer.normalize or weight is not None, "it has no weights to drop")
        return
    require(layer.fuse, "it drops the values of a matrix that it does not multiply by")
    if layer.normalize:
        return
    if not isinstance(graph, Tensor):
        require(graph.has_value(), "it has no weights to drop")
    elif graph.is_sparse:  # PyG drops the entries as they are given, and then merges them.
        require(graph.is_coalesced() and layer.aggr in ("add", "sum"), "it merges dropped entries")


def appnp(
    layer: nn.APPNP, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None
) -> Tensor:
    drops, alpha = bool(layer.dropout > 0) and layer.training, layer.alpha
    if drops:
        _check_dropping(layer, edge_index, edge_weight)
    how = Normalization(conv.appnp, layer.add_self_loops, has_cache=True, is_explicit=drops)
    adjacency = adjacency_of(layer, x, edge_index, edge_weight, how if layer.normalize else None)
    x = _entered(adjacency, x) if layer.K > 0 else x
    teleported = alpha * x
    for _ in range(layer.K):
        if drops and adjacency.weight is not None:
            adjacency = adjacency.weighted(functional.dropout(adjacency.weight, layer.dropout))
        if isinstance(alpha, (int, float)):
            x = adjacency.times(x, teleported, factor=1 - alpha)
        else:
            x = adjacency.times(x) * (1 - alpha) + teleported
    return x


def gcn2(
    layer: nn.GCN2Conv,
    x: Tensor,
    x_0: Tensor,
    edge_index: Tensor,
    edge_weight: Tensor | None = None,
) -> Tensor:
    def mixed(rows: Tensor, weight: Tensor) -> Tensor:
        if deferring.is_pending(rows):
            return rows * (1 - layer.beta) + rows @ (weight * layer.beta)
        return torch.addmm(rows, rows, weight, beta=1 - layer.beta, alpha=layer.beta)

    how = Normalization(conv.gcn2_conv, layer.add_self_loops, has_cache=True)
    adjacency = adjacency_of(layer, x, edge_index, edge_weight, how if layer.normalize else None)
    x = _entered(adjacency, x)
    alpha, is_shared = layer.alpha, layer.weight2 is None
    initial = alpha * (x_0 if x_0.shape[0] == x.shape[0] else x_0[: x.shape[0]])
    if isinstance(alpha, (int, float)) and initial.dtype == x.dtype:
        smoothed = adjacency.times(x, initial if is_shared else None, factor=1 - alpha)
    else:  # PyG works in place here, so neither term changes the dtype.
        smoothed = adjacency.times(x).mul_(1 - alpha)
        smoothed = smoothed.add_(initial) if is_shared else smoothed
    out = mixed(smoothed, layer.weight1)
    return out if is_shared else out + mixed(initial, layer.weight2)


def simple(
    layer: nn.SGConv, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None
) -> Tensor:
    if layer._cached_x is not None:
        return mapped(layer.lin, layer._cached_x.detach())
    how = Normalization(conv.sg_conv, layer.add_self_loops)
    adjacency = adjacency_of(layer, x, edge_index, edge_weight, how)
    x = _entered(adjacency, x, layer.lin) if not layer.cached else x
    is_rewritable = not layer.cached and layer.K > 0 and is_plain(layer.lin)
    sent = sent_first(layer.lin, x, adjacency) if is_rewritable else None
    if sent is not None:
        out = sent
        for hop in range(layer.K):
            out = adjacency.times(out, bias=layer.lin.bias if hop == layer.K - 1 else None)
        return cast(out, sent.dtype)
    for _ in range(layer.K):
        x = adjacency.times(x)
        if layer.cached:
            layer._cached_x = x
    return mapped(layer.lin, x)


def _by_horners_rule(
    linears: Sequence[nn.Linear], x: Tensor, adjacency: Propagation
) -> Tensor | None:
    out = last = linears[-1](x)
    if not is_finite(last):
        return None
    for linear in linears[-2::-1]:
        out = adjacency.times(out, mapped(linear, x))
    return cast(out, last.dtype) if is_finite(out) else None


def tag(
    layer: nn.TAGConv, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None
) -> Tensor:
    how = Normalization(conv.tag_conv, False) if layer.normalize else None
    adjacency, linears = adjacency_of(layer, x, edge_index, edge_weight, how), [*layer.lins]
    x = _entered(adjacency, x, *linears)
    out = _by_horners_rule(linears, x, adjacency) if _narrows_first(linears, x, adjacency) else None
    if out is None:
        out = linears[0](x)
        for linear in linears[1:]:
            x = adjacency.times(x)
            out = out + linear.forward(x)
    return plus(out, layer.bias)


def _scaled_laplacian(
    layer: nn.ChebConv,
    x: Tensor,
    edge_index: Tensor,
    weight: Tensor | None,
    batch: Tensor | None,
    lambda_max: Tensor | float | None,
) -> Propagation:
    propagate = plan_propagation(layer, x, x, edge_index, weight)

    def compute() -> tuple[Tensor, ...]:
        edges, kind = propagate.edges.edge_index.long(), layer.normalization
        arguments = edges, x.shape[-2], weight, kind, lambda_max, x.dtype, batch
        # On the host, because PyG's code indexes by masks, which a device may refuse.
        hosted = (
            each.cpu() if isinstance(each, Tensor) and not x.is_cuda else each for each in arguments
        )
        return tuple(each.to(x.device) for each in layer.__norm__(*hosted))

    is_shared = weight is None and (lambda_max is None or isinstance(lambda_max, (int, float)))
    key = "laplacian", layer.normalization, x.dtype
    edges, values = propagate.edges.derived(key, compute, lambda_max) if is_shared else compute()
    return propagate.along(edges, values)


def _by_clenshaws_rule(
    linears: Sequence[nn.Linear], x: Tensor, laplacian: Propagation
) -> Tensor | None:
    out = last = linears[-1](x)
    before = None
    for order in range(len(linears) - 2, -1, -1):
        term = linears[order](x) if before is None else linears[order](x) - before
        before, out = out, laplacian.times(out, term, factor=2 if order > 0 else 1)
    return cast(out, last.dtype) if is_finite(out) else None  # Each row is read, by its own loop.


def cheb(
    layer: nn.ChebConv,
    x: Tensor,
    edge_index: Tensor,
    edge_weight: Tensor | None = None,
    batch: Tensor | None = None,
    lambda_max: Tensor | float | None = None,
) -> Tensor:
    laplacian = _scaled_laplacian(layer, x, edge_index, edge_weight, batch, lambda_max)
    linears = [*layer.lins]
    x = _entered(laplacian, x, *linears)
    narrows = _narrows_first(linears, x, laplacian)
    out = _by_clenshaws_rule(linears, x, laplacian) if narrows else None
    if out is None:
        out, before = linears[0](x), None
        for linear in linears[1:]:
            if before is None:
                following = laplacian.times(x)
                out = out + mapped(linear, following)
            else:
                following = laplacian.times(x, -before, factor=2)
                out = out + linear.forward(following)
            before, x = x, following
    return plus(out, layer.bias)
