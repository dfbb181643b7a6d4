"""EdgeIndex.matmul, whose branch for torch_sparse has other dtypes, dimensions and tie-breaking."""

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, edge_index

from edgewise.pyg.corrections.placing import precede
from edgewise.standins.sparse import products


def _product(
    stock: object,
    input: EdgeIndex,
    other: Tensor,
    value: Tensor | None = None,
    reduce: str = "sum",
    transpose: bool = False,
) -> Tensor:
    if value is not None:
        other = other.to(torch.promote_types(other.dtype, value.dtype))
        value = value.reshape(-1).expand(input.shape[1])
    # PyG's own code finds the nodes in the first dimension, and torch_sparse in the last but one.
    sources = input.get_sparse_size(0 if transpose else 1)
    nodes_lead = other.ndim != 2 and value is None and (other.ndim == 1 or len(other) == sources)
    if nodes_lead or (other.ndim == 2 and not other.is_floating_point()):
        out: Tensor = edge_index._scatter_spmm(input, other, value, reduce, transpose)
        return out
    (ptr, columns), _ = input.get_csc() if transpose else input.get_csr()
    return products.spmm(ptr, columns, value, other, reduce)


def correct() -> None:
    precede(edge_index, "_torch_sparse_spmm", _product)
