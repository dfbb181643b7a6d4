"""Sets of a matrix's rows. A sampled batch needs its first ones, and those cost no index."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native

# A set that fills this much of a range takes all of it, which saves picking its rows out.
_FULL_SHARE = 0.85


class Rows(NamedTuple):
    """`size` of `total` rows: those that `ids` lists in increasing order, or else the first."""

    size: int
    total: int
    ids: Tensor | None = None

    @property
    def is_whole(self) -> bool:
        return self.size == self.total

    def listed(self) -> Tensor:
        return torch.arange(self.size, device="cpu") if self.ids is None else self.ids

    def of(self, matrix: Tensor) -> Tensor:
        return matrix[: self.size] if self.ids is None else matrix.index_select(0, self.ids)

    def spread(self, part: Tensor) -> Tensor:
        """The matrix that has `part` in these rows, and zeros in the others."""
        out = part.new_zeros(self.total, *part.shape[1:])
        if self.ids is not None:
            return out.index_copy_(0, self.ids, part)
        out[: self.size] = part
        return out

    def marks(self) -> Tensor:
        marks = no_marks(self.total)
        marks[slice(self.size) if self.ids is None else self.ids] = True
        return marks

    def equals(self, other: "Rows") -> bool:
        if self.ids is None or other.ids is None:
            return self.ids is other.ids and self.size == other.size
        return self.ids is other.ids or _native.have_same_bytes(self.ids, other.ids)

    def places_of(self, ids: Tensor) -> Tensor:
        """Where rows that are in this set stand in it."""
        if self.ids is None:
            return ids
        places = torch.empty(self.total, dtype=torch.int64, device="cpu")
        places[self.ids] = torch.arange(self.size, device="cpu")
        return places[ids]

    def places_in(self, larger: "Rows") -> Tensor | None:
        """None if these are the first rows of `larger`."""
        if self.ids is None or self.equals(larger):
            return None
        return larger.places_of(self.ids)

    def without(self, other: "Rows") -> "Rows":
        if self.ids is None and other.ids is None and self.size <= other.size:
            return Rows(0, self.total)
        return exactly(self.marks() & ~other.marks())


def no_marks(total: int) -> Tensor:
    return torch.zeros(total, dtype=torch.bool, device="cpu")


def mark(ids: Tensor, marks: Tensor) -> bool:
    """Whether all the ids, which may count from the end, are in range. Only those are marked."""
    return _native.mark_nodes(ids, marks.view(torch.uint8))


def all_rows(total: int) -> Rows:
    return Rows(total, total)


def first_rows(count: int, total: int) -> Rows:
    """At least so many. With none at all, gradients would be missing instead of zero."""
    return Rows(total if count >= _FULL_SHARE * total else max(count, 1), total)


def exactly(marks: Tensor) -> Rows:
    ids = marks.nonzero().view(-1)
    count = ids.shape[0]
    is_prefix = count == 0 or int(ids[-1]) == count - 1
    return Rows(count, marks.shape[0], None if is_prefix else ids)


def at_least(marks: Tensor) -> Rows:
    rows = exactly(marks)
    end = rows.size if rows.ids is None else int(rows.ids[-1]) + 1
    return first_rows(end, rows.total) if rows.size >= _FULL_SHARE * end else rows


def union(sets: Sequence[Rows]) -> Rows:
    largest = max(sets, key=lambda rows: rows.size)
    if largest.is_whole or all(rows is largest for rows in sets):
        return largest
    if all(rows.ids is None for rows in sets):
        return largest
    marks = largest.marks()
    for rows in sets:
        marks |= rows.marks()
    return at_least(marks)
