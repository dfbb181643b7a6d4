"""Ops on two patterns, in each of whose rows the columns ascend."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.ops.sparse.pattern import Pattern


class Unite(HostOp[tuple[Tensor, Tensor, Tensor]], name="unite_patterns"):
    """A ptr, the columns, and the new position of each entry of the one, and then of the other."""

    pattern: Pattern
    other: Pattern

    def allocate(self) -> tuple[Tensor, Tensor, Tensor]:
        own, other = self.pattern.columns, self.other.columns
        columns = integers(unknown_size(), dtype=torch.promote_types(own.dtype, other.dtype))
        return integers(self.pattern.height + 1), columns, integers(own.shape[0] + other.shape[0])

    def native(self) -> tuple[Tensor, Tensor, Tensor]:
        ptr, columns, places = _native.unite(self.pattern, self.other)
        return ptr, columns, places


class Intersect(HostOp[tuple[Tensor, Tensor]], name="intersect_patterns"):
    """The positions, in the one and in the other, of the entries that both have."""

    pattern: Pattern
    other: Pattern

    def allocate(self) -> tuple[Tensor, Tensor]:
        count = unknown_size()
        return integers(count), integers(count)

    def native(self) -> tuple[Tensor, Tensor]:
        own, others = _native.intersect(self.pattern, self.other)
        return own, others


class Multiply(HostOp[tuple[Tensor, Tensor]], name="multiply_patterns"):
    """The ptr and the columns of the product."""

    pattern: Pattern
    other: Pattern

    def allocate(self) -> tuple[Tensor, Tensor]:
        columns = integers(unknown_size(), dtype=self.other.columns.dtype)
        return integers(self.pattern.height + 1), columns

    def native(self) -> tuple[Tensor, Tensor]:
        ptr, columns, _ = _native.multiply(self.pattern, self.other, None, None)
        return ptr, columns
