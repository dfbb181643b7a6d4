"""Leading the stand-in's SparseTensor into the fused kernels, with one plan for its indices."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeGuard

import torch
from torch import Tensor
from torch_geometric import nn

from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph import plans
from edgewise.pyg.propagation import multiplies_alike

if TYPE_CHECKING:
    from edgewise.standins.sparse.tensor import SparseTensor

_REDUCTIONS = ("sum", "add", "mean", "min", "max")
_IGNORING_VALUES = (nn.SAGEConv, nn.GINConv)
_NORMALIZING = (nn.GCNConv, nn.GCN2Conv, nn.LGConv, nn.APPNP, nn.SGConv, nn.TAGConv)
# Others read a matrix's values as edge types, or take no matrix.
_TAKING_MATRICES = (
    *_IGNORING_VALUES,
    *(nn.GraphConv, nn.GatedGraphConv, nn.GATConv, nn.GATv2Conv, nn.TransformerConv),
    *_NORMALIZING,
)
# With any of these, PyG treats a matrix otherwise than its edges.
_OPTIONS_FOR_MATRICES = ("cached", "_cached_adj_t", "_cached_edge_index", "improved", "edge_dim")


def _is_ours(value: object) -> TypeGuard["SparseTensor"]:
    return hasattr(type(value), "_offsets") and type(value).__module__ == "torch_sparse.tensor"


def spmm(src: object, other: Tensor, reduce: str = "sum") -> Tensor | None:
    """In front of PyG's, which would hand most products to torch.sparse."""
    if not (_is_ours(src) and is_eager_cpu(other) and other.ndim >= 2):
        return None
    if other.ndim == 2 and src.nnz() == 0:  # PyG's result then gives `other` no gradient at all.
        return None
    return src.matmul(other, reduce) if reduce in _REDUCTIONS else None  # type: ignore[attr-defined]


def with_plain_edges(
    layer: nn.MessagePassing, kind: type, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> tuple[object, ...]:
    """The arguments of a layer, with planned edges in place of a matrix that says no more."""
    at = 2 if kind is nn.GCN2Conv else 1
    matrix = args[at] if len(args) > at else None
    if isinstance(matrix, Tensor) or not _is_ours(matrix):
        return args
    x, root = args[0] if isinstance(args[0], (tuple, list)) else (args[0], args[0])
    if not (isinstance(x, Tensor) and isinstance(root, Tensor) and min(x.ndim, root.ndim) >= 2):
        return args
    is_plain = (
        kind in _TAKING_MATRICES
        and (kind in _IGNORING_VALUES or not matrix.has_value())
        and all(option is None for option in (*args[at + 1 :], *kwargs.values()))
        and layer.flow == "source_to_target"
        and not any(getattr(layer, option, False) for option in _OPTIONS_FOR_MATRICES)
        and not (kind is nn.APPNP and layer.dropout > 0 and layer.training)
        and multiplies_alike(layer)
        # Weights on edges promote the features, and those in a matrix do not.
        and not (kind in _NORMALIZING and torch.is_autocast_enabled("cpu"))
        and matrix.sparse_sizes() == (root.shape[-2], x.shape[-2])
        and is_eager_cpu(matrix.storage.col())
        and matrix.nnz() > 0
    )
    if not is_plain:
        return args
    edges = plans.planned_rows(matrix.storage.rowptr(), matrix.storage.col(), x.shape[-2])
    return *args[:at], edges, *args[at + 1 :]
