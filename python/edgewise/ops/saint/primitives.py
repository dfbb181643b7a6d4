"""Ops that draw the nodes of GraphSAINT's subgraphs, and count what the subgraphs cover."""

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count
from edgewise.ops.sparse.pattern import Pattern, for_each_row


class SaintEdges(HostOp[Tensor], name="saint_edges"):
    """The positions of entries, drawn by the sum of the reciprocal degrees at both ends."""

    pattern: Pattern
    by_column: Pattern  # the positions in each column
    draws: Count
    seed: Tensor

    def allocate(self) -> Tensor:
        return integers(self.draws)

    def native(self) -> Tensor:
        return _native.draw_saint_edges(self.pattern, self.by_column, self.draws, int(self.seed))[0]


class DistinctNodes(HostOp[Tensor], name="distinct_nodes"):
    nodes: Tensor
    num_nodes: Count

    def allocate(self) -> Tensor:
        return integers(unknown_size())

    def native(self) -> Tensor:
        return _native.distinct_nodes(self.nodes, self.num_nodes)[0]


class Coverage(HostOp[tuple[Tensor, Tensor]], name="coverage"):
    """How many rows of `samples` hold each node, and both ends of each entry."""

    pattern: Pattern
    samples: Pattern

    def allocate(self) -> tuple[Tensor, Tensor]:
        return for_each_row(self.pattern), integers(self.pattern.columns.shape[0])

    def native(self) -> tuple[Tensor, Tensor]:
        of_nodes, of_entries = _native.count_coverage(self.pattern, self.samples)
        return of_nodes, of_entries
