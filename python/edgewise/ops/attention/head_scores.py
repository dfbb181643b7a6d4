"""GAT's score of each node."""

from collections.abc import Mapping

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.samples import SOURCES, sample_of


class HeadScores(Fused[Tensor], name="head_scores"):
    """x [nodes, heads, columns] . vectors [count, heads, columns] -> [count, nodes, heads]"""

    x: Tensor
    vectors: Tensor

    learned = "x", "vectors"

    def allocate(self) -> Tensor:
        return self.x.new_empty(self.vectors.shape[0], *self.x.shape[:2])

    def native(self) -> Tensor:
        out = self.allocate()
        _native.head_scores(self.x, self.vectors, out)
        return out

    def portable(self) -> Tensor:
        return (self.x * self.vectors.unsqueeze(1)).sum(-1)


class HeadScoresBackward(Backward, name="head_scores_backward"):
    forward: HeadScores
    grad: Tensor

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        x, vectors = self.forward.x, self.forward.vectors
        _native.head_scores_backward(x, vectors, self.grad, gradients["x"], gradients["vectors"])


@sample_of(HeadScores, SOURCES, (2, 2, 3))
def _sample(x: Tensor, vectors: Tensor) -> Tensor:
    return HeadScores(x, vectors).run()
