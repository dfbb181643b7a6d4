"""The operators under SparseTensor's products."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_reduce, check_device, check_values
from edgewise.dispatch.dtypes import cast, kernel_dtype
from edgewise.dispatch.modes import writable
from edgewise.ops.reduce.rounding import truncated_mean
from edgewise.ops.sparse import entries
from edgewise.ops.spmm.compressed import edges_into_rows
from edgewise.ops.spmm.functions import SPMM_REDUCTIONS
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.spmm.winners import SpmmArg
from edgewise.standins.gpu import products as forms
from edgewise.standins.gpu import structure
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.patterns import pattern_of
from edgewise.standins.registering import operator


@operator("edgewise::indices_product")
@with_gpu_form(structure.product)
def product(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    inner: int,
    other_rowptr: Tensor,
    other_col: Tensor,
    other_value: Tensor | None,
    width: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Beside a matrix with values, one without counts as ones."""
    if value is None and other_value is not None:
        value = other_value.new_ones(len(col))
    if other_value is None and value is not None:
        other_value = value.new_ones(len(other_col))
    a, b = (
        pattern_of("SparseTensor", rowptr, col, inner),
        pattern_of("SparseTensor", other_rowptr, other_col, width),
    )
    pattern, values = entries.multiply("matmul", a, value, b, other_value)
    return pattern.ptr, pattern.columns, values


def _operands(col: Tensor, value: Tensor | None, mat: Tensor) -> tuple[Tensor, Tensor | None]:
    check_values("matmul", "mat", mat)
    check_device("matmul", "mat", mat, "the matrix", col)
    if mat.ndim < 2 or (value is not None and value.shape != col.shape):
        raise ValueError("matmul: mat needs two dimensions or more, and each entry a single value")
    dtype = kernel_dtype(mat.dtype)
    rows = cast(mat if mat.ndim == 2 else mat.movedim(-2, 0), dtype)
    return rows, None if value is None else cast(value, dtype)


def _like(rows: Tensor, dtype: torch.dtype) -> Tensor:
    return cast(rows if rows.ndim == 2 else rows.movedim(0, -2).contiguous(), dtype)


@operator("edgewise::indices_spmm")
@with_gpu_form(forms.spmm, is_once_differentiable=True)
def spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str) -> Tensor:
    rows, weight = _operands(col, value, mat)
    how = as_reduce("matmul", reduce, SPMM_REDUCTIONS)
    edges = edges_into_rows(pattern_of("matmul", rowptr, col, rows.shape[0]))

    def reduced(rows: Tensor) -> Tensor:
        return Spmm(edges, rows, weight, how).run()

    is_rounded = how == "mean" and not rows.is_floating_point()
    out = truncated_mean(reduced, rows) if is_rounded else reduced(rows)
    return _like(out if how in ("sum", "mean") else writable(out), mat.dtype)


@operator("edgewise::indices_spmm_sum", "torch_sparse::spmm_sum")
def spmm_sum(
    row: Tensor | None,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    colptr: Tensor | None,
    csr2csc: Tensor | None,
    mat: Tensor,
) -> Tensor:
    return spmm(rowptr, col, value, mat, "sum")


@operator("edgewise::indices_spmm_mean", "torch_sparse::spmm_mean")
def spmm_mean(
    row: Tensor | None,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    rowcount: Tensor | None,
    colptr: Tensor | None,
    csr2csc: Tensor | None,
    mat: Tensor,
) -> Tensor:
    return spmm(rowptr, col, value, mat, "mean")


def _with_winners(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, how: str
) -> tuple[Tensor, Tensor]:
    rows, weight = _operands(col, value, mat)
    out, arg = SpmmArg(pattern_of("matmul", rowptr, col, rows.shape[0]), rows, weight, how).run()
    return _like(out, mat.dtype), _like(arg, torch.int64)


@operator("edgewise::indices_spmm_min", "torch_sparse::spmm_min")
def spmm_min(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor
) -> tuple[Tensor, Tensor]:
    return _with_winners(rowptr, col, value, mat, "min")


@operator("edgewise::indices_spmm_max", "torch_sparse::spmm_max")
def spmm_max(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor
) -> tuple[Tensor, Tensor]:
    return _with_winners(rowptr, col, value, mat, "max")
