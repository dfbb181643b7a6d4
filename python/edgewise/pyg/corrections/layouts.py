"""Products for which PyG makes one of torch's sparse tensors, on devices that have none.

It takes whatever is not on CUDA to be on the CPU.
"""

from collections.abc import Callable

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric import EdgeIndex, edge_index
from torch_geometric.utils import _spmm

from edgewise.pyg.corrections.placing import precede, precede_hook
from edgewise.standins.layouts import lacks_sparse_layouts

_REDUCTIONS = ("sum", "add", "mean", "min", "max")


def _matrix_times_dense(stock: object, src: object, other: Tensor, reduce: str = "sum") -> object:
    typing = torch_geometric.typing
    is_matrix = isinstance(src, typing.SparseTensor)
    if not (is_matrix and lacks_sparse_layouts(other) and reduce in _REDUCTIONS):
        return None
    return typing.torch_sparse.matmul(src, other, "sum" if reduce == "add" else reduce)


def _edges_times_dense(
    stock: object,
    input: EdgeIndex,
    other: Tensor,
    value: Tensor | None = None,
    reduce: str = "sum",
    transpose: bool = False,
) -> Tensor | None:
    if not (lacks_sparse_layouts(other) and reduce in (*_REDUCTIONS, "amin", "amax")):
        return None
    if not (input.is_sorted_by_col if transpose else input.is_sorted_by_row):
        return None  # PyG says what is wrong.
    return edge_index._scatter_spmm(input, other, value, reduce, transpose)


def _moved(edges: EdgeIndex, device: torch.device | str) -> EdgeIndex:
    """`EdgeIndex.to` crashes torch_xla."""
    known = {"sparse_size": edges.sparse_size(), "sort_order": edges.sort_order}
    return EdgeIndex(edges.as_tensor().to(device), is_undirected=edges.is_undirected, **known)


def _edges_times_edges(
    stock: Callable[..., tuple[EdgeIndex, Tensor]],
    input: EdgeIndex,
    other: Tensor,
    input_value: Tensor | None = None,
    other_value: Tensor | None = None,
    reduce: str = "sum",
    transpose: bool = False,
) -> tuple[EdgeIndex, Tensor] | None:
    if not (isinstance(other, EdgeIndex) and lacks_sparse_layouts(other)):
        return None
    weights = (None if x is None else x.cpu() for x in (input_value, other_value))
    edges, values = stock(_moved(input, "cpu"), _moved(other, "cpu"), *weights, reduce, transpose)
    return _moved(edges, other.device), values.to(other.device)


def correct() -> None:
    precede_hook(_spmm, "spmm", _matrix_times_dense)
    precede(edge_index, "_spmm", _edges_times_dense)
    precede(edge_index, "matmul", _edges_times_edges)
