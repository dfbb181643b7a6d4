"""Ops that draw pairs of nodes which no edge joins.

`pairs` is "bipartite", "directed", "undirected" or "mirrored", as `negatives.h` explains.
"""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count


class _DrawEdges(HostOp[Tensor]):
    def allocate(self) -> Tensor:
        return integers(2, unknown_size())


def _in_two_rows(ends: Tensor) -> Tensor:
    return ends.resize_(2, ends.shape[0] // 2)  # A view could not be resized or detached in place.


class AbsentEdges(_DrawEdges, name="absent_edges"):
    """`count` distinct pairs, or all if there are fewer."""

    edge_index: Tensor
    num_sources: Count
    num_targets: Count
    pairs: str
    count: Count
    seed: int

    def native(self) -> Tensor:
        (ends,) = _native.draw_absent_edges(
            self.edge_index, self.num_sources, self.num_targets, self.pairs, self.count, self.seed
        )
        return _in_two_rows(ends)


class AbsentEdgesByGraph(_DrawEdges, name="absent_edges_by_graph"):
    """Each graph gets `count` pairs, or without one `ratio` for each of its edges."""

    edge_index: Tensor
    source_graphs: Tensor
    target_graphs: Tensor
    pairs: str
    count: int | None
    ratio: float
    seed: int

    def native(self) -> Tensor:
        graphs = self.source_graphs, self.target_graphs
        (ends,) = _native.draw_absent_edges_by_graph(
            self.edge_index, *graphs, self.pairs, self.count, self.ratio, self.seed
        )
        return _in_two_rows(ends)


class AbsentTargets(HostOp[Tensor], name="absent_targets"):
    """For each edge, a node that its source has no edge to."""

    edge_index: Tensor
    num_nodes: Count
    allows_loops: bool
    seed: Tensor

    def allocate(self) -> Tensor:
        return integers(self.edge_index.shape[1])

    def native(self) -> Tensor:
        (targets,) = _native.draw_absent_targets(
            self.edge_index, self.num_nodes, self.allows_loops, int(self.seed)
        )
        return targets


class HasAbsentTargets(HostOp[Tensor], name="has_absent_targets"):
    edge_index: Tensor
    num_nodes: Count
    allows_loops: bool

    def allocate(self) -> Tensor:
        return integers(dtype=torch.bool)

    def native(self) -> Tensor:
        found = _native.has_absent_targets(self.edge_index, self.num_nodes, self.allows_loops)
        return torch.tensor(found, device="cpu")
