"""A sample of the loader's steps."""

from torch import Tensor

from edgewise.dispatch.runtime import draw_seed
from edgewise.dispatch.samples import add_utility
from edgewise.ops.saint.primitives import Coverage, DistinctNodes, SaintEdges
from edgewise.ops.sparse.compressing import sorted_pattern


def _steps(x: Tensor, edges: Tensor) -> object:
    op, nodes = "saint_loader", x.shape[0]
    graph, _ = sorted_pattern(op, edges[0], edges[1], nodes, nodes)
    return [
        DistinctNodes(op, edges[0, :99], nodes).run(),
        SaintEdges(op, graph, graph, 99, draw_seed()).run(),
        Coverage(op, graph, graph).run(),
    ]


add_utility("saint_loader", _steps)
