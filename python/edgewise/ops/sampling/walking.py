"""Ops that walk on patterns, whose rows list a node's neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers
from edgewise.dispatch.operands import Count
from edgewise.ops.sparse.pattern import Pattern, Patterns

Walks = tuple[Tensor, Tensor]  # the nodes, and the edges, which are empty unless asked for


@dataclass(eq=False)
class Walkers:
    starts: Tensor
    length: Count
    seed: Tensor
    with_edges: bool

    def allocate(self) -> Walks:
        count = self.starts.shape[0]
        edges = integers(count, self.length) if self.with_edges else integers(0)
        return integers(count, self.length + 1), edges

    def walk(
        self,
        relations: list[tuple[Pattern, Tensor | None, Tensor | None]],
        bias: tuple[float, float] | None,
    ) -> Walks:
        count, length = self.starts.shape[0], self.length
        nodes, edges = _native.walk(
            relations, self.starts, length, bias, int(self.seed), self.with_edges
        )
        return nodes.view(count, length + 1), integers(0) if edges is None else edges.view(
            count, length
        )


class WeightSums(HostOp[Tensor], name="weight_sums"):
    """The running sum of each row's weights."""

    pattern: Pattern
    weights: Tensor

    def allocate(self) -> Tensor:
        return integers(self.pattern.columns.shape[0], dtype=torch.float64)

    def native(self) -> Tensor:
        (bits,) = _native.accumulate_row_weights(self.pattern, self.weights)
        return bits.view(torch.float64)


class RandomWalk(HostOp[Walks], name="random_walk"):
    """With p or q, the rows must be sorted."""

    pattern: Pattern
    sums: Tensor | None
    ids: Tensor | None
    p: float
    q: float
    walkers: Walkers

    def allocate(self) -> Walks:
        return self.walkers.allocate()

    def native(self) -> Walks:
        return self.walkers.walk([(self.pattern, self.sums, self.ids)], (self.p, self.q))


class MetapathWalk(HostOp[Walks], name="metapath_walk"):
    patterns: Patterns
    sums: list[Tensor | None]
    ids: list[Tensor]
    walkers: Walkers

    def allocate(self) -> Walks:
        return self.walkers.allocate()

    def native(self) -> Walks:
        return self.walkers.walk(
            list(zip(self.patterns.each(), self.sums, self.ids, strict=True)), None
        )
