"""torch_scatter's ways of grouping rows."""

from typing import Protocol

import torch
from torch import Tensor

from edgewise.dispatch import tuning
from edgewise.dispatch.checks import as_dim, as_index, check_values
from edgewise.ops.reduce.batched import BatchedSegments
from edgewise.ops.reduce.grouping import rows_by_index
from edgewise.ops.reduce.rows import along, with_size
from edgewise.ops.reduce.scatter import gather, scatter, segment


class Reducer(Protocol):
    def reduce(self, rows: Tensor, how: str) -> Tensor: ...

    def reduce_arg(self, rows: Tensor, how: str) -> tuple[Tensor, Tensor]: ...


def aligned(op: str, src: Tensor, index: Tensor, dim: int) -> tuple[Tensor, int]:
    """The index in a form that `scatter` takes, and the dimension counted from the front."""
    if not isinstance(src, Tensor) or src.ndim == 0:
        check_values(op, "src", src)
    dim = as_dim(op, dim, src.ndim)
    index = as_index(op, "index", index)
    if index.ndim == 1:
        return (index.expand(src.shape[dim]) if index.shape[0] == 1 else index), dim
    return index[(..., *[None] * (dim + 1 - index.ndim))], dim


class ByIndex:
    def __init__(
        self, op: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None
    ) -> None:
        self._index, self._dim = aligned(op, src, index, dim)
        self._size = size if out is None else out.size(self._dim)

    def reduce(self, rows: Tensor, how: str, correction: float = 1) -> Tensor:
        if rows.is_cuda and self._is_torch_as_fast(rows, how):
            return self._by_torch(rows, how)
        return scatter(rows, self._index, self._dim, self._size, how, correction=correction)

    def reduce_arg(self, rows: Tensor, how: str) -> tuple[Tensor, Tensor]:
        return scatter(rows, self._index, self._dim, self._size, how, return_arg=True)

    def _is_torch_as_fast(self, rows: Tensor, how: str) -> bool:
        """In half precision ours are the more exact, so they take any call."""
        index = self._index
        has_product = how == "mul" and not torch.are_deterministic_algorithms_enabled()
        is_exact = rows.is_floating_point() and rows.element_size() >= 4
        is_plain = is_exact and (how in ("sum", "mean") or has_product)
        if not (is_plain and index.shape == (rows.shape[self._dim],)):
            return False
        hook, sizes = tuning.hook_of_scatter(how, rows), (index.shape[0], self._size)
        return bool(tuning.objection_to_rows(hook, "reduce", rows, self._dim, *sizes))

    def _by_torch(self, rows: Tensor, how: str) -> Tensor:
        """In torch's own ops, as PyG would without the stand-in."""
        grouping = rows_by_index("scatter", rows, self._index, self._dim, self._size)
        index, dim, size = self._index.long(), self._dim, grouping.size
        shape, spread = with_size(rows, dim, size), along(index, dim, rows.ndim).expand_as(rows)
        if how == "mul":
            return rows.new_ones(shape).scatter_reduce_(dim, spread, rows, "prod")
        out = rows.new_zeros(shape).scatter_add_(dim, spread, rows)
        if how == "sum":
            return out
        counts = index.new_zeros(size).scatter_add_(0, index, torch.ones_like(index))
        return out / along(counts.clamp_(min=1), dim, rows.ndim)


def _checked_ptr(op: str, src: Tensor, ptr: Tensor) -> Tensor:
    check_values(op, "src", src)
    ptr = as_index(op, "indptr", ptr)
    if not 1 <= ptr.ndim <= src.ndim:
        raise ValueError(f"{op}: indptr has {ptr.ndim} dimensions, but src has {src.ndim}")
    return ptr if ptr.shape[-1] > 0 else ptr.new_zeros(*ptr.shape[:-1], 1)


class ByPtr:
    def __init__(self, op: str, src: Tensor, ptr: Tensor) -> None:
        self._ptr = _checked_ptr(op, src, ptr)
        dim = self._ptr.ndim - 1
        self._batches = (
            BatchedSegments(op, self._ptr, src.shape[:dim], src.shape[dim]) if dim else None
        )

    def reduce(self, rows: Tensor, how: str) -> Tensor:
        if self._batches is None:
            return segment(rows, self._ptr, how)
        return self._batches.reduce(rows, how)

    def reduce_arg(self, rows: Tensor, how: str) -> tuple[Tensor, Tensor]:
        if self._batches is None:
            return segment(rows, self._ptr, how, return_arg=True)
        return self._batches.reduce_arg(rows, how)


def spread_by_ptr(op: str, src: Tensor, ptr: Tensor, length: int | None) -> Tensor:
    ptr = _checked_ptr(op, src, ptr)
    dim = ptr.ndim - 1
    if dim == 0:
        return gather(src, ptr=ptr, dim_size=length)
    if length is None:
        length = int(ptr.max()) if ptr.numel() else 0
    return BatchedSegments(op, ptr, src.shape[:dim], length).spread(src)
