"""A SparseTensor's products with dense and sparse matrices."""

from typing import TYPE_CHECKING, overload

import torch
from torch import Tensor

from edgewise.standins.sparse import products
from edgewise.standins.sparse.tensor import SparseTensor, from_csr

# Under TorchScript the type of `other` chooses among these, and fixes the type of the result.
if not TYPE_CHECKING:
    overload = torch.jit._overload


def _check_rows(src: SparseTensor, other: Tensor) -> None:
    if other.dim() >= 2 and other.size(-2) < src.sparse_size(1):
        raise ValueError(
            f"matmul: other has {other.size(-2)} rows, but {src.sparse_size(1)} are needed"
        )


def spmm(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    _check_rows(src, other)
    rowptr, col, value = src.csr()
    return products.spmm(rowptr, col, value, other, reduce)


def spmm_sum(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "sum")


def spmm_mean(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "mean")


def spmm_min(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    _check_rows(src, other)
    rowptr, col, value = src.csr()
    return products.spmm_min(rowptr, col, value, other)


def spmm_max(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    _check_rows(src, other)
    rowptr, col, value = src.csr()
    return products.spmm_max(rowptr, col, value, other)


def spspmm(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
    if reduce != "sum" and reduce != "add":
        raise NotImplementedError("matmul: a product of two sparse matrices can only sum")
    rowptr, col, value = src.csr()
    other_rowptr, other_col, other_value = other.csr()
    inner, width = src.sparse_size(1), other.sparse_size(1)
    rowptr, col, value = products.product(
        rowptr, col, value, inner, other_rowptr, other_col, other_value, width
    )
    return from_csr(rowptr, col, value, width)


def spspmm_sum(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    return spspmm(src, other, "sum")


@overload
def matmul(src: SparseTensor, other: Tensor, reduce: str) -> Tensor:
    pass


@overload
def matmul(src: SparseTensor, other: SparseTensor, reduce: str) -> SparseTensor:
    pass


def matmul(src, other, reduce="sum"):  # type: ignore[no-untyped-def]
    if isinstance(other, Tensor):
        return spmm(src, other, reduce)
    if isinstance(other, SparseTensor):
        return spspmm(src, other, reduce)
    raise ValueError("matmul: other must be a Tensor or a SparseTensor")
