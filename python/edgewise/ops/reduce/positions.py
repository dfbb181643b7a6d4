"""Reading and adding rows of any dtype at given positions."""

from torch import Tensor

from edgewise.dispatch.dtypes import VALUE_DTYPES, cast, full_precision
from edgewise.ops.reduce.scatter import gather

# Below this, the cost of a call decides, and torch's own is less.
_GATHERED_FROM = 1 << 15


def rows_of(values: Tensor, positions: Tensor) -> Tensor:
    if len(positions) < _GATHERED_FROM or values.dtype not in VALUE_DTYPES:
        return values.index_select(0, positions)
    return gather(values, positions)


def added_up(value: Tensor, positions: Tensor, size: int) -> Tensor:
    """`size` rows, each the sum of the values at that position."""
    wide = full_precision(value) if value.is_floating_point() else value
    return cast(wide.new_zeros(size, *wide.shape[1:]).index_add_(0, positions, wide), value.dtype)
