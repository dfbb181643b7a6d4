"""GINE's messages, in float32 or float64."""

from collections.abc import Mapping
from functools import partial, reduce

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.composite import recomputed
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.samples import NODES, ROWS, WITH_REPEATS, sample_of
from edgewise.graph.edges import Edges
from edgewise.ops.spmm.portable import chunks_of, edge_rows, ends, is_large
from edgewise.ops.spmm.primitives import row_for_each_target


def _composed(edges: Edges, x: Tensor, edge: Tensor, projection: Tensor | None) -> Tensor:
    sources, targets = ends("rectified_sum", edges)
    sent = sources.spread(x)
    return targets.sum((sent + edge_rows(edge, projection, sent)).relu())


class RectifiedSum(Fused[Tensor], name="rectified_sum"):
    """The sum of relu(x[source] + edge @ projection) at each target."""

    edges: Edges
    x: Tensor
    edge: Tensor
    projection: Tensor | None = None

    learned = "x", "edge", "projection"

    def allocate(self) -> Tensor:
        return row_for_each_target(self.edges, self.x)

    def native(self) -> Tensor:
        edges, out = self.edges, self.allocate()
        _native.rectified_sum(edges.plan(), edges.reverse, self.x, self.edge, self.projection, out)
        return out

    def portable(self) -> Tensor:
        return _composed(self.edges, self.x, self.edge, self.projection)

    def on_device(self) -> Tensor:
        if not is_large(self.edges, self.x):
            return self.portable()
        parts = (
            recomputed(
                partial(_composed, self.edges.part(c)), self.x, self.edge[c], self.projection
            )
            for c in chunks_of(self.edges, self.x)
        )
        return reduce(torch.add, parts)


class RectifiedSumBackward(Backward, name="rectified_sum_backward"):
    forward: RectifiedSum
    grad: Tensor
    for_edge: bool
    for_projection: bool

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        call, edges = self.forward, self.forward.edges
        inputs = call.x, call.edge, call.projection, self.grad
        outputs = gradients["x"], gradients.get("edge"), gradients.get("projection")
        _native.rectified_sum_backward(edges.plan(), edges.reverse, *inputs, *outputs)


@sample_of(RectifiedSum, WITH_REPEATS, NODES, (7, 3), ROWS, (2, 3))
def _sample(
    edge_index: Tensor, x: Tensor, edge: Tensor, narrow: Tensor, projection: Tensor
) -> list[Tensor]:
    edges, x = Edges(edge_index, 5, 5), x + 0.1  # The offset keeps the sums off the kink.
    return [RectifiedSum(edges, x, edge).run(), RectifiedSum(edges, x, narrow, projection).run()]
