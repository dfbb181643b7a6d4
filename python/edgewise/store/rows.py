"""Rows of features, which are dense or mostly zero."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import Submatrix
from edgewise.store.folder import Array

_ENTRIES_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class SparseRows:
    """The entries that are not zero, on the CPU. Each row's columns ascend."""

    pattern: Pattern
    values: Tensor

    def __len__(self) -> int:
        return self.pattern.height

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), int(self.pattern.width)

    @staticmethod
    def of_sizes(sizes: Tensor, columns: Tensor, values: Tensor, width: int) -> "SparseRows":
        ptr = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        return SparseRows(Pattern(ptr, columns, width), values)

    def sizes(self) -> Tensor:
        return self.pattern.ptr.diff()

    def take(self, rows: Tensor) -> "SparseRows":
        ptr, columns, positions = Submatrix("features", self.pattern, rows, None, False).run()
        return SparseRows(Pattern(ptr, columns, self.pattern.width), self.values[positions])

    def row_of_each_value(self) -> Tensor:
        return torch.repeat_interleave(self.sizes(), output_size=len(self.values))

    def dense(self) -> Tensor:
        out = self.values.new_zeros(self.shape)
        out[self.row_of_each_value(), self.pattern.columns.long()] = self.values
        return out


Rows: TypeAlias = Tensor | SparseRows


def take(features: Rows, rows: Tensor) -> Rows:
    return features.index_select(0, rows) if isinstance(features, Tensor) else features.take(rows)


def dense(features: Rows) -> Tensor:
    return features if isinstance(features, Tensor) else features.dense()


def stacked(parts: Sequence[SparseRows]) -> SparseRows:
    sizes, columns, values = zip(
        *((p.sizes(), p.pattern.columns, p.values) for p in parts), strict=True
    )
    return SparseRows.of_sizes(
        torch.cat(sizes), torch.cat(columns), torch.cat(values), parts[0].shape[1]
    )


def runs_of_rows(ptr: Array) -> Iterator[slice]:
    """Consecutive rows, with a bounded number of entries unless one row has more."""
    marks = np.searchsorted(ptr, np.arange(_ENTRIES_AT_ONCE, ptr[-1], _ENTRIES_AT_ONCE))
    bounds = np.unique([0, *marks, len(ptr) - 1]).tolist()
    return map(slice, bounds, bounds[1:])


def are_offsets(ptr: Array, total: int) -> bool:
    return bool(len(ptr) and ptr[0] == 0 and ptr[-1] == total and (ptr[1:] >= ptr[:-1]).all())


def are_well_formed(ptr: Array, columns: Array, width: int) -> bool:
    """Kernels trust them."""
    if not are_offsets(ptr, len(columns)):
        return False
    for rows in runs_of_rows(ptr):
        own = columns[ptr[rows.start] : ptr[rows.stop]]
        is_in_order = np.ones(len(own) + 1, bool)
        is_in_order[1:-1] = own[1:] > own[:-1]
        is_in_order[ptr[rows] - ptr[rows.start]] = True
        if not (is_in_order.all() and own.min(initial=0) >= 0 and own.max(initial=-1) < width):
            return False
    return True
