"""On CUDA, a rule takes a call only where it is known to pay."""

from torch import Tensor
from torch_geometric import nn

from edgewise.dispatch import tuning
from edgewise.pyg.refusal import Unfused

_ATTENDING = (nn.GATConv, nn.GATv2Conv, nn.TransformerConv)
_MAY_NORMALIZE = (nn.APPNP, nn.GCN2Conv, nn.GCNConv, nn.LGConv, nn.TAGConv)


def _hook_of(layer: nn.MessagePassing) -> str:
    if isinstance(layer, _MAY_NORMALIZE) and not layer.normalize:
        return "GraphConv"  # With no normalisation to save, they have as little to gain.
    stock = (kind for kind in type(layer).__mro__ if kind.__module__.startswith("torch_geometric."))
    return next((kind.__name__ for kind in stock if kind.__name__ in tuning.hooks), "")


def check_layer(layer: nn.MessagePassing, x: Tensor, edges: int, nodes: int) -> None:
    """For features on CUDA."""
    op, width = "spmm", x.numel() // max(x.shape[-2], 1)
    if isinstance(layer, _ATTENDING):
        op, width = "attention", layer.heads * layer.out_channels
    elif isinstance(layer, nn.GCNConv):
        width = x.shape[:-2].numel() * layer.out_channels
    elif isinstance(layer, nn.GINEConv):
        op = "rectified_sum"
    if objection := tuning.objection(_hook_of(layer), op, x, edges, nodes, width):
        raise Unfused(objection)


def check_rows(hook: str, op: str, src: Tensor, dim: int, rows: int, groups: int | None) -> None:
    """For a function that groups or gathers so many rows, each like those of `src` along `dim`."""
    if not src.is_cuda:
        return
    is_leading = dim in (0, -src.ndim)  # Any other is transposed for the kernels, and back.
    width = src.shape[1:].numel()
    if objection := tuning.objection(hook if is_leading else "", op, src, rows, groups or 0, width):
        raise Unfused(objection)
