"""GAT's attention where all heads weight the same rows, in float32 or float64."""

from collections.abc import Mapping

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.runtime import new_output
from edgewise.graph.edges import Edges
from edgewise.ops.attention import portable
from edgewise.ops.attention.unregistered import Unregistered
from edgewise.ops.spmm.portable import ends

_Pair = tuple[Tensor, Tensor]
_Optional = Tensor | None
_KernelInputs = tuple[
    _native.Plan, bool, Tensor, Tensor, Tensor, _Optional, tuple[float, float, int], _Optional
]


class SharedAttention(Fused[_Pair], Unregistered[_Pair]):
    edges: Edges
    query: Tensor
    key: Tensor
    x: Tensor
    edge: Tensor | None
    slope: float
    dropout: float
    seed: Tensor | None
    edge_ids: Tensor | None

    outputs = "out", "normalizers"
    learned = "query", "key", "x", "edge"

    def allocate(self) -> _Pair:
        (targets, heads), x = self.query.shape, self.x
        out = new_output("attention", x, (heads, targets, x.shape[1]))
        return out, x.new_empty(targets, 2, heads)

    def kernel_inputs(self) -> _KernelInputs:
        settings = self.slope, self.dropout, 0 if self.seed is None else int(self.seed)
        operands = self.query, self.key, self.x, self.edge
        return self.edges.plan(), self.edges.reverse, *operands, settings, self.edge_ids

    def native(self) -> _Pair:
        out, normalizers = self.allocate()
        _native.shared_attention(*self.kernel_inputs(), out, normalizers)
        return out, normalizers

    def portable(self) -> _Pair:
        sources, targets = ends("attention", self.edges)
        operands = self.query, self.key, self.edge, None, None
        softmax = targets.softmax(portable.scores(self.edges, "gat", self.slope, *operands))
        weights = portable.dropped(softmax, self.dropout, self.seed, self.edge_ids)
        rows = sources.spread(self.x)
        out = torch.stack([targets.sum(rows * head) for head in weights.split(1, 1)])
        return out, out.new_empty(0)


class SharedAttentionBackward(Backward, Unregistered[Tensor | tuple[Tensor, ...]]):
    forward: SharedAttention
    normalizers: Tensor
    grad: Tensor
    for_x: bool
    for_edge: bool

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        _native.shared_attention_backward(
            *self.forward.kernel_inputs(),
            *(self.normalizers, self.grad, gradients["query"], gradients["key"]),
            *(gradients.get("x"), gradients.get("edge")),
        )


def attend_to_rows(
    edges: Edges,
    query: Tensor,
    key: Tensor,
    x: Tensor,
    edge_scores: Tensor | None,
    slope: float,
    dropout: float,
    seed: Tensor | None,
    edge_ids: Tensor | None,
) -> Tensor:
    """[heads, targets, width]: each head's weighted sum of the rows of x [sources, width].

    `query`, `key` and `edge_scores` have a column for each head, and x's dtype. Dropout needs a
    seed, and draws as `AttentionOfPart` does. The backward pass reads x, but not the result.
    """
    call = SharedAttention(edges, query, key, x, edge_scores, slope, dropout, seed, edge_ids)
    return call.run()[0]
