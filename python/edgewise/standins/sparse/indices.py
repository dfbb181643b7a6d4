"""The operators under SparseTensor. Within a row, columns may repeat or be unsorted."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, as_reduce
from edgewise.ops.ordering import functions as ordering
from edgewise.ops.reduce import positions as by_position
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Reduce
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS
from edgewise.ops.sorting.functions import index_sort
from edgewise.ops.sparse import coordinates, entries, offsets
from edgewise.ops.sparse.combining import Intersect
from edgewise.ops.sparse.compressing import Compress, IsSorted, Transpose
from edgewise.ops.sparse.selecting import SelectEntries, Submatrix
from edgewise.standins.gpu import structure
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.patterns import pattern_of
from edgewise.standins.registering import operator

_OP = "SparseTensor"

# These take the same arguments as their ops.
ptr2ind = operator("edgewise::indices_ptr2ind", "torch_sparse::ptr2ind")(
    with_gpu_form(structure.ptr2ind)(offsets.ptr2ind)
)
rows_of = operator("edgewise::indices_rows_of")(by_position.rows_of)
added_up = operator("edgewise::indices_added_up")(by_position.added_up)


@operator("edgewise::indices_ind2ptr", "torch_sparse::ind2ptr")
@with_gpu_form(structure.ind2ptr)
def ind2ptr(ind: Tensor, size: int) -> Tensor:
    return Compress("ind2ptr", as_index("ind2ptr", "ind", ind, 1), size).run()


@operator("edgewise::indices_extent")
def extent(name: str, index: Tensor, size: int | None, is_trusted: bool) -> int:
    as_index(_OP, name, index, 1)
    if size is not None and is_trusted:
        return size
    return coordinates.checked_extent(_OP, name, index, size)


@operator("edgewise::indices_count")
def count(index: Tensor, size: int) -> Tensor:
    return Reduce(torch.ones_like(index), Groups(index), size).run()


def values_at(values: Tensor | None, positions: Tensor) -> Tensor | None:
    return None if values is None else rows_of(values, positions)


@operator("edgewise::indices_is_ordered")
@with_gpu_form(structure.is_ordered)
def is_ordered(rowptr: Tensor, col: Tensor, width: int, strictly: bool) -> bool:
    return bool(IsSorted(_OP, pattern_of(_OP, rowptr, col, width), strictly).run())


@operator("edgewise::indices_sort")
@with_gpu_form(structure.sort)
def sort(
    row: Tensor, col: Tensor, value: Tensor | None, height: int, width: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    return coordinates.sorted_entries(_OP, row, col, value, height, width)


@operator("edgewise::indices_merge")
@with_gpu_form(structure.merge)
def merge(
    row: Tensor, col: Tensor, value: Tensor | None, height: int, width: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns a rowptr, and the columns and values of the distinct entries."""
    how = as_reduce("coalesce", reduce, BASIC_REDUCTIONS)
    pattern, value = entries.merge_entries("coalesce", row, col, (height, width), value, how)
    return pattern.ptr, pattern.columns.long(), value


@operator("edgewise::indices_symmetric")
@with_gpu_form(structure.symmetric)
def symmetric(
    row: Tensor, col: Tensor, value: Tensor | None, size: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Like `merge`, with the entries of the transpose too."""
    how = as_reduce("coalesce", reduce, BASIC_REDUCTIONS)
    pattern, value = entries.symmetric_matrix("coalesce", row, col, size, value, how)
    return pattern.ptr, pattern.columns.long(), value


@operator("edgewise::indices_transposed")
@with_gpu_form(structure.transposed)
def transposed(rowptr: Tensor, col: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The colptr, and each entry's row and old position."""
    return Transpose(_OP, pattern_of(_OP, rowptr, col, width)).run()


@operator("edgewise::indices_submatrix")
@with_gpu_form(structure.submatrix)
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


@operator("edgewise::indices_masked")
@with_gpu_form(structure.masked)
def masked(rowptr: Tensor, col: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return SelectEntries("masked_select", pattern_of(_OP, rowptr, col, 0), mask.bool()).run()


@operator("edgewise::indices_non_diag_mask", "torch_sparse::non_diag_mask")
def non_diag_mask(row: Tensor, col: Tensor, height: int, width: int, k: int) -> Tensor:
    return coordinates.off_diagonal_mask(row, col, height, width, k)


@operator("edgewise::indices_common_entries")
def common_entries(
    rowptr: Tensor, col: Tensor, other_rowptr: Tensor, other_col: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor]:
    """The positions, in each of two coalesced matrices, of the entries that both have."""
    a, b = pattern_of("mul", rowptr, col, width), pattern_of("mul", other_rowptr, other_col, width)
    return Intersect("mul", a, b).run()


@operator("edgewise::indices_bandwidth_order")
def bandwidth_order(row: Tensor, col: Tensor, nodes: int) -> Tensor:
    return ordering.reverse_cuthill_mckee(torch.stack([row, col]), num_nodes=nodes)


@operator("edgewise::indices_order_of")
def order_of(index: Tensor) -> Tensor:
    _, order = index_sort(index)
    return order
