"""Samples of the public attention ops."""

from torch import Tensor

from edgewise.dispatch.samples import EDGE_INDEX, ROWS, SOURCES, TARGETS, Outputs, add_sample
from edgewise.graph.graph import Graph
from edgewise.ops.attention.functions import dot_attention, gat_attention, gatv2_attention
from edgewise.ops.spmm.samples import planned_graph


def _gat(
    graph: Graph, x: Tensor, source: Tensor, target: Tensor, edge: Tensor | None = None
) -> Outputs:
    return gat_attention(graph, x, source, target, edge_score=edge, return_weights=True)


def _gatv2(
    graph: Tensor,
    source: Tensor,
    target: Tensor,
    att: Tensor,
    edge: Tensor | None = None,
    projection: Tensor | None = None,
) -> Outputs:
    return gatv2_attention(graph, source, target, att, edge_attr=edge, edge_projection=projection)


def _dot(
    graph: Graph, query: Tensor, key: Tensor, value: Tensor, edge: Tensor | None = None
) -> Outputs:
    return dot_attention(graph, query, key, value, edge_attr=edge, return_weights=True)


add_sample("gat/plain", _gat, planned_graph, SOURCES, (5, 2), (4, 2))
add_sample("gat/edges", _gat, planned_graph, SOURCES, (5, 2), (4, 2), ROWS)
add_sample("gatv2/plain", _gatv2, EDGE_INDEX, SOURCES, TARGETS, (2, 3))
add_sample("gatv2/projected", _gatv2, EDGE_INDEX, SOURCES, TARGETS, (2, 3), ROWS, (2, 2, 3))
add_sample("dot/plain", _dot, planned_graph, TARGETS, SOURCES, (5, 2, 2))
add_sample("dot/edges", _dot, planned_graph, TARGETS, SOURCES, SOURCES, (7, 2, 3))
