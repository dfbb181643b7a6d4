"""Rows of features, which are dense or mostly zero."""

from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import Submatrix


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

    def take(self, rows: Tensor) -> "SparseRows":
        ptr, columns, positions = Submatrix(self.pattern, rows, None, False).run()
        return SparseRows(Pattern(ptr, columns, self.pattern.width), self.values[positions])

    def row_of_each_value(self) -> Tensor:
        return torch.repeat_interleave(self.pattern.ptr.diff(), output_size=len(self.values))

    def dense(self) -> Tensor:
        out = self.values.new_zeros(self.shape)
        out[self.row_of_each_value(), self.pattern.columns.long()] = self.values
        return out


Rows: TypeAlias = Tensor | SparseRows


def take(features: Rows, rows: Tensor) -> Rows:
    return features.index_select(0, rows) if isinstance(features, Tensor) else features.take(rows)


def dense(features: Rows) -> Tensor:
    return features if isinstance(features, Tensor) else features.dense()
