"""Ops that bring entries into compressed rows, and back.

They give a ptr, the columns, and each entry's 32-bit payload, or without one its old position.
"""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count
from edgewise.ops.sparse.pattern import Pattern

Sorted = tuple[Tensor, Tensor, Tensor]
# And then the ptr of the runs of equal entries, which is empty if all are distinct.
Merged = tuple[Tensor, Tensor, Tensor, Tensor]
_MOST_NARROW = 2**31 - 1


def _fake_sorted(height: int, width: int, count: int, is_wide: bool = False) -> Sorted:
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    # A size that depends on the data is taken to be narrow.
    is_wide |= any(statically_known_true(n > _MOST_NARROW) for n in (height, width, count))
    dtype = torch.int64 if is_wide else torch.int32
    return integers(height + 1), integers(count, dtype=dtype), integers(count, dtype=dtype)


def _fake_merged(height: int, width: int, count: int) -> Merged:
    ptr, columns, moved = _fake_sorted(height, width, count)
    return ptr, integers(unknown_size(), dtype=columns.dtype), moved, integers(unknown_size())


class SortEntries(HostOp[Sorted], name="sort_entries"):
    rows: Tensor
    columns: Tensor
    height: Count
    width: Count
    payload: Tensor | None = None
    is_wide: bool = False

    def allocate(self) -> Sorted:
        return _fake_sorted(self.height, self.width, self.rows.shape[0], self.is_wide)

    def native(self) -> Sorted:
        entries = self.rows, self.columns, self.height, self.width, self.payload
        ptr, columns, moved, _ = _native.sort_entries(*entries, False, self.is_wide)
        return ptr, columns, moved


def sorted_pattern(
    op: str, rows: Tensor, columns: Tensor, height: int, width: int
) -> tuple[Pattern, Tensor]:
    """And each entry's old position."""
    ptr, columns, positions = SortEntries(op, rows, columns, height, width).run()
    return Pattern(ptr, columns, width), positions


class MergeEntries(HostOp[Merged], name="merge_entries"):
    rows: Tensor
    columns: Tensor
    height: Count
    width: Count
    payload: Tensor | None

    def allocate(self) -> Merged:
        return _fake_merged(self.height, self.width, self.rows.shape[0])

    def native(self) -> Merged:
        entries = self.rows, self.columns, self.height, self.width, self.payload
        ptr, columns, moved, runs = _native.sort_entries(*entries, True, False)
        return ptr, columns, moved, runs


class Symmetrize(HostOp[Merged], name="symmetrize_entries"):
    """Merges the entries, or those that `mask` picks, with their mirror images.

    As a "matrix", the diagonal counts twice. As a "graph", it is dropped.
    """

    rows: Tensor
    columns: Tensor
    size: Count
    mirroring: str
    mask: Tensor | None
    payload: Tensor | None

    def allocate(self) -> Merged:
        ptr, columns, moved, runs = _fake_merged(self.size, self.size, 2 * self.rows.shape[0])
        is_whole = self.mirroring == "matrix" and self.mask is None
        return (
            ptr,
            columns,
            moved if is_whole else integers(unknown_size(), dtype=moved.dtype),
            runs,
        )

    def native(self) -> Merged:
        ptr, columns, moved, runs = _native.symmetrize(
            self.rows, self.columns, self.size, self.mirroring, self.mask, self.payload
        )
        return ptr, columns, moved, runs


class Transpose(HostOp[Sorted], name="transpose_pattern"):
    pattern: Pattern
    payload: Tensor | None = None

    def allocate(self) -> Sorted:
        _, columns, width = self.pattern
        return _fake_sorted(
            width, self.pattern.height, columns.shape[0], columns.dtype == torch.int64
        )

    def native(self) -> Sorted:
        ptr, columns, moved = _native.transpose(self.pattern, self.payload)
        return ptr, columns, moved


class Expand(HostOp[Tensor], name="expand_pattern"):
    """Each entry's row, or with its column an `edge_index`."""

    pattern: Pattern
    with_columns: bool = False

    def allocate(self) -> Tensor:
        count = self.pattern.columns.shape[0]
        return integers(2, count) if self.with_columns else integers(count)

    def native(self) -> Tensor:
        (flat,) = _native.expand_pattern(self.pattern, self.with_columns)
        return flat.view(2, self.pattern.columns.shape[0]) if self.with_columns else flat


def edge_index_of(op: str, pattern: Pattern) -> Tensor:
    return Expand(op, pattern, with_columns=True).run()


class Compress(HostOp[Tensor], name="compress_index"):
    """The ptr of a sorted index."""

    index: Tensor
    size: Count

    def allocate(self) -> Tensor:
        return integers(self.size + 1)

    def native(self) -> Tensor:
        (ptr,) = _native.compress(self.index, self.size)
        if ptr is None:
            raise ValueError("compress: the index must be sorted")
        return ptr


class IsSorted(HostOp[Tensor], name="is_sorted_pattern"):
    """It raises unless the pattern is well formed, and says whether each row's columns ascend."""

    pattern: Pattern
    strictly: bool

    def allocate(self) -> Tensor:
        return integers(dtype=torch.bool)

    def native(self) -> Tensor:
        return torch.tensor(_native.check_pattern(self.pattern, self.strictly), device="cpu")
