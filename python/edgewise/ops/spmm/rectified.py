"""GINE's messages, in float32 or float64."""

from collections.abc import Mapping

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.chunks import Read, in_chunks
from edgewise.dispatch.cuda import call
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.samples import NODES, ROWS, WITH_REPEATS, sample_of
from edgewise.graph.edges import Edges
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.portable import chunks_of, edge_rows, ends, is_large, pull_projection
from edgewise.ops.spmm.primitives import row_for_each_target


def _message(sent: Tensor, edge: Tensor, projection: Tensor | None) -> Tensor:
    return (sent + edge_rows(edge, projection, sent)).relu()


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
        sources, targets = ends("rectified_sum", self.edges)
        return targets.sum(_message(sources.spread(self.x), self.edge, self.projection))

    def on_device(self) -> Tensor:
        if not is_large(self.edges, self.x):
            return self.portable()
        sources, targets = ends("rectified_sum", self.edges)
        reads = Read(self.x, sources.index), Read(self.edge), Read(self.projection, is_whole=True)
        return in_chunks(
            _message, reads, chunks_of(self.edges, self.x), targets.index, targets.size
        )

    def fits_cuda(self) -> bool:
        return cuda.can_pass(self.edges, self.x)

    def cuda_operands(self) -> tuple[int, Tensor, Tensor]:
        return self.x.shape[1], self.x, edge_rows(self.edge, self.projection, self.x)

    def cuda(self) -> Tensor:
        out = self.x.new_empty(self.edges.num_targets, self.x.shape[1])
        call("rectified_sum", out.device, cuda.incoming(self.edges), *self.cuda_operands(), out)
        return out


class RectifiedSumBackward(Backward, name="rectified_sum_backward"):
    forward: RectifiedSum
    grad: Tensor
    for_edge: bool
    for_projection: bool

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        given, edges = self.forward, self.forward.edges
        inputs = given.x, given.edge, given.projection, self.grad
        outputs = gradients["x"], gradients.get("edge"), gradients.get("projection")
        _native.rectified_sum_backward(edges.plan(), edges.reverse, *inputs, *outputs)

    def fill_on_cuda(self, gradients: Mapping[str, Tensor]) -> None:
        given, grad, grad_rows = self.forward, self.grad, gradients.get("edge")
        if grad_rows is None or given.projection is not None:
            grad_rows = grad.new_empty(given.edges.num_edges, grad.shape[1])
        inputs = cuda.incoming(given.edges.reversed()), *given.cuda_operands(), grad
        call("rectified_sum_backward", grad.device, *inputs, gradients["x"], grad_rows)
        if given.projection is not None:
            pull_projection(given.edge, given.projection, grad_rows, gradients)


@sample_of(RectifiedSum, WITH_REPEATS, NODES, (7, 3), ROWS, (2, 3))
def _sample(
    edge_index: Tensor, x: Tensor, edge: Tensor, narrow: Tensor, projection: Tensor
) -> list[Tensor]:
    edges, x = Edges(edge_index, 5, 5), x + 0.1  # The offset keeps the sums off the kink.
    return [RectifiedSum(edges, x, edge).run(), RectifiedSum(edges, x, narrow, projection).run()]
