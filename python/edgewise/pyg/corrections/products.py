"""EdgeIndex.matmul, whose branch for torch_sparse has other dtypes, dimensions and tie-breaking."""

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, edge_index

from edgewise.dispatch.dtypes import autocast_dtype
from edgewise.dispatch.modes import is_transformed
from edgewise.pyg.corrections.placing import precede
from edgewise.standins.sparse import products


def _is_for_cusparse(other: Tensor, value: Tensor | None, reduce: str, sources: int) -> bool:
    """PyG gives these to torch's sparse product, unless it finds torch_sparse.

    That needs one dtype, in the backward pass too, and PyG makes its ones in the default dtype.
    """
    return (
        other.is_cuda
        and other.ndim == 2
        and len(other) == sources
        and other.dtype in (torch.float32, torch.float64)
        and other.dtype == autocast_dtype(other.dtype, other)
        and other.dtype == (torch.get_default_dtype() if value is None else value.dtype)
        and reduce in ("sum", "add", "mean")
        and (value is None or (value.ndim == 1 and not value.requires_grad))
        and not is_transformed()
    )


def _by_cusparse(
    input: EdgeIndex, other: Tensor, value: Tensor | None, reduce: str, transpose: bool
) -> Tensor:
    out: Tensor = edge_index._TorchSPMM.apply(input, other, value, "sum", transpose)
    return out / input.get_indptr().diff().clamp_(min=1).unsqueeze(1) if reduce == "mean" else out


def _product(
    stock: object,
    input: EdgeIndex,
    other: Tensor,
    value: Tensor | None = None,
    reduce: str = "sum",
    transpose: bool = False,
) -> Tensor:
    sources = input.get_sparse_size(0 if transpose else 1)
    if _is_for_cusparse(other, value, reduce, sources):
        return _by_cusparse(input, other, value, reduce, transpose)
    if value is not None:
        other = other.to(torch.promote_types(other.dtype, value.dtype))
        value = value.reshape(-1).expand(input.shape[1])
    # PyG's own code finds the nodes in the first dimension, and torch_sparse in the last but one.
    nodes_lead = other.ndim != 2 and value is None and (other.ndim == 1 or len(other) == sources)
    if nodes_lead or (other.ndim == 2 and not other.is_floating_point()):
        out: Tensor = edge_index._scatter_spmm(input, other, value, reduce, transpose)
        return out
    (ptr, columns), _ = input.get_csc() if transpose else input.get_csr()
    return products.spmm(ptr, columns, value, other, reduce)


def correct() -> None:
    precede(edge_index, "_torch_sparse_spmm", _product)
