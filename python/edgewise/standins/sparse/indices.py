"""The operators under SparseTensor. Within a row, columns may repeat or be unsorted."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import (
    as_index,
    as_reduce,
    as_size,
    check_bounds,
    check_device,
    check_values,
    readable_range,
)
from edgewise.dispatch.dtypes import VALUE_DTYPES, cast, full_precision, kernel_dtype
from edgewise.dispatch.modes import is_eager_cpu, writable
from edgewise.dispatch.runtime import new_output
from edgewise.graph import plans
from edgewise.graph.edges import Edges
from edgewise.ops.ordering import functions as ordering
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Reduce
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS, gather
from edgewise.ops.sorting.functions import index_sort
from edgewise.ops.sparse import entries
from edgewise.ops.sparse.combining import Intersect
from edgewise.ops.sparse.compressing import Compress, Expand, IsSorted, Transpose, sorted_pattern
from edgewise.ops.sparse.selecting import SelectEntries, Submatrix
from edgewise.ops.spmm.functions import SPMM_REDUCTIONS
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.spmm.winners import SpmmArg
from edgewise.standins.grouped import truncated_mean
from edgewise.standins.publishing import operator
from edgewise.standins.traversal import pattern_of

_OP = "SparseTensor"
# Past this, a size far beyond the number of entries is not sorted by counting.
_MOST_SORTED = 1 << 16
# Below this, the cost of a call decides, and torch's own is less.
_GATHERED_FROM = 1 << 15


@operator("torch_sparse::ind2ptr")
def ind2ptr(ind: Tensor, size: int) -> Tensor:
    return Compress("ind2ptr", as_index("ind2ptr", "ind", ind, 1), size).run()


@operator("torch_sparse::ptr2ind")
def ptr2ind(ptr: Tensor, count: int) -> Tensor:
    rows = new_output("ptr2ind", ptr, [as_size("ptr2ind", "count", count)])
    if is_eager_cpu(ptr) and ptr.dtype == torch.int64 and ptr.ndim == 1:
        _native.expand_into(ptr, rows)
        return rows
    return Expand("ptr2ind", pattern_of("ptr2ind", ptr, rows, 0)).run()


@operator()
def extent(name: str, index: Tensor, size: int | None, is_trusted: bool) -> int:
    """Checks an index against its size, or finds that."""
    as_index(_OP, name, index, 1)
    if size is not None and is_trusted:
        return size
    least, greatest = (
        _native.index_range(index) if is_eager_cpu(index) else readable_range(index)
    ) or (0, -1)
    size = greatest + 1 if size is None else size
    if least < 0 or greatest >= size:
        check_bounds(_OP, name, index, size)
    return size


@operator()
def count(index: Tensor, size: int) -> Tensor:
    return Reduce(torch.ones_like(index), Groups(index), size).run()


@operator()
def rows_of(values: Tensor, positions: Tensor) -> Tensor:
    if len(positions) < _GATHERED_FROM or values.dtype not in VALUE_DTYPES:
        return values.index_select(0, positions)
    return gather(values, positions)


def values_at(values: Tensor | None, positions: Tensor) -> Tensor | None:
    return None if values is None else rows_of(values, positions)


@operator()
def is_ordered(rowptr: Tensor, col: Tensor, width: int, strictly: bool) -> bool:
    return bool(IsSorted(_OP, pattern_of(_OP, rowptr, col, width), strictly).run())


@operator()
def sort(
    row: Tensor, col: Tensor, value: Tensor | None, height: int, width: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns the rows, columns and values, which are the caller's own if they were in order."""
    has_rows = (
        is_eager_cpu(row) and height <= _MOST_SORTED + 8 * len(row) and _native.is_ascending(row)
    )
    if has_rows and is_ordered(ind2ptr(row, height), col, width, False):
        return row, col, value
    if max(height, width) > _MOST_SORTED + 8 * len(row):
        order = index_sort(col)[1]
        row, by_row = index_sort(row[order])
        return row, col[order[by_row]], values_at(value, order[by_row])
    pattern, order = sorted_pattern(_OP, row, col, height, width)
    return Expand(_OP, pattern).run(), pattern.columns.long(), values_at(value, order)


@operator()
def merge(
    row: Tensor, col: Tensor, value: Tensor | None, height: int, width: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns a rowptr, and the columns and values of the distinct entries."""
    how = as_reduce("coalesce", reduce, BASIC_REDUCTIONS)
    pattern, value = entries.merge_entries("coalesce", row, col, (height, width), value, how)
    return pattern.ptr, pattern.columns.long(), value


@operator()
def symmetric(
    row: Tensor, col: Tensor, value: Tensor | None, size: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Like `merge`, with the entries of the transpose too."""
    how = as_reduce("coalesce", reduce, BASIC_REDUCTIONS)
    pattern, value = entries.symmetric_matrix("coalesce", row, col, size, value, how)
    return pattern.ptr, pattern.columns.long(), value


@operator()
def added_up(value: Tensor, positions: Tensor, size: int) -> Tensor:
    """`size` rows, each the sum of the values at that position."""
    wide = full_precision(value) if value.is_floating_point() else value
    return cast(wide.new_zeros(size, *wide.shape[1:]).index_add_(0, positions, wide), value.dtype)


@operator()
def transposed(rowptr: Tensor, col: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The colptr, and each entry's row and old position."""
    return Transpose(_OP, pattern_of(_OP, rowptr, col, width)).run()


@operator()
def submatrix(
    rowptr: Tensor, col: Tensor, width: int, rows: Tensor | None, columns: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """As when indexing a tensor, a negative index counts from the end."""
    pattern = pattern_of(_OP, rowptr, col, width)
    chosen = _from_front(rows, pattern.height, col.device), _from_front(columns, width, col.device)
    return Submatrix("index_select", pattern, *chosen, sorts=True).run()


def _from_front(index: Tensor | None, size: int, device: torch.device) -> Tensor | None:
    if index is None:
        return None
    index = as_index("index_select", "idx", index, 1)
    return torch.where(index < 0, index + size, index).to(device)


@operator()
def masked(rowptr: Tensor, col: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return SelectEntries("masked_select", pattern_of(_OP, rowptr, col, 0), mask.bool()).run()


@operator("torch_sparse::non_diag_mask")
def non_diag_mask(row: Tensor, col: Tensor, height: int, width: int, k: int) -> Tensor:
    """Where sorted entries off diagonal k come to stand, once all of that diagonal is added."""
    length = entries.diagonal_length(height, width, k)
    before = (row - max(-k, 0) + (col > row + k)).clamp(0, length)
    mask = torch.zeros(len(row) + length, dtype=torch.bool, device=row.device)
    return mask.index_fill_(0, before + torch.arange(len(row), device=row.device), True)


@operator()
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
    a, b = pattern_of(_OP, rowptr, col, inner), pattern_of(_OP, other_rowptr, other_col, width)
    pattern, values = entries.multiply("matmul", a, value, b, other_value)
    return pattern.ptr, pattern.columns, values


@operator()
def common_entries(
    rowptr: Tensor, col: Tensor, other_rowptr: Tensor, other_col: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor]:
    """The positions, in each of two coalesced matrices, of the entries that both have."""
    a, b = pattern_of("mul", rowptr, col, width), pattern_of("mul", other_rowptr, other_col, width)
    return Intersect("mul", a, b).run()


def planned_edges(rowptr: Tensor, col: Tensor, width: int) -> Tensor:
    """The matrix as edges from its columns into its rows, with their plan if they can have one."""
    pattern = pattern_of("matmul", rowptr, col, width)
    if is_eager_cpu(col) and is_eager_cpu(rowptr):
        return plans.planned_rows(*pattern)
    return torch.stack([col, torch.repeat_interleave(rowptr.diff(), output_size=col.shape[0])])


def _operands(col: Tensor, value: Tensor | None, mat: Tensor) -> tuple[Tensor, Tensor | None]:
    check_values("matmul", "mat", mat)
    check_device("matmul", "mat", mat, "the matrix", col)
    if mat.ndim < 2 or (value is not None and value.shape != col.shape):
        raise ValueError("matmul: mat needs two dimensions or more, and each entry a single value")
    dtype = kernel_dtype(mat.dtype)
    return cast(
        mat if mat.ndim == 2 else mat.movedim(-2, 0), dtype
    ), value if value is None else cast(value, dtype)


def _like(rows: Tensor, dtype: torch.dtype) -> Tensor:
    return cast(rows if rows.ndim == 2 else rows.movedim(0, -2).contiguous(), dtype)


@operator()
def spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str) -> Tensor:
    rows, weight = _operands(col, value, mat)
    how = as_reduce("matmul", reduce, SPMM_REDUCTIONS)
    edges = Edges(planned_edges(rowptr, col, rows.shape[0]), rows.shape[0], rowptr.shape[0] - 1)

    def reduced(rows: Tensor) -> Tensor:
        return Spmm(edges, rows, weight, how).run()

    is_rounded = how == "mean" and not rows.is_floating_point()
    out = truncated_mean(reduced, rows) if is_rounded else reduced(rows)
    return _like(out if how in ("sum", "mean") else writable(out), mat.dtype)


@operator("torch_sparse::spmm_sum")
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


@operator("torch_sparse::spmm_mean")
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


@operator("torch_sparse::spmm_min")
def spmm_min(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor
) -> tuple[Tensor, Tensor]:
    return _with_winners(rowptr, col, value, mat, "min")


@operator("torch_sparse::spmm_max")
def spmm_max(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor
) -> tuple[Tensor, Tensor]:
    return _with_winners(rowptr, col, value, mat, "max")


@operator()
def bandwidth_order(row: Tensor, col: Tensor, nodes: int) -> Tensor:
    return ordering.reverse_cuthill_mckee(torch.stack([row, col]), num_nodes=nodes)


@operator()
def order_of(index: Tensor) -> Tensor:
    return index_sort(index)[1]
