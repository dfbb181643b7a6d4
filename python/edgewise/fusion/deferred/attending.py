"""The steps of the attention layers. Each gives [rows, heads * columns], or the heads' mean."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.combined import MESSAGE_COST
from edgewise.fusion.deferred.nodes import Node
from edgewise.graph.blocks import Block
from edgewise.graph.rows import Rows
from edgewise.ops.attention.head_scores import HeadScores
from edgewise.ops.attention.part import AttentionOfPart
from edgewise.ops.attention.shared import attend_to_rows
from edgewise.ops.combination.composed import composed
from edgewise.ops.combination.fused import fused
from edgewise.ops.combination.terms import Combination, Term


def _sum_of_products(*pairs: tuple[Tensor, Tensor]) -> Tensor:
    call = Combination(len(pairs[0][0]), tuple(Term(x, matrix) for x, matrix in pairs))
    out = fused(call)
    return composed(call) if out is None else out


class Scoring(NamedTuple):
    """As the fields of `Attention`."""

    adjacency: Adjacency
    heads: int
    concatenates: bool
    score: str
    factor: float
    dropout: float
    seed: Tensor | None
    edge: Tensor | None = None
    projection: Tensor | None = None
    vector: Tensor | None = None

    def block(self, sources: Rows, targets: Rows) -> Block:
        self.adjacency.ledger.count(targets.size)
        return self.adjacency.block(sources, targets, self.dropout > 0 or self.edge is not None)

    def by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(1, (self.heads, -1))

    def attended(self, block: Block, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        operands = query, key, value, block.of_edges(self.edge), self.projection, self.vector
        settings = self.score, self.factor, self.dropout, self.seed, "none", block.edge_ids
        heads = AttentionOfPart(block.edges, *operands, *settings).run()[0]
        return heads.flatten(1) if self.concatenates else heads.mean(1)


class Attended(NamedTuple):
    query: Node
    key: Node
    value: Node
    scoring: Scoring

    def demands(self, rows: Rows) -> Iterator[tuple[Node, Rows]]:
        sources = self.scoring.adjacency.sources_of(rows)
        yield from ((self.query, rows), (self.key, sources), (self.value, sources))

    def compute(self, rows: Rows) -> Tensor:
        query, key, value, scoring = self
        sources = key.rows if key.rows.equals(value.rows) else scoring.adjacency.sources_of(rows)
        parts = query.taken(rows), key.taken(sources), value.taken(sources)
        return scoring.attended(scoring.block(sources, rows), *map(scoring.by_head, parts))


class End(NamedTuple):
    """GAT's features, matrix and attention vector for the sources, or for the targets."""

    x: Node
    matrix: Tensor  # [heads * columns, inputs]
    vector: Tensor  # [1, heads, columns]

    def folded(self) -> Tensor:
        """The [heads, inputs] matrix that gives the scores of x itself."""
        return (self.matrix.view(*self.vector.shape[1:], -1) * self.vector[0, ..., None]).sum(1)


class GraphAttended(NamedTuple):
    """GAT is linear in its values, so with few targets the matrix is best applied last."""

    source: End
    target: End | None
    scoring: Scoring

    def demands(self, rows: Rows) -> Iterator[tuple[Node, Rows]]:
        yield self.source.x, self.scoring.adjacency.sources_of(rows)
        if self.target is not None:
            yield self.target.x, rows

    def _is_cheaper_last(self, block: Block, x: Tensor) -> bool:
        (outputs, inputs), edges = self.source.matrix.shape, block.edges
        products = (1 + x.requires_grad + self.source.matrix.requires_grad) * inputs * outputs
        messages = MESSAGE_COST * edges.num_edges * (3 if self.source.matrix.requires_grad else 1)
        last = messages * inputs * self.scoring.heads + edges.num_targets * products
        return last < messages * outputs + edges.num_sources * products

    def _mapped_last(self, block: Block, x: Tensor, own: Tensor | None) -> Tensor | None:
        """None unless all is finite, since only then may the order change."""
        source, target, scoring = self
        key = _sum_of_products((x, source.folded()))
        query = key.new_zeros(block.edges.num_targets, scoring.heads)
        if target is not None and own is not None:
            query = _sum_of_products((own, target.folded()))
        options = scoring.factor, scoring.dropout, scoring.seed, block.edge_ids
        sums = attend_to_rows(block.edges, query, key, x, block.of_edges(scoring.edge), *options)
        matrices = source.matrix.view(scoring.heads, -1, x.shape[1])
        if scoring.concatenates:
            out = torch.cat(
                [_sum_of_products(head) for head in zip(sums, matrices, strict=True)], 1
            )
        else:
            out = _sum_of_products(*zip(sums, matrices / scoring.heads, strict=True))
        checked = (each.detach().sum() for each in (out, key, query))
        return out if math.isfinite(sum(checked)) else None

    def _mapped_first(self, block: Block, x: Tensor, own: Tensor | None, rows: Rows) -> Tensor:
        source, target, scoring = self
        sent = scoring.by_head(_sum_of_products((x, source.matrix)))
        if target is None or own is None:
            (key,) = HeadScores(sent, source.vector).run()
            query = key.new_zeros(rows.size, scoring.heads)
        elif target.matrix is source.matrix and own is x:
            key, query = HeadScores(sent, torch.cat([source.vector, target.vector])).run()
        else:
            (key,) = HeadScores(sent, source.vector).run()
            mapped = scoring.by_head(_sum_of_products((own, target.matrix)))
            (query,) = HeadScores(mapped, target.vector).run()
        return scoring.attended(block, query, key, sent)

    def compute(self, rows: Rows) -> Tensor:
        source, target, scoring = self
        sources = scoring.adjacency.sources_of(rows)
        block, x = scoring.block(sources, rows), source.x.taken(sources)
        own = None if target is None else target.x.taken(rows)
        out = self._mapped_last(block, x, own) if self._is_cheaper_last(block, x) else None
        return self._mapped_first(block, x, own, rows) if out is None else out
