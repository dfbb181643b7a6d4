"""The sum, centred squares, min and max of each target's messages, in one pass."""

from collections.abc import Mapping

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.samples import NODES, WITH_REPEATS, sample_of
from edgewise.graph.edges import Edges
from edgewise.ops.spmm.portable import ends
from edgewise.ops.spmm.primitives import row_for_each_target

Summary = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]


class Summarize(Fused[Summary], name="summarize"):
    edges: Edges
    x: Tensor

    outputs = "sum", "squares", "min", "max", "min_ties", "max_ties"
    learned = ("x",)

    def allocate(self) -> Summary:
        total, squares, least, greatest, min_ties, max_ties = (
            row_for_each_target(self.edges, self.x) for _ in self.outputs
        )
        return total, squares, least, greatest, min_ties, max_ties

    def native(self) -> Summary:
        parts = self.allocate()
        _native.summarize(self.edges.plan(), self.edges.reverse, self.x, *parts)
        return parts

    def portable(self) -> Summary:
        sources, targets = ends("multi_spmm", self.edges)
        sent = sources.spread(self.x)
        centred = sent - targets.spread(targets.reduce(sent, "mean"))
        least, greatest = targets.reduce(sent, "min"), targets.reduce(sent, "max")
        min_ties = targets.sum(targets.winners(sent, least).to(sent.dtype))
        max_ties = targets.sum(targets.winners(sent, greatest).to(sent.dtype))
        return (
            targets.sum(sent),
            targets.sum(centred * centred),
            least,
            greatest,
            min_ties,
            max_ties,
        )


class SummarizeBackward(Backward, name="summarize_backward"):
    forward: Summarize
    sum: Tensor
    min: Tensor
    max: Tensor
    min_ties: Tensor
    max_ties: Tensor
    grad_sum: Tensor | None
    grad_squares: Tensor | None
    grad_min: Tensor | None
    grad_max: Tensor | None

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        edges, x = self.forward.edges, self.forward.x
        summary = self.sum, self.min, self.max, self.min_ties, self.max_ties
        grads = self.grad_sum, self.grad_squares, self.grad_min, self.grad_max
        _native.summarize_backward(edges.plan(), edges.reverse, x, *summary, *grads, gradients["x"])


@sample_of(Summarize, WITH_REPEATS, NODES)
def _sample(edge_index: Tensor, x: Tensor) -> list[Tensor]:
    total, squares, least, greatest, _, _ = Summarize(Edges(edge_index, 5, 5), x).run()
    return [total, squares, least, greatest]
