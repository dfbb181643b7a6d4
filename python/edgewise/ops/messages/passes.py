"""What one pass over the edges gives."""

from typing import Literal, NamedTuple

from edgewise.graph.indices import Index
from edgewise.ops.messages.terms import Term

# "each" is a row for each edge. "squares" is the sum of squared distances from the group's mean.
Reduction = Literal["each", "sum", "min", "max", "squares"]


class Output(NamedTuple):
    term: Term
    reduction: Reduction


class Targets(NamedTuple):
    index: Index  # type: ignore[assignment]
    count: int  # type: ignore[assignment]


class Pass(NamedTuple):
    """It has at least one edge, and every index is in range.

    Reductions give [targets, width], as `scatter` does. Without targets they are "sum" or
    "squares", and give [1, width] for all the edges.
    """

    num_edges: int
    outputs: tuple[Output, ...]
    targets: Targets | None = None
