"""Sums and products of a SparseTensor's entries."""

import torch
from torch import Tensor

from edgewise.standins.sparse import indices
from edgewise.standins.sparse.tensor import SparseTensor, from_csr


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
    rowptr, columns, sums = indices.merge(
        torch.cat([row, other_row]), torch.cat([col, other_col]), both, height, width, "sum"
    )
    return from_csr(rowptr, columns, sums, width)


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
