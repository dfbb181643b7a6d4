"""A sample of the ops that have no derivative."""

from torch import Tensor

from edgewise.dispatch.runtime import draw_seed
from edgewise.dispatch.samples import add_utility
from edgewise.ops.sorting.primitives import Coalesce
from edgewise.ops.structure.edges import (
    NO_NODES,
    Chosen,
    DropEdges,
    EdgesBetween,
    EdgesByLoops,
    EdgesWithinHops,
)
from edgewise.ops.structure.encodings import LineGraphEdges, ReturnProbabilities
from edgewise.ops.structure.padding import PaddedLayout
from edgewise.ops.structure.pooling import TopNodes


def _each_op(x: Tensor, edges: Tensor) -> object:
    op, nodes, batch = "sample", x.shape[0], (edges[0, : x.shape[0]] % 7).sort().values
    best = TopNodes(op, x[:, 0], batch, 0.5).run()
    distinct, _ = Coalesce(edges, nodes, True).run()
    # On the host, since not every device has float64.
    walks = ReturnProbabilities(op, edges.cpu(), None, nodes, 3, False).run()
    return (
        EdgesBetween(op, edges, Chosen(best, nodes), NO_NODES, None, True, True, True, True).run(),
        EdgesWithinHops(op, edges, batch[:9], 2, nodes, False, True, True).run(),
        EdgesByLoops(op, edges, "none", 9, True, True).run(),
        DropEdges(op, edges, 0.3, False, draw_seed()).run(),
        PaddedLayout(op, batch, None, 5).run(),
        LineGraphEdges(op, distinct, nodes, False).run(),
        walks.float().to(x.device),
    )


add_utility("structure", _each_op)
