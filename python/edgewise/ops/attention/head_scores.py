"""GAT's score of each node."""

from collections.abc import Mapping

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.cuda import DTYPES, Argument, call, width_of
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.samples import SOURCES, sample_of

_NODES_OF_A_THREAD = 16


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

    def fits_cuda(self) -> bool:
        return self.x.dtype == torch.float32 and self.x.shape[1] * self.x.shape[2] > 0

    def cuda_operands(self) -> tuple[Argument, ...]:
        x, vectors = self.x, self.vectors
        return (x.shape[0], width_of(x), x.shape[1], DTYPES[x.dtype]), vectors.shape[0], x, vectors

    def cuda(self) -> Tensor:
        out = self.allocate()
        call("head_scores", out.device, *self.cuda_operands(), out)
        return out


class HeadScoresBackward(Backward, name="head_scores_backward"):
    forward: HeadScores
    grad: Tensor

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        x, vectors = self.forward.x, self.forward.vectors
        _native.head_scores_backward(x, vectors, self.grad, gradients["x"], gradients["vectors"])

    def fill_on_cuda(self, gradients: Mapping[str, Tensor]) -> None:
        x, vectors = self.forward.x, self.forward.vectors
        runs = -(-x.shape[0] // _NODES_OF_A_THREAD)
        terms, inputs = x.new_empty(runs, *vectors.shape), self.forward.cuda_operands()
        call("head_scores_backward", x.device, *inputs, self.grad, gradients["x"], runs, terms)
        torch.sum(terms, 0, out=gradients["vectors"])


@sample_of(HeadScores, SOURCES, (2, 2, 3))
def _sample(x: Tensor, vectors: Tensor) -> Tensor:
    return HeadScores(x, vectors).run()
