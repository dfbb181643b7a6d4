"""The rows of a table that some walks reach, and the scores of each walk's pairs."""

from collections.abc import Mapping

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count
from edgewise.dispatch.samples import NODES, add_utility, constant, sample_of


class DistinctValues(HostOp[tuple[Tensor, Tensor]], name="distinct_values"):
    """Those of an index in [0, bound), as they first appear, and each entry's place among them."""

    op: str
    index: Tensor
    bound: Count

    def allocate(self) -> tuple[Tensor, Tensor]:
        return integers(unknown_size()), integers(*self.index.shape)

    def native(self) -> tuple[Tensor, Tensor]:
        places = integers(*self.index.shape)
        (values,) = _native.distinct_values(self.index, self.bound, places)
        return values, places


class WalkScores(Fused[Tensor], name="walk_scores"):
    """table [nodes, columns], walks [count, 1 + others] -> [count, others]

    A score is the dot product of a walk's first row of the table and a later one.
    """

    table: Tensor
    walks: Tensor

    learned = ("table",)

    def allocate(self) -> Tensor:
        return self.table.new_empty(self.walks.shape[0], self.walks.shape[1] - 1)

    def native(self) -> Tensor:
        scores = self.allocate()
        _native.walk_scores(self.table, self.walks, scores)
        return scores

    def portable(self) -> Tensor:
        return (self.table[self.walks[:, :1]] * self.table[self.walks[:, 1:]]).sum(-1)


class WalkScoresBackward(Backward, name="walk_scores_backward"):
    forward: WalkScores
    grad: Tensor

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        table, walks = self.forward.table, self.forward.walks
        _native.walk_scores_backward(self.grad, table, walks, gradients["table"])


@sample_of(WalkScores, constant([4, 0, 4], [0, 1, 1], [4, 2, 0]), NODES)
def _sample(walks: Tensor, table: Tensor) -> Tensor:
    return WalkScores(table, walks).run()


add_utility(
    "distinct_values", lambda x, edges: DistinctValues("distinct_values", edges, x.shape[0]).run()
)
