"""Where a sparse matrix has entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from edgewise.dispatch.host import integers
from edgewise.dispatch.operands import Count


class Pattern(NamedTuple):
    ptr: Tensor
    columns: Tensor
    width: Count

    @property
    def height(self) -> int:
        return self.ptr.shape[0] - 1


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
