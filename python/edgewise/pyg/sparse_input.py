"""Leading the stand-in's SparseTensor into the fused kernels, with one plan for its indices."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn

from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph import plans
from edgewise.pyg.propagation import multiplies_alike, pair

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


def _is_ours(value: Any) -> bool:
    return hasattr(type(value), "_offsets") and type(value).__module__ == "torch_sparse.tensor"


def spmm(src: Any, other: Any, reduce: Any = "sum") -> Any:
    """In front of PyG's, which would hand most products to torch.sparse."""
    if not (_is_ours(src) and is_eager_cpu(other) and other.ndim >= 2):
        return None
    if other.ndim == 2 and src.nnz() == 0:  # PyG's result then gives `other` no gradient at all.
        return None
    return src.matmul(other, reduce) if reduce in ("sum", "add", "mean", "min", "max") else None


def with_plain_edges(layer: Any, kind: type, args: Any, kwargs: Any) -> Any:
    """The arguments of a layer, with planned edges in place of a matrix that says no more."""
    at = 2 if kind is nn.GCN2Conv else 1
    if len(args) <= at or isinstance(args[at], Tensor) or not _is_ours(args[at]):
        return args
    matrix, (x, root) = args[at], pair(args[0])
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
        and all(isinstance(rows, Tensor) and rows.ndim >= 2 for rows in (x, root))
        and matrix.sparse_sizes() == (root.shape[-2], x.shape[-2])
        and is_eager_cpu(matrix.storage.col())
        and matrix.nnz() > 0
    )
    if not is_plain:
        return args
    edges = plans.planned_rows(matrix.storage.rowptr(), matrix.storage.col(), x.shape[-2])
    return *args[:at], edges, *args[at + 1 :]
