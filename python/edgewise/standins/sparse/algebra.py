"""Sums, products and reductions of SparseTensors."""

from typing import TYPE_CHECKING, overload

import torch
from torch import Tensor

from edgewise.standins.reductions import scatter, segment_csr
from edgewise.standins.sparse import indices
from edgewise.standins.sparse.tensor import SparseTensor, from_csr

# Under TorchScript the type of `other` chooses among these, and fixes the type of the result.
if not TYPE_CHECKING:
    overload = torch.jit._overload


def _by_entry(src: SparseTensor, other: Tensor) -> Tensor:
    """A column or a row of the matrix's size, as a value for each entry."""
    if other.dim() >= 2 and other.size(0) == src.size(0) and other.size(1) == 1:
        return indices.rows_of(other.squeeze(1), src.storage.row())
    if other.dim() >= 2 and other.size(0) == 1 and other.size(1) == src.size(1):
        return indices.rows_of(other.squeeze(0), src.storage.col())
    raise ValueError(f"other must be [{src.size(0)}, 1, ...] or [1, {src.size(1)}, ...]")


def add_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return add_nnz_(src.set_value(_cloned(src), "coo"), other, layout)


def _cloned(src: SparseTensor) -> Tensor | None:
    value = src.storage.value()
    return None if value is None else value.clone()


def _in_order(src: SparseTensor, other: Tensor, layout: str | None) -> Tensor:
    is_by_column = (
        layout is not None and layout == "csc" and other.dim() > 0 and other.size(0) == src.nnz()
    )
    return other[src.storage.csc2csr()] if is_by_column else other


def add_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    value, other = src.storage.value(), _in_order(src, other, layout)
    return src.set_value_(other + 1 if value is None else value.add_(other.to(value.dtype)), "coo")


def mul_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    value, other = src.storage.value(), _in_order(src, other, layout)
    return src.set_value(other if value is None else value * other.to(value.dtype), "coo")


def mul_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    value, other = src.storage.value(), _in_order(src, other, layout)
    return src.set_value_(other if value is None else value.mul_(other.to(value.dtype)), "coo")


def add_(src: SparseTensor, other: Tensor) -> SparseTensor:
    return add_nnz_(src, _by_entry(src, other), "coo")


def mul_(src: SparseTensor, other: Tensor) -> SparseTensor:
    return mul_nnz_(src, _by_entry(src, other), "coo")


def _outer_sizes(src: SparseTensor, other: SparseTensor) -> tuple[int, int]:
    return max(src.size(0), other.size(0)), max(src.size(1), other.size(1))


def add(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """Adds a row or a column to the entries, or another matrix."""
    if isinstance(other, Tensor):
        return add_nnz(src, _by_entry(src, other), "coo")
    if not isinstance(other, SparseTensor):
        raise NotImplementedError("add: other must be a Tensor or a SparseTensor")
    row, col, value = src.coo()
    other_row, other_col, other_value = other.coo()
    both = None if value is None or other_value is None else torch.cat([value, other_value])
    height, width = _outer_sizes(src, other)
    merged = indices.merge(
        torch.cat([row, other_row]), torch.cat([col, other_col]), both, height, width, "sum"
    )
    return from_csr(merged[0], merged[1], merged[2], width)


def mul(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """Multiplies the entries by a row or a column, or by another matrix's."""
    if isinstance(other, Tensor):
        return mul_nnz(src, _by_entry(src, other), "coo")
    if not isinstance(other, SparseTensor):
        raise NotImplementedError("mul: other must be a Tensor or a SparseTensor")
    if not (src.is_coalesced() and other.is_coalesced() and src.has_value() and other.has_value()):
        raise ValueError("mul: both matrices must be coalesced, and have values")
    height, width = _outer_sizes(src, other)
    row, col = src.storage.row(), src.storage.col()
    own, theirs = indices.common_entries(
        src.storage.rowptr(), col, other.storage.rowptr(), other.storage.col(), height, width
    )
    value = src._values(None)[own] * other._values(None)[theirs]
    return SparseTensor(row[own], None, col[own], value, (height, width), True, True)


def _check_rows(src: SparseTensor, other: Tensor) -> None:
    if other.dim() >= 2 and other.size(-2) < src.sparse_size(1):
        raise ValueError(
            f"matmul: other has {other.size(-2)} rows, but {src.sparse_size(1)} are needed"
        )


def spmm(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    _check_rows(src, other)
    rowptr, col, value = src.csr()
    return indices.spmm(rowptr, col, value, other, reduce)


def spmm_sum(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "sum")


def spmm_mean(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "mean")


def spmm_min(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    _check_rows(src, other)
    rowptr, col, value = src.csr()
    return indices.spmm_min(rowptr, col, value, other)


def spmm_max(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    _check_rows(src, other)
    rowptr, col, value = src.csr()
    return indices.spmm_max(rowptr, col, value, other)


def spspmm(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
    if reduce != "sum" and reduce != "add":
        raise NotImplementedError("matmul: a product of two sparse matrices can only sum")
    a, b, width = src.csr(), other.csr(), other.sparse_size(1)
    rowptr, col, value = indices.product(
        a[0], a[1], a[2], src.sparse_size(1), b[0], b[1], b[2], width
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


def reduction(src: SparseTensor, dim: int | None = None, reduce: str = "sum") -> Tensor:
    """Reduces the entries, where those without a value count as ones."""
    if reduce not in ["sum", "add", "mean", "min", "max"]:
        raise ValueError(f"reduce is {reduce}, but it must be sum, mean, min or max")
    value = src._values(src.dtype())
    along = 0 if dim is None else dim + src.dim() if dim < 0 else dim
    if not src.has_value() and reduce in ["mean", "min", "max"] and 0 <= along < 2:
        # The real package gives 1 for a row without entries too.
        shape: list[int] = [] if dim is None else [src.sparse_size(1 - along)]
        return value.new_ones(shape)
    if dim is not None and along == 0:
        return scatter(value, src.storage.col(), 0, None, src.sparse_size(1), reduce)
    if along == 1:
        return segment_csr(value, src.storage.rowptr(), None, reduce)
    if along < 0 or along >= src.dim():
        raise IndexError(f"dim is out of range for {src.dim()} dimensions")
    dims = list(range(value.dim())) if dim is None else [along - 1]
    if reduce == "min" or reduce == "max":
        return value.amin(dims) if reduce == "min" else value.amax(dims)
    return value.mean(dims) if reduce == "mean" else value.sum(dims)
