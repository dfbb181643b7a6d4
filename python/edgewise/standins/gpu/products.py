"""Forms of sums and products. The real kernels have first derivatives only."""

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import autocast_dtype, cast, full_precision
from edgewise.dispatch.modes import learns
from edgewise.standins.gpu.accepting import (
    MOST_ELEMENTS,
    are_floats,
    are_indices,
    ascends,
    asserted_below,
    asserted_ptr,
    hold,
    is_count,
    spans,
    wide,
)
from edgewise.standins.gpu.borrowing import borrowed
from edgewise.standins.gpu.structure import ptr_of, rows_of

Device = torch.device

_LINEAR = ("sum", "add", "mean")
_WARP = 32


def _fits_threads(rows: int, like: Tensor) -> bool:
    """The kernels start a warp, or a thread for each column, for each row."""
    return 0 < rows * max(like[0].numel(), _WARP) < MOST_ELEMENTS


def _finished(sums: Tensor, ptr: Tensor, reduce: str, dtype: torch.dtype) -> Tensor:
    if reduce == "mean":
        sums = sums / ptr.diff().clamp_(min=1).view(-1, *[1] * (sums.ndim - 1))
    return cast(sums, dtype)


def segment_csr(
    device: Device, src: Tensor, ptr: Tensor, out: Tensor | None, reduce: str
) -> Tensor | None:
    if out is not None or reduce not in _LINEAR:
        return None
    if not (are_floats(device, src) and are_indices(device, ptr) and len(ptr) > 1):
        return None
    kernel = borrowed("segment_csr", device, "reduce")
    if kernel is None or not _fits_threads(len(ptr) + 1, src):
        return None
    ptr = asserted_ptr(ptr, len(src))
    # Two more ranges take in the rows at either end, whose gradient would be left unwritten.
    whole = torch.cat([ptr.new_zeros(1), ptr, ptr.new_full((1,), len(src))])
    return _finished(kernel(full_precision(src), whole)[1:-1], ptr, reduce, src.dtype)


def segment_coo(
    device: Device, src: Tensor, index: Tensor, out: Tensor | None, size: int | None, reduce: str
) -> Tensor | None:
    if out is not None or reduce not in _LINEAR or not (size is None or is_count(size)):
        return None
    if not (are_floats(device, src) and are_indices(device, index) and len(index) == len(src)):
        return None
    if borrowed("segment_csr", device, "reduce") is None:
        return None
    is_sorted, first, last = torch.stack([ascends(index), index[0], index[-1]]).tolist()
    size = last + 1 if size is None else size
    if not (is_sorted and 0 <= first <= last < size < MOST_ELEMENTS):
        return None
    return segment_csr(device, src, ptr_of(index, size), None, reduce)


def gather_csr(device: Device, src: Tensor, ptr: Tensor, out: Tensor | None) -> Tensor | None:
    if out is not None or not (are_floats(device, src) and are_indices(device, ptr)):
        return None
    kernel = borrowed("gather_csr", device, "gather")
    if kernel is None or len(ptr) != len(src) + 1 or not _fits_threads(len(src), src):
        return None
    is_whole, count = torch.stack([ascends(ptr) & (ptr[0] == 0), ptr[-1]]).tolist()
    if not (is_whole and _fits_threads(count, src)):
        return None
    return cast(kernel(full_precision(src), wide(ptr)), src.dtype)


def spmm(
    device: Device, rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> Tensor | None:
    if not (reduce in _LINEAR and are_indices(device, rowptr, col) and are_floats(device, mat)):
        return None
    if value is not None and not (are_floats(device, value) and value.shape == col.shape):
        return None
    kernel = borrowed("spmm", device, "spmm")
    threads = len(rowptr) - 1, len(mat)
    if kernel is None or mat.ndim != 2 or not all(_fits_threads(n, mat) for n in threads):
        return None
    if learns(value) and len(col) * _WARP >= MOST_ELEMENTS:
        return None
    rowptr, col = asserted_ptr(rowptr, len(col)), asserted_below(col, len(mat))
    rows = full_precision(mat)
    if value is not None:
        value = cast(cast(value, mat.dtype), rows.dtype).contiguous()
    row = colptr = order = None
    # The real one asks for these even where no gradient is being recorded.
    if rows.requires_grad or (value is not None and value.requires_grad):
        if not torch.is_grad_enabled():
            rows, value = rows.detach(), None if value is None else value.detach()
        else:
            row = asserted_below(rows_of(rowptr, len(col)), len(rowptr) - 1)
    if learns(rows):
        columns, order = col.sort(stable=True)
        colptr = ptr_of(columns, len(mat))
    sums = kernel(row, rowptr, col, value, colptr, order, rows)
    return _finished(sums, rowptr, reduce, mat.dtype)


def segment_matmul(
    device: Device, x: Tensor, ptr: Tensor, weights: Tensor, bias: Tensor | None
) -> Tensor | None:
    if not (
        bias is None
        and are_floats(device, x, weights)
        and (are_indices(device, ptr) or are_indices(torch.device("cpu"), ptr))
        and x.dtype == weights.dtype == autocast_dtype(x.dtype, x) == torch.float32
        and (x.ndim, weights.ndim) == (2, 3)
        and weights.shape[:2] == (len(ptr) - 1, x.shape[1])
    ):
        return None
    kernel = borrowed("segment_matmul", device, "segment_matmul")
    if kernel is None:
        return None
    ptr = wide(ptr.cpu())  # The kernel reads it there, at each call.
    return kernel(x, ptr, weights) if spans(ptr, len(x)) else None


def spline_basis(
    device: Device, pseudo: Tensor, sizes: Tensor, is_open: Tensor, degree: int
) -> tuple[Tensor, Tensor] | None:
    if not (
        are_floats(device, pseudo)
        and are_indices(device, sizes)
        and isinstance(is_open, Tensor)
        and is_open.device == device
        and sizes.shape == is_open.shape == pseudo.shape[1:]
        and type(degree) is int
        and degree in (1, 2, 3)
        and len(pseudo) * (degree + 1) ** len(sizes) < MOST_ELEMENTS
    ):
        return None
    kernel = borrowed("spline_basis", device, "spline_basis")
    # Below 0 the real control points do not wrap around.
    if kernel is None or not hold(((pseudo >= 0) & (pseudo <= 1)).all(), (sizes > degree).all()):
        return None
    grid = wide(sizes), is_open.bool().to(torch.uint8).contiguous()
    basis, index = kernel(full_precision(pseudo).contiguous(), *grid, degree)
    return cast(basis, pseudo.dtype), index


def spline_weighting(
    device: Device, x: Tensor, weight: Tensor, basis: Tensor, index: Tensor
) -> Tensor | None:
    if not (
        are_floats(device, x, weight, basis)
        and are_indices(device, index, ndim=2)
        and x.dtype == weight.dtype == basis.dtype
        and (x.ndim, weight.ndim) == (2, 3)
        and basis.shape == index.shape
        and x.shape == (len(index), weight.shape[1])
        and len(x) * weight.shape[2] < MOST_ELEMENTS
        and not torch.are_deterministic_algorithms_enabled()  # Its gradients use atomics.
    ):
        return None
    kernel = borrowed("spline_weighting", device, "spline_weighting")
    if kernel is None:
        return None
    floats = (full_precision(each).contiguous() for each in (x, weight, basis))
    return cast(kernel(*floats, asserted_below(index, len(weight))), x.dtype)
