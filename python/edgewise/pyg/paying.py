"""On CUDA, a rule takes a call only where it is known to pay."""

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


def check_layer(
    layer: nn.MessagePassing, x: Tensor, weight: Tensor | None, edges: int, nodes: int
) -> None:
    """For features on CUDA."""
    op, width = "spmm", x.shape[-1]
    if isinstance(layer, _ATTENDING):
        op, width = "attention", layer.heads * layer.out_channels
    elif isinstance(layer, nn.GCNConv):
        width = layer.out_channels
    elif isinstance(layer, nn.GINEConv):
        op = "rectified_sum"
    # A batch of features is transposed for the kernels, and back.
    hook = _hook_of(layer, weight) if x.ndim == 2 else ""
    if objection := tuning.objection(hook, op, x, edges, nodes, width):
        raise Unfused(objection)


def check_rows(hook: str, op: str, src: Tensor, dim: int, rows: int, groups: int | None) -> None:
    """For a function that groups or gathers so many rows, each like those of `src` along `dim`."""
    if not src.is_cuda:
        return
    is_leading = dim in (0, -src.ndim)  # Any other is transposed for the kernels, and back.
    width = src.shape[1:].numel()
    if objection := tuning.objection(hook if is_leading else "", op, src, rows, groups or 0, width):
        raise Unfused(objection)
