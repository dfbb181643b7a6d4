"""A layer's graph, from which the part for any rows can be taken."""

from typing import NamedTuple

from torch import Tensor

from edgewise.fusion.deferred.ledger import Ledger
from edgewise.graph import blocks
from edgewise.graph.blocks import Block
from edgewise.graph.edges import Edges
from edgewise.graph.rows import Rows
from edgewise.ops.combination.terms import Neighbours


def _of_rows(scale: Tensor | None, rows: Rows) -> Tensor | None:
    return scale if scale is None or rows.is_whole else rows.of(scale)


class Adjacency(NamedTuple):
    """Its weights and scales are those of the whole graph, so no row depends on which are read."""

    edges: Edges
    ledger: Ledger
    reduce: str = "sum"
    replaces_loops: bool = False
    weight: Tensor | None = None  # for each edge, and then for each loop that is added
    source_scale: Tensor | None = None
    target_scale: Tensor | None = None

    def sources_of(self, targets: Rows) -> Rows:
        return blocks.sources_of(self.edges, targets, self.replaces_loops)

    def block(self, sources: Rows, targets: Rows, numbers_edges: bool) -> Block:
        return blocks.block_of(self.edges, sources, targets, self.replaces_loops, numbers_edges)

    def neighbours(self, sources: Rows, targets: Rows) -> Neighbours:
        block = self.block(sources, targets, self.weight is not None)
        scales = _of_rows(self.source_scale, sources), _of_rows(self.target_scale, targets)
        return Neighbours(block.edges, self.reduce, block.of_edges(self.weight), *scales)
