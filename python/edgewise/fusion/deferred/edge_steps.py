"""The steps that involve a graph's edges. None is computed alone, but as part of a region."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from edgewise.fusion.deferred.nodes import Node
from edgewise.graph.indices import Index
from edgewise.ops.messages.passes import Targets


class Gathered(NamedTuple):
    x: Node
    ends: Index


class Softmaxed(NamedTuple):
    x: Node
    targets: Targets


class Normalized(NamedTuple):
    """Batch norm in training, with the statistics that were taken at the call."""

    x: Node
    sums: Tensor
    squares: Tensor
    eps: float
    weight: Tensor | None
    bias: Tensor | None


class Scattered(NamedTuple):
    """`join` makes one tensor of the reductions, if there are several."""

    x: Node
    targets: Targets
    reductions: tuple[str, ...]
    join: Callable[[Sequence[Tensor]], Tensor] | None = None
