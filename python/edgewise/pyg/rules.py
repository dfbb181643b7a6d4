"""Each layer's fused `forward`. A rule returns None, having run nothing, to leave a call to PyG."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GCNConv, GINConv, GraphConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from edgewise.ops.checks import cast
from edgewise.pyg.gcn import propagate_normalized
from edgewise.pyg.linear import neighbours_and_root
from edgewise.pyg.propagation import plan_propagation


def _pair(x: Any) -> Any:
    return x if isinstance(x, (tuple, list)) else (x, x)


def gcn(layer: Any, x: Any, edge_index: Any, edge_weight: Any = None) -> Tensor | None:
    cache = layer._cached_edge_index if layer.normalize and isinstance(edge_index, Tensor) else None
    if cache is not None:
        edge_index, edge_weight = cache
    propagate = plan_propagation(layer, x, x, edge_index, edge_weight)
    if propagate is None:
        return None
    if not layer.normalize or cache is not None:
        return propagate(layer.lin(x), edge_weight, bias=layer.bias)
    # PyG's versions disagree on what `improved` means without weights.
    if layer.cached or propagate.reduce != "sum" or (layer.improved and edge_weight is None):
        options = layer.improved, layer.add_self_loops, layer.flow, x.dtype
        normalized = gcn_norm(edge_index, edge_weight, x.shape[-2], *options)
        propagate = plan_propagation(layer, x, x, *normalized)
        if propagate is None:
            return None
        if layer.cached:
            layer._cached_edge_index = normalized
        return propagate(layer.lin(x), normalized[1], bias=layer.bias)
    sent = layer.lin(x)
    if edge_weight is None:
        # PyG's weights would have the dtype of x, and so undo autocast. The bias has its say too.
        dtype = torch.promote_types(sent.dtype, x.dtype)
        sent = cast(
            sent, dtype if layer.bias is None else torch.promote_types(dtype, layer.bias.dtype)
        )
    return propagate_normalized(layer, propagate, sent, edge_weight, layer.bias)


def sage(layer: Any, x: Any, edge_index: Any, size: Any = None) -> Tensor | None:
    x, root = _pair(x)
    propagate = plan_propagation(layer, x, root, edge_index, size=size)
    if propagate is None or (layer.project and layer.flow != "source_to_target"):
        return None
    if layer.project:
        x = layer.lin(x).relu()
    root_linear, root = (layer.lin_r, root) if layer.root_weight else (None, None)
    out = neighbours_and_root(propagate, layer.lin_l, x, None, root_linear, root)
    return functional.normalize(out, p=2.0, dim=-1) if layer.normalize else out


def gin(layer: Any, x: Any, edge_index: Any, size: Any = None) -> Tensor | None:
    x, root = _pair(x)
    propagate = plan_propagation(layer, x, root, edge_index, size=size)
    if propagate is None or (root is not None and root.shape[-1] != x.shape[-1]):
        return None
    return layer.nn(propagate(x, addend=None if root is None else (1 + layer.eps) * root))


def graph_conv(
    layer: Any, x: Any, edge_index: Any, edge_weight: Any = None, size: Any = None
) -> Tensor | None:
    x, root = _pair(x)
    propagate = plan_propagation(layer, x, root, edge_index, edge_weight, size)
    if propagate is None:
        return None
    return neighbours_and_root(propagate, layer.lin_rel, x, edge_weight, layer.lin_root, root)


RULES: dict[type, Callable[..., Tensor | None]] = {
    GCNConv: gcn,
    SAGEConv: sage,
    GINConv: gin,
    GraphConv: graph_conv,
}
