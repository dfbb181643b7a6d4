"""Samples of the public one-pass reductions."""

from edgewise.dispatch.samples import INDEX, SOURCES, add_sample
from edgewise.ops.spmm.samples import planned_graph
from edgewise.ops.summary.functions import SUMMARIES, multi_scatter, multi_spmm

add_sample("multi_spmm/all", lambda g, x: multi_spmm(g, x, SUMMARIES), planned_graph, SOURCES)
add_sample(
    "multi_scatter/two",
    lambda index, x: multi_scatter(x, index, ["std", "max"], dim=1, dim_size=5),
    INDEX,
    (2, 7, 2),
)
