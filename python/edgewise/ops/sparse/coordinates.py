"""Entries given by a row and a column each, which may repeat."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import as_index, check_bounds, readable_range
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.ops.reduce.positions import rows_of
from edgewise.ops.sorting.functions import index_sort
from edgewise.ops.sparse.compressing import Compress, Expand, IsSorted, sorted_pattern
from edgewise.ops.sparse.entries import diagonal_length
from edgewise.ops.sparse.pattern import Pattern

# Past this, a size far beyond the number of entries is not sorted by counting.
_MOST_SORTED = 1 << 16


def checked_extent(op: str, name: str, index: Tensor, size: int | None) -> int:
    """Checks an index against its size, or finds that."""
    bounds = _native.index_range(index) if is_eager_cpu(index) else readable_range(index)
    least, greatest = bounds or (0, -1)
    size = greatest + 1 if size is None else size
    if least < 0 or greatest >= size:
        check_bounds(op, name, index, size)
    return size


def sorted_entries(
    op: str, rows: Tensor, columns: Tensor, values: Tensor | None, height: int, width: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns the rows, columns and values, which are the caller's own if they were in order."""
    most = _MOST_SORTED + 8 * len(rows)
    if is_eager_cpu(rows) and height <= most and _native.is_ascending(rows):
        given = Pattern(Compress(op, rows, height).run(), as_index(op, "col", columns, 1), width)
        if IsSorted(op, given, strictly=False).run():
            return rows, columns, values
    if max(height, width) > most:
        _, by_column = index_sort(columns)
        rows, by_row = index_sort(rows[by_column])
        order = by_column[by_row]
        columns = columns[order]
    else:
        pattern, order = sorted_pattern(op, rows, columns, height, width)
        rows, columns = Expand(op, pattern).run(), pattern.columns.long()
    return rows, columns, None if values is None else rows_of(values, order)


def off_diagonal_mask(
    rows: Tensor, columns: Tensor, height: int, width: int, offset: int
) -> Tensor:
    """Where sorted entries off a diagonal come to stand, once all of that diagonal is added."""
    length = diagonal_length(height, width, offset)
    before = (rows - max(-offset, 0) + (columns > rows + offset)).clamp(0, length)
    mask = torch.zeros(len(rows) + length, dtype=torch.bool, device=rows.device)
    return mask.index_fill_(0, before + torch.arange(len(rows), device=rows.device), True)
