"""On CUDA, a rule takes a call only where it is known to pay."""

import torch
from torch import Tensor
from torch_geometric import nn

from edgewise.dispatch import tuning
from edgewise.dispatch.modes import learns
from edgewise.pyg.refusal import Unfused
from edgewise.pyg.sublayers import reduction_of

_ATTENDING = (nn.GATConv, nn.GATv2Conv, nn.TransformerConv)
_NORMALIZING = (nn.APPNP, nn.GCN2Conv, nn.GCNConv, nn.LGConv, nn.SGConv, nn.TAGConv)


def _leaves_normalization_to_pyg(layer: nn.MessagePassing, weight: Tensor | None) -> bool:
    return (
        not getattr(layer, "normalize", True)
        or learns(weight)
        or reduction_of(layer.aggr_module) != "sum"
        or (isinstance(layer, nn.APPNP) and layer.training and layer.dropout > 0)
    )


def _name_in_table(kind: type) -> str:
    for base in kind.__mro__:
        if base.__name__ in tuning.hooks and getattr(nn, base.__name__, None) is base:
            return base.__name__
    return ""


def _hook_of(layer: nn.MessagePassing, weight: Tensor | None) -> str:
    if isinstance(layer, _NORMALIZING):
        if getattr(layer, "_cached_edge_index", None) is not None:
            return "cached"
        if _leaves_normalization_to_pyg(layer, weight):
            return "GraphConv"  # They then have as little to gain.
        if getattr(layer, "cached", False):
            return "cached"
        if weight is not None or not getattr(layer, "add_self_loops", True):
            return "LGConv"  # Most is saved on unweighted edges that get loops.
    return _name_in_table(type(layer))


def _saves_nothing(layer: nn.MessagePassing, x: Tensor, weight: Tensor | None) -> bool:
    """The kernels take edges' data in float32, and GINE's always give the nodes' gradient."""
    is_gine = isinstance(layer, nn.GINEConv)
    has_features = is_gine or getattr(layer, "lin_edge", None) is not None
    has_weights = weight is not None or getattr(layer, "cached", False)
    return (
        x.ndim != 2  # A batch of features is transposed for the kernels, and back.
        or (isinstance(layer, nn.APPNP) and layer.K == 0)
        or (has_features and tuning.share_of_bytes(x) < 1)
        or (has_weights and x.element_size() < 4)
        or (is_gine and torch.is_grad_enabled() and not x.requires_grad)
    )


def check_layer(
    layer: nn.MessagePassing,
    x: Tensor,
    weight: Tensor | None,
    edges: int,
    nodes: int,
    is_matrix: bool = False,
) -> None:
    """For features on CUDA. With a SparseTensor, PyG's own code would come to the kernels too."""
    op, width = "spmm", x.shape[-1]
    if isinstance(layer, _ATTENDING):
        op, width = "attention", layer.heads * layer.out_channels
    elif isinstance(layer, nn.GCNConv):
        width = layer.out_channels
    elif isinstance(layer, nn.GINEConv):
        op = "rectified_sum"
    hook = "" if _saves_nothing(layer, x, weight) else _hook_of(layer, weight)
    if objection := tuning.objection(hook, op, x, tuning.Size(edges, nodes, width), is_matrix):
        raise Unfused(objection)


def check_rows(hook: str, op: str, src: Tensor, dim: int, rows: int, groups: int | None) -> None:
    if src.is_cuda and (objection := tuning.objection_to_rows(hook, op, src, dim, rows, groups)):
        raise Unfused(objection)
