"""Samples of the public `spmm` and `sddmm`."""

from edgewise.dispatch.samples import EDGE_INDEX, ROWS, SOURCES, TARGETS, add_sample
from edgewise.graph.graph import Graph
from edgewise.ops.spmm.functions import EDGE_OPS, SPMM_REDUCTIONS, sddmm, spmm


def planned_graph() -> Graph:
    return Graph(EDGE_INDEX(), (5, 4))


def _add_reduction(how: str) -> None:
    add_sample(f"spmm/{how}", lambda edges, x: spmm(edges, x, None, how), EDGE_INDEX, SOURCES)
    for name, shape in ("weights", (7,)), ("heads", ROWS):
        inputs = planned_graph, SOURCES, shape
        add_sample(f"spmm/{how}-{name}", lambda graph, x, w: spmm(graph, x, w, how), *inputs)


def _add_pairing(op: str) -> None:
    add_sample(f"sddmm/{op}", lambda g, a, b: sddmm(g, a, b, op), planned_graph, SOURCES, TARGETS)


for _how in SPMM_REDUCTIONS:
    _add_reduction(_how)
for _op in EDGE_OPS:
    _add_pairing(_op)
