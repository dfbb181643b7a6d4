"""Counting each target's edges."""

import torch
from torch import Tensor

from edgewise.dispatch.primitive import Primitive
from edgewise.graph.edges import Edges
from edgewise.ops.spmm.portable import ends


class CountIncoming(Primitive[Tensor], name="count_incoming", serves="spmm"):
    """[2, targets]: each one's edges, and how many of them are self-loops."""

    edges: Edges

    def allocate(self) -> Tensor:
        return self.edges.edge_index.new_empty((2, self.edges.num_targets), dtype=torch.int64)

    def native(self) -> Tensor:
        plan, out = self.edges.plan(), self.allocate()
        plan.count_incoming(self.edges.reverse, out)
        return out

    def portable(self) -> Tensor:
        _, targets = ends("Graph", self.edges)
        return torch.stack([targets.count(1), targets.sum(self.edges.is_loop().long())])


def in_degrees(edges: Edges) -> Tensor:
    return CountIncoming(edges).run()[0]


def inverse_degrees(edges: Edges, dtype: torch.dtype) -> Tensor:
    def compute() -> Tensor:
        return in_degrees(edges).clamp(min=1).to(dtype).reciprocal()

    return edges.derived(("inverse degrees", dtype), compute)
