"""Layers that aggregate their neighbours as they are."""

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric import nn

from edgewise.dispatch.dtypes import accumulator_dtype, cast
from edgewise.dispatch.modes import has_plain_memory, is_eager_cpu, learns
from edgewise.fusion.deferred.layers import aggregate
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.spmm.rectified import RectifiedSum
from edgewise.pyg import deferring
from edgewise.pyg.linear import edge_operands, neighbours_and_root
from edgewise.pyg.planning import Features, NodeCounts, as_edge_features, pair, plan_propagation
from edgewise.pyg.propagation import Propagation, plus
from edgewise.pyg.refusal import require
from edgewise.pyg.sublayers import is_plain, mapped


def _defers_maps(
    propagate: Propagation, x: Tensor, root: Tensor | None, *maps: nn.Linear | None
) -> bool:
    given = [linear for linear in maps if linear is not None]
    outputs = getattr(given[0], "out_channels", 0)
    return propagate.defers(x, root, outputs, len(given)) and all(map(is_plain, given))


def _mapped_with_root(
    propagate: Propagation,
    linear: nn.Linear,
    x: Tensor,
    root_linear: nn.Linear | None,
    root: Tensor | None,
) -> Tensor:
    if not _defers_maps(propagate, x, root, linear, root_linear):
        return neighbours_and_root(propagate, linear, x, root_linear, root)
    x, root = deferring.entered(propagate.layer, x, root)
    out = linear(propagate.reduced(x))
    return out if root is None or root_linear is None else out + root_linear(root)


def sage(layer: nn.SAGEConv, x: Features, edge_index: Tensor, size: NodeCounts = None) -> Tensor:
    sent, root = pair(x)
    propagate = plan_propagation(layer, sent, root, edge_index, size=size, allows_several=True)
    if layer.project and hasattr(layer, "lin"):
        require(layer.flow == "source_to_target", "it projects, and flows back")
        sent = mapped(layer.lin, sent).relu()
    root_linear, root = (layer.lin_r, root) if layer.root_weight else (None, None)
    out = _mapped_with_root(propagate, layer.lin_l, sent, root_linear, root)
    return functional.normalize(out, p=2.0, dim=-1) if layer.normalize else out


def graph_conv(
    layer: nn.GraphConv,
    x: Features,
    edge_index: Tensor,
    edge_weight: Tensor | None = None,
    size: NodeCounts = None,
) -> Tensor:
    x, root = pair(x)
    propagate = plan_propagation(layer, x, root, edge_index, edge_weight, size, allows_several=True)
    return _mapped_with_root(propagate, layer.lin_rel, x, layer.lin_root, root)


def _own_scales(layer: nn.GINConv, x: Tensor, propagate: Propagation) -> Tensor | None:
    """1 + eps for each node, if the kernel can add a node's own row, which saves three passes."""
    eps = layer.eps
    is_constant = (
        is_eager_cpu(x)
        and type(eps) is Tensor
        and has_plain_memory(eps)
        and eps.shape == (1,)
        and not eps.requires_grad
    )
    if not (is_constant and eps.dtype == x.dtype == accumulator_dtype(x.dtype)):
        return None
    if not (type(propagate) is Propagation and propagate.is_linear and x.ndim == 2):
        return None
    return x.new_full(x.shape[:1], 1 + eps.item())


def _own_rows(layer: nn.GINConv | nn.GINEConv, root: Tensor | None) -> Tensor | None:
    eps = layer.eps
    if root is None or (
        type(eps) is Tensor
        and eps.dtype == root.dtype
        and eps.shape == (1,)
        and not eps.requires_grad
        and eps.item() == 0
    ):
        return root
    return (1 + eps) * root


def gin(layer: nn.GINConv, x: Features, edge_index: Tensor, size: NodeCounts = None) -> Tensor:
    x, root = pair(x)
    propagate = plan_propagation(layer, x, root, edge_index, size=size, allows_several=True)
    if propagate.defers(x, root, x.shape[-1], 2):
        x, root = deferring.entered(layer, x, root)
        return layer.nn(propagate.reduced(x, _own_rows(layer, root)))
    if root is x and (own := _own_scales(layer, x, propagate)) is not None:
        return layer.nn(Spmm(propagate.edges, x, None, propagate.reduce, None, None, own).run())
    return layer.nn(propagate.reduced(x, None if root is None else (1 + layer.eps) * root))


def _spread(matrix: Tensor, rows: int, columns: int) -> Tensor:
    return matrix if matrix.shape == (rows, columns) else matrix.expand(rows, columns)


def gine(
    layer: nn.GINEConv,
    x: Features,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    size: NodeCounts = None,
) -> Tensor:
    x, root = pair(x)
    propagate = plan_propagation(layer, x, root, edge_index, size=size)
    require(propagate.reduce == "sum" and x.ndim == 2, "it is not a sum over one graph")
    edge_attr = propagate.features if edge_attr is None else edge_attr
    edge_attr = as_edge_features(edge_attr, propagate.edges)
    require(x.shape[1] > 0, "it has no features")
    projection = bias = None
    if layer.lin is None:
        require(edge_attr.shape[1] == x.shape[1], "its edge and node features differ in width")
        edge_attr = edge_attr.clone() if learns(x, edge_attr) else edge_attr  # The kernel keeps it.
    else:
        edge_attr, projection, bias = edge_operands(layer.lin, edge_attr, takes_bias=True)
    width = edge_attr.shape[-1] if projection is None else projection.shape[1]
    is_alike = width == x.shape[1] and edge_attr.dtype == x.dtype
    if is_alike and propagate.defers(x, root, width, 2) and is_eager_cpu(edge_attr):
        x, root = deferring.entered(layer, x, root)
        sums = aggregate(plus(x, bias), propagate.adjacency(), edge_attr.clone(), projection)
        return layer.nn(plus(sums, _own_rows(layer, root)))
    width = width if x.shape[1] == 1 else x.shape[1]  # Either may be broadcast.
    dtype = torch.promote_types(x.dtype, edge_attr.dtype)
    exact = accumulator_dtype(dtype)
    if projection is None:
        edge_attr = _spread(edge_attr, propagate.edges.num_edges, width)
    else:
        projection = _spread(cast(projection, exact), projection.shape[0], width)
    sent = cast(x, exact) if bias is None else cast(x, exact) + cast(bias, exact)
    sent = propagate.to_keep(sent) if learns(sent, edge_attr, projection) else sent
    operands = _spread(sent, x.shape[0], width), cast(edge_attr, exact), projection
    out = cast(RectifiedSum(propagate.plan_for_kernels(sent), *operands).run(), dtype)
    if root is None:
        return layer.nn(out)
    if isinstance(layer.eps, Tensor):
        return layer.nn(torch.addcmul(out, 1 + layer.eps, root))
    return layer.nn(out + (1 + layer.eps) * root)
