"""The step that adds up products and aggregates, and applies what follows them, in one pass."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.fusion.deferred import aggregates
from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.nodes import Node
from edgewise.graph.blocks import count_receivers
from edgewise.graph.edges import Edges
from edgewise.graph.rows import Rows
from edgewise.ops.combination.composed import composed
from edgewise.ops.combination.fused import fused
from edgewise.ops.combination.terms import Activation, Combination, Drops, Term

# How many multiply-adds of a dense product cost as much as one feature of one message.
MESSAGE_COST = 12


class Part(NamedTuple):
    x: Node
    matrix: Tensor | None = None
    adjacency: Adjacency | None = None
    maps_first: bool = False  # in the program's own order

    @property
    def is_bare(self) -> bool:
        return self.matrix is None and self.adjacency is None


def _is_cheaper_first(x: Tensor, matrix: Tensor, edges: Edges) -> bool:
    """Whether to multiply every source by the matrix, and not every aggregate."""
    outputs, inputs = matrix.shape
    products = (1 + x.requires_grad + matrix.requires_grad) * inputs * outputs
    messages = MESSAGE_COST * edges.num_edges
    walks_first = 2 if x.requires_grad or matrix.requires_grad else 1
    first = messages * outputs * walks_first + edges.num_sources * products
    last = messages * inputs * (1 + x.requires_grad) + count_receivers(edges) * products
    return first < last


def _term_of(part: Part, rows: Rows) -> Term:
    """In the program's own order."""
    x, matrix, adjacency, maps_first = part
    if adjacency is None:
        return Term(x.value, matrix, places=rows.places_in(x.rows))
    adjacency.ledger.count(rows.size)
    return Term(x.value, matrix, adjacency.neighbours(x.rows, rows), maps_first=maps_first)


def _cheapest(term: Term, part: Part, rows: Rows) -> Term:
    x, matrix, neighbours, _, _ = term
    if neighbours is None or part.adjacency is None:
        return term
    is_steady = aggregates.is_steady(x, part.adjacency)
    is_last = matrix is None or (is_steady and matrix.requires_grad)
    if not is_last and matrix is not None and _is_cheaper_first(x, matrix, neighbours.edges):
        return term._replace(maps_first=True)
    if aggregates.may_keep(x, part.adjacency):
        return Term(aggregates.kept(x, part.adjacency, rows, neighbours), matrix)
    return term._replace(maps_first=False)


class Combined(NamedTuple):
    """dropout(activation(the sum of the parts and biases)) + residual"""

    parts: tuple[Part, ...]
    biases: tuple[Tensor, ...] = ()
    activation: Activation = "none"
    slope: float = 0.0
    drops: Drops | None = None
    residual: Node | None = None

    @property
    def is_sum(self) -> bool:
        return self.activation == "none" and self.drops is None and self.residual is None

    def demands(self, rows: Rows) -> Iterator[tuple[Node, Rows]]:
        for x, _, adjacency, _ in self.parts:
            if not x.is_whole:
                yield x, rows if adjacency is None else adjacency.sources_of(rows)
        if self.residual is not None:
            yield self.residual, rows

    def compute(self, rows: Rows) -> Tensor:
        terms = tuple([_term_of(part, rows) for part in self.parts])
        call = Combination(
            rows.size,
            terms,
            # Summing a stack would give all the parameters one `grad` in the same memory.
            reduce(torch.add, self.biases) if self.biases else None,
            self.activation,
            self.slope,
            self.drops and self.drops._replace(rows=rows.ids),
            None if self.residual is None else _term_of(Part(self.residual), rows),
        )
        reordered = [_cheapest(*both, rows) for both in zip(terms, self.parts, strict=True)]
        out = fused(call._replace(terms=tuple(reordered)))
        # Only finite numbers may be added in any order.
        return composed(call) if out is None else out
