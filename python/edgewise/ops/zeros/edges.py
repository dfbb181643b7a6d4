"""The edges that a gradient flows back along."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph import plans
from edgewise.graph.edges import Edges
from edgewise.graph.rows import Rows

_LEAST_ELEMENTS = 1 << 20  # of all the messages
# Costs, in columns of one message: of visiting an edge, of planning one, and of reading a column
# of the gradient to see whether it is zero.
_VISIT_COST, _PLAN_COST, _SCAN_COST = 10, 80, 0.6


class LiveEdges(NamedTuple):
    edges: Edges  # between the same nodes, and in the same order
    ids: Tensor  # among all the edges
    total: int

    def of(self, values: Tensor | None) -> Tensor | None:
        return None if values is None else values.index_select(0, self.ids)

    def spread(self, values: Tensor) -> Tensor:
        return Rows(self.edges.num_edges, self.total, self.ids).spread(values)


def live_edges(edges: Edges, grad: Tensor, passes: int) -> LiveEdges | None:
    """Those into the targets whose row of `grad` is not zero, if they are few enough to repay it.

    The caller would read a row of that width `passes` times for each edge. The choice depends on
    the values alone, so that a result is the same whether or not the part was kept.
    """
    if torch.is_grad_enabled() or not is_eager_cpu(grad):  # There, zero may have a derivative.
        return None
    count, targets = edges.num_edges, edges.num_targets
    width = grad.numel() // max(targets, 1)
    if count * width * passes < _LEAST_ELEMENTS or not is_eager_cpu(edges.edge_index):
        return None
    scan = _SCAN_COST * width * min(1, targets / count)
    break_even = (width * passes - scan) / (width * passes + _VISIT_COST + _PLAN_COST)
    plan, reverse = edges.plan(), edges.reverse
    found = _native.live_targets(plan, reverse, grad, 0.8 * break_even)
    if found is None or found[0] > break_even * count:
        return None
    live_count, marks = found

    def planned() -> tuple[_native.Plan, Tensor, Tensor]:
        ids, ends = _native.edges_into(plan, reverse, marks)
        ends = ends.view(2, live_count)
        part = ends.flip(0) if reverse else ends
        return *plans.build(part, edges.num_rows, edges.num_columns), ids

    # A fixed mask reaches the same edges at every step, and more of them with each layer.
    name = "live edges", reverse, live_count.bit_length()
    _, edge_index, ids = plans.kept_with(plan, name, planned, marks)
    return LiveEdges(edges.replaced(edge_index), ids, count)
