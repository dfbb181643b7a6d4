"""Where a sparse matrix has entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from edgewise.dispatch.host import integers
from edgewise.dispatch.operands import Count
from edgewise.ops.reduce.rows import Rows


class Pattern(NamedTuple):
    ptr: Tensor
    columns: Tensor
    width: Count

    @property
    def height(self) -> int:
        return self.ptr.shape[0] - 1

    def rows(self) -> Tensor:
        """Each entry's, on the device: XLA would take `repeat_interleave` to the host."""
        passed = Rows(self.ptr[1:], 0, self.columns.shape[0] + 1).count(1)
        return passed.cumsum(0)[:-1].to(self.ptr.dtype)


@dataclass(eq=False)
class Patterns:
    """Several, as a registered op can take them."""

    ptrs: list[Tensor]
    columns: list[Tensor]
    widths: list[Count]

    def each(self) -> list[Pattern]:
        return list(map(Pattern, self.ptrs, self.columns, self.widths))


def listed(patterns: Sequence[Pattern]) -> Patterns:
    return Patterns(
        [p.ptr for p in patterns], [p.columns for p in patterns], [p.width for p in patterns]
    )


def for_each_row(pattern: Pattern) -> Tensor:
    """For a fake kernel."""
    return integers(pattern.height)
