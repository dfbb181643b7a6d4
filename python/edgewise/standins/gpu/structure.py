"""Forms of the operators under SparseTensor, in plain torch ops."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_reduce
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS, segment
from edgewise.ops.sparse.offsets import counts_to_ptr
from edgewise.standins.gpu.accepting import (
    are_floats,
    are_indices,
    ascends,
    hold,
    is_count,
    lies_below,
    spans,
    wide,
)

Device = torch.device
Placed = tuple[Tensor, Tensor, Tensor]  # a ptr, the columns, and each entry's old position
Valued = tuple[Tensor, Tensor, Tensor | None]

# A product of two matrices holds some 60 bytes for each of its terms.
_MOST_TERMS = 1 << 25


def ptr_of(rows: Tensor, height: int) -> Tensor:
    return torch.searchsorted(wide(rows), torch.arange(height + 1, device=rows.device))


def rows_of(ptr: Tensor, count: int) -> Tensor:
    return torch.searchsorted(wide(ptr[1:]), torch.arange(count, device=ptr.device), right=True)


def is_pattern(rowptr: Tensor, col: Tensor, width: int) -> Tensor:
    return spans(rowptr, len(col)) & lies_below(col, width)


def _are_long(device: Device, *indices: Tensor) -> bool:
    return are_indices(device, *indices) and all(x.dtype == torch.int64 for x in indices)


def _are_entries(device: Device, row: Tensor, col: Tensor, height: int, width: int) -> bool:
    return (
        are_indices(device, row, col)
        and row.shape == col.shape
        and is_count(height, 1)
        and is_count(width, 1)
    )


def _fits(value: Tensor | None, col: Tensor) -> bool:
    return value is None or (are_floats(col.device, value) and len(value) == len(col))


def ind2ptr(device: Device, ind: Tensor, size: int) -> Tensor | None:
    if are_indices(device, ind) and is_count(size) and hold(ascends(ind), lies_below(ind, size)):
        return ptr_of(ind, size)
    return None


def ptr2ind(device: Device, ptr: Tensor, count: int) -> Tensor | None:
    if _are_long(device, ptr) and is_count(count) and hold(spans(ptr, count)):
        return rows_of(ptr, count)
    return None


def is_ordered(
    device: Device, rowptr: Tensor, col: Tensor, width: int, strictly: bool
) -> bool | None:
    if not (_are_long(device, rowptr, col) and is_count(width)):
        return None
    steps = (rows_of(rowptr, len(col)) * width + col).diff()
    answers = torch.stack([is_pattern(rowptr, col, width), (steps >= int(strictly)).all()])
    is_valid, is_in_order = answers.tolist()
    return is_in_order if is_valid else None


def sort(
    device: Device, row: Tensor, col: Tensor, value: Tensor | None, height: int, width: int
) -> Valued | None:
    if not (_are_entries(device, row, col, height, width) and _are_long(device, row, col)):
        return None
    keys = row * width + col
    answers = torch.stack([lies_below(row, height) & lies_below(col, width), ascends(keys)])
    is_valid, is_in_order = answers.tolist()
    if not is_valid:
        return None
    if is_in_order:
        return row, col, value
    order = keys.argsort(stable=True)
    return row[order], col[order], None if value is None else value.index_select(0, order)


def sorted_rows(device: Device, row: Tensor, col: Tensor, nodes: int, op: str) -> Placed | None:
    if not _are_entries(device, row, col, nodes, nodes):
        return None
    if not hold(lies_below(row, nodes), lies_below(col, nodes)):
        return None
    order = (row.long() * nodes + col).argsort(stable=True)
    return ptr_of(row[order], nodes), col[order], order


def _merged(row: Tensor, col: Tensor, value: Tensor | None, width: int, how: str) -> Valued:
    """With rows, and not a ptr."""
    keys, order = (row.long() * width + col).sort(stable=True)
    keys, repeats = keys.unique_consecutive(return_counts=True)
    if value is not None:
        value = segment(value.index_select(0, order), counts_to_ptr(repeats), how)
    return keys // width, keys % width, value


def _distinct(
    device: Device, row: Tensor, col: Tensor, value: Tensor | None, size: tuple[int, int], how: str
) -> Valued | None:
    if not (_are_entries(device, row, col, *size) and _fits(value, col)):
        return None
    if not hold(lies_below(row, size[0]), lies_below(col, size[1])):
        return None
    return _merged(row, col, value, size[1], as_reduce("coalesce", how, BASIC_REDUCTIONS))


def merge(
    device: Device, row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int, reduce: str
) -> Valued | None:
    found = _distinct(device, row, col, value, (m, n), reduce)
    return found and (ptr_of(found[0], m), *found[1:])


def symmetric(
    device: Device, row: Tensor, col: Tensor, value: Tensor | None, size: int, reduce: str
) -> Valued | None:
    if not (_are_entries(device, row, col, size, size) and _fits(value, col)):
        return None
    twice = None if value is None else torch.cat([value, value])
    return merge(device, torch.cat([row, col]), torch.cat([col, row]), twice, size, size, reduce)


def coalesce(
    device: Device, index: Tensor, value: Tensor | None, m: int, n: int, op: str
) -> tuple[Tensor, Tensor | None] | None:
    if not (are_indices(device, index, ndim=2) and len(index) == 2):
        return None
    found = _distinct(device, index[0], index[1], value, (m, n), op)
    return found and (torch.stack(found[:2]).to(index.dtype), found[2])


def _transposed(rowptr: Tensor, col: Tensor, width: int) -> Placed:
    columns, order = col.sort(stable=True)
    return ptr_of(columns, width), rows_of(rowptr, len(col))[order], order


def _is_matrix(device: Device, rowptr: Tensor, col: Tensor, width: int) -> bool:
    return _are_long(device, rowptr, col) and is_count(width, 1) and len(rowptr) > 1


def transposed(device: Device, rowptr: Tensor, col: Tensor, width: int) -> Placed | None:
    if _is_matrix(device, rowptr, col, width) and hold(is_pattern(rowptr, col, width)):
        return _transposed(rowptr, col, width)
    return None


def masked(device: Device, rowptr: Tensor, col: Tensor, mask: Tensor) -> Placed | None:
    is_mask = mask.device == device and mask.shape == col.shape
    if not (_are_long(device, rowptr, col) and is_mask and hold(spans(rowptr, len(col)))):
        return None
    positions = mask.nonzero()[:, 0]
    return torch.searchsorted(positions, wide(rowptr)), col[positions], positions


def _ptr_of_rows(rowptr: Tensor, rows: Tensor) -> Tensor:
    return counts_to_ptr(rowptr.diff()[rows])


def _entries_of_rows(
    rowptr: Tensor, rows: Tensor, ptr: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """For each entry of these rows, its place among them, and its position."""
    places = rows_of(ptr, count)
    return places, torch.arange(count, device=ptr.device) + (rowptr[:-1][rows] - ptr[:-1])[places]


def _with_rows(matrix: Placed, rows: Tensor) -> Placed:
    rowptr, col, positions = matrix
    ptr = _ptr_of_rows(rowptr, rows)
    _, chosen = _entries_of_rows(rowptr, rows, ptr, int(ptr[-1]))
    return ptr, col[chosen], positions[chosen]


def _flipped(matrix: Placed, width: int) -> Placed:
    ptr, col, order = _transposed(*matrix[:2], width)
    return ptr, col, matrix[2][order]


def submatrix(
    device: Device,
    rowptr: Tensor,
    col: Tensor,
    width: int,
    rows: Tensor | None,
    cols: Tensor | None,
) -> Placed | None:
    chosen = [(x, size) for x, size in ((rows, len(rowptr) - 1), (cols, width)) if x is not None]
    if not (_is_matrix(device, rowptr, col, width) and _are_long(device, *(x for x, _ in chosen))):
        return None
    # A negative index counts from the end, here too.
    bounds = (lies_below(x + size, 2 * size) for x, size in chosen)
    if not hold(is_pattern(rowptr, col, width), *bounds):
        return None
    matrix = rowptr, col, torch.arange(len(col), device=device)
    if rows is not None:
        matrix = _with_rows(matrix, rows)
    if cols is not None:
        matrix = _flipped(_with_rows(_flipped(matrix, width), cols), len(matrix[0]) - 1)
    return matrix


def product(
    device: Device,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    inner: int,
    other_rowptr: Tensor,
    other_col: Tensor,
    other_value: Tensor | None,
    width: int,
) -> Valued | None:
    factors = (rowptr, col, inner), (other_rowptr, other_col, width)
    values = [x for x in (value, other_value) if x is not None]
    if not (
        all(_is_matrix(device, *factor) for factor in factors)
        and len(other_rowptr) == inner + 1
        and _fits(value, col)
        and _fits(other_value, other_col)
        and all(x.ndim == 1 and x.dtype == values[0].dtype and x.itemsize >= 4 for x in values)
        and hold(*(is_pattern(*factor) for factor in factors))
    ):
        return None
    ptr = _ptr_of_rows(other_rowptr, col)
    if not 0 < (count := int(ptr[-1])) <= _MOST_TERMS:
        return None
    left, right = _entries_of_rows(other_rowptr, col, ptr, count)
    terms = None if value is None else value[left]
    if other_value is not None:
        terms = other_value[right] if terms is None else terms * other_value[right]
    row = rows_of(rowptr, len(col))[left]
    row, col, value = _merged(row, other_col[right], terms, width, "sum")
    return ptr_of(row, len(rowptr) - 1), col, value
