"""Ops that find some of a pattern's entries."""

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count
from edgewise.ops.sparse.pattern import Pattern, for_each_row

Subset = tuple[Tensor, Tensor, Tensor]  # a ptr, the columns, and the entries' old positions


def _fake_subset(pattern: Pattern, height: int) -> Subset:
    count = unknown_size()
    return integers(height + 1), integers(count, dtype=pattern.columns.dtype), integers(count)


class Submatrix(HostOp[Subset], name="submatrix"):
    pattern: Pattern
    chosen_rows: Tensor | None
    chosen_columns: Tensor | None
    sorts: bool

    def allocate(self) -> Subset:
        rows = self.chosen_rows
        return _fake_subset(self.pattern, self.pattern.height if rows is None else rows.shape[0])

    def native(self) -> Subset:
        chosen = self.chosen_rows, self.chosen_columns
        ptr, columns, positions = _native.submatrix(self.pattern, *chosen, self.sorts)
        return ptr, columns, positions


class SelectEntries(HostOp[Subset], name="select_entries"):
    pattern: Pattern
    mask: Tensor

    def allocate(self) -> Subset:
        return _fake_subset(self.pattern, self.pattern.height)

    def native(self) -> Subset:
        ptr, columns, positions = _native.select_entries(self.pattern, self.mask)
        return ptr, columns, positions


class FindDiagonal(HostOp[Tensor], name="find_diagonal"):
    """For each row, the position of its entry on that diagonal, or -1."""

    pattern: Pattern
    offset: Count

    def allocate(self) -> Tensor:
        return for_each_row(self.pattern)

    def native(self) -> Tensor:
        (positions,) = _native.find_diagonal(self.pattern, self.offset)
        return positions
