"""The steps that replay one op on some rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from torch import Tensor

from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.nodes import Node, leaves_of, with_leaves
from edgewise.graph.rows import Rows
from edgewise.ops.combination.composed import aggregated
from edgewise.ops.spmm.rectified import RectifiedSum


class Mapped(NamedTuple):
    """One of torch's functions, whose row i reads only row i of each node."""

    function: Callable[..., Tensor]
    args: tuple[object, ...]
    kwargs: tuple[tuple[str, object], ...] = ()
    output: int | None = None  # if it has several

    def called(self, rows_of: Callable[[Node], Tensor]) -> Tensor:
        args, kwargs = with_leaves(
            (self.args, self.kwargs), lambda leaf: rows_of(leaf) if type(leaf) is Node else leaf
        )
        out = self.function(*args, **dict(kwargs))
        return out if self.output is None else out[self.output]

    def demands(self, rows: Rows) -> Iterator[tuple[Node, Rows]]:
        return ((leaf, rows) for leaf in leaves_of(self) if type(leaf) is Node)

    def compute(self, rows: Rows) -> Tensor:
        return self.called(lambda node: node.taken(rows))


class Aggregated(NamedTuple):
    """What no product can be merged with: a minimum or maximum, or else GINE's sum."""

    x: Node
    adjacency: Adjacency
    edge: Tensor | None = None
    projection: Tensor | None = None

    def demands(self, rows: Rows) -> Iterator[tuple[Node, Rows]]:
        if not self.x.is_whole:
            yield self.x, self.adjacency.sources_of(rows)

    def compute(self, rows: Rows) -> Tensor:
        x, adjacency = self.x, self.adjacency
        adjacency.ledger.count(rows.size)
        if self.edge is None:
            return aggregated(adjacency.neighbours(x.rows, rows), x.value)
        block = adjacency.block(x.rows, rows, numbers_edges=True)
        return RectifiedSum(block.edges, x.value, block.of_edges(self.edge), self.projection).run()
