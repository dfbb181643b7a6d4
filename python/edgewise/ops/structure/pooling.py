"""Choosing each graph's best nodes, and taking their rows. Scores are float32 or float64."""

from collections.abc import Mapping

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import INDEX, NODES, sample_of


class TopNodes(HostOp[Tensor], name="top_nodes"):
    """The best `ratio` of each graph, or else those above `least` or close to its best."""

    scores: Tensor
    batch: Tensor
    ratio: float | None
    least: float = 0.0
    tolerance: float = 0.0

    def allocate(self) -> Tensor:
        return integers(unknown_size())

    def native(self) -> Tensor:
        if self.ratio is not None:
            return _native.top_nodes(self.scores, self.batch, self.ratio)[0]
        return _native.nodes_scoring_above(self.scores, self.batch, self.least, self.tolerance)[0]


class ScaledRows(Fused[Tensor], name="scaled_rows"):
    """x [nodes, columns] at index [count], times scale [count]."""

    x: Tensor
    index: Tensor
    scale: Tensor

    learned = "x", "scale"

    def allocate(self) -> Tensor:
        return new_output("scaled_rows", self.x, (self.index.shape[0], self.x.shape[1]))

    def native(self) -> Tensor:
        out = self.allocate()
        _native.scaled_rows(self.x, self.index, self.scale, out)
        return out

    def portable(self) -> Tensor:
        return self.x.index_select(0, self.index) * self.scale.unsqueeze(1)


class ScaledRowsBackward(Backward, name="scaled_rows_backward"):
    forward: ScaledRows
    grad: Tensor

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        call = self.forward
        _native.scaled_rows_backward(
            self.grad, call.x, call.index, call.scale, gradients["x"], gradients["scale"]
        )


@sample_of(ScaledRows, INDEX, NODES, (7,))
def _sample(index: Tensor, x: Tensor, scale: Tensor) -> Tensor:
    return ScaledRows(x, index, scale).run()
