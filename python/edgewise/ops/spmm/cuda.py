"""What the CUDA forms of message passing share."""

from typing import NamedTuple

from torch import Tensor

from edgewise.dispatch.cuda import DTYPES, Argument, as_floats, fits, ids
from edgewise.graph import device_plans
from edgewise.graph.edges import Edges


class End(NamedTuple):
    nodes: Tensor
    size: int

    def incoming(self, other: "End") -> device_plans.Segments:
        return (device_plans.known(*self) or device_plans.Plan(*self, ids(*other))).from_sources

    def operand(self, values: Tensor, scale: Tensor | None = None) -> Argument:
        return values, (ids(*self), None), as_floats(scale)


def ends(edges: Edges) -> tuple[End, End]:
    return End(edges.sources, edges.num_sources), End(edges.targets, edges.num_targets)


def can_pass(edges: Edges, x: Tensor) -> bool:
    return x.dtype in DTYPES and fits(edges.num_rows) and fits(edges.num_columns)
