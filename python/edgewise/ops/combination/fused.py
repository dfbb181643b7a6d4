"""A combination in one pass."""

from torch import Tensor

from edgewise.ops.combination.composed import composed
from edgewise.ops.combination.terms import Combination


def fused(call: Combination) -> Tensor | None:
    """A new contiguous tensor, which the backward pass does not read.

    It is None if a sum, before the activation, or a matrix holds an infinity or a NaN. Then the
    order of the steps, and the products of zeros that are skipped, would matter.
    """
    out = composed(call)
    return out if out.isfinite().all() else None
