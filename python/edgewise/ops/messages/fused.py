"""A pass in the core."""

from collections.abc import Sequence

from torch import Tensor

from edgewise.ops.messages.composed import composed
from edgewise.ops.messages.passes import Pass


def fused(call: Pass, known: Sequence[Tensor] | None = None) -> list[Tensor]:
    """A new contiguous tensor for each output. The backward pass reads those of "min" and "max".

    `known` has what an earlier call gave for the same values, so only the gradient is recorded.
    """
    return composed(call)
