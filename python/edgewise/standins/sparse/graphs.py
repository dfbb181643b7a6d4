"""A SparseTensor as a graph: walks, samples, partitions and orders."""

import torch
from torch import Tensor

from edgewise.ops.sampling.columns import draw_columns
from edgewise.standins import traversal
from edgewise.standins.sparse import indices, sampling
from edgewise.standins.sparse.selection import permute
from edgewise.standins.sparse.tensor import SparseTensor, from_csr


def random_walk(src: SparseTensor, start: Tensor, walk_length: int) -> Tensor:
    return traversal.random_walk(src.storage.rowptr(), src.storage.col(), start, walk_length)


def sample(src: SparseTensor, num_neighbors: int, subset: Tensor | None = None) -> Tensor:
    """Columns of each row, drawn with replacement. An empty row gives its own number."""
    rowptr, col, _ = src.csr()
    rows = torch.arange(src.sparse_size(0), device=col.device) if subset is None else subset
    return draw_columns(rowptr, col, src.storage.rowcount(), rows, num_neighbors)


def sample_adj(
    src: SparseTensor, subset: Tensor, num_neighbors: int, replace: bool = False
) -> tuple[SparseTensor, Tensor]:
    rowptr, col, value = src.csr()
    rowptr, col, nodes, positions = sampling.sample_adj(rowptr, col, subset, num_neighbors, replace)
    return from_csr(rowptr, col, indices.values_at(value, positions), nodes.size(0)), nodes


def saint_subgraph(src: SparseTensor, node_idx: Tensor) -> tuple[SparseTensor, Tensor]:
    rowptr, col, value = src.csr()
    size = node_idx.size(0)
    rowptr, col, positions = indices.submatrix(rowptr, col, src.sparse_size(1), node_idx, node_idx)
    return from_csr(rowptr, col, indices.values_at(value, positions), size), positions


def weight2metis(weight: Tensor) -> Tensor | None:
    """Positive whole numbers in the same order, or None if the weights are all the same."""
    if weight.numel() == 0 or bool(weight.min() == weight.max()):
        return None
    weight = weight.detach().double()
    weight = weight - weight.min().clamp(max=0)
    return (weight / weight.max() * (1 << 16)).round().long().clamp(min=1)


def partition(
    src: SparseTensor,
    num_parts: int,
    recursive: bool = False,
    weighted: bool = False,
    node_weight: Tensor | None = None,
    balance_edge: bool = False,
) -> tuple[SparseTensor, Tensor, Tensor]:
    """Returns the matrix with its nodes sorted by part, the parts' ptr, and the nodes' order."""
    if balance_edge and node_weight is not None:
        raise ValueError("partition: give either balance_edge or node_weight")
    rowptr, col, value = src.csr()
    if balance_edge:
        node_weight = src.storage.rowcount()
    parts = traversal.metis(
        rowptr,
        col,
        num_parts,
        None if node_weight is None else weight2metis(node_weight.view(-1).to(col.device)),
        weight2metis(value.view(-1)) if weighted and value is not None else None,
        recursive,
    )
    order = indices.order_of(parts)
    return permute(src, order), indices.ind2ptr(parts[order], num_parts), order


def reverse_cuthill_mckee(
    src: SparseTensor, is_symmetric: bool | None = None
) -> tuple[SparseTensor, Tensor]:
    """Returns the symmetric matrix in an order of small bandwidth, and that order."""
    if not (src.is_symmetric() if is_symmetric is None else is_symmetric):
        src = src.to_symmetric("sum")
    order = indices.bandwidth_order(src.storage.row(), src.storage.col(), src.sparse_size(0))
    return permute(src, order), order
