"""Attention on some of a graph's edges, with the dropout that they get in the whole graph."""

from torch import Tensor

from edgewise.ops.attention.primitives import Attended, Attention, AttentionBackward
from edgewise.ops.attention.unregistered import Unregistered


class AttentionOfPart(Attention, Unregistered[Attended]):
    """`edge_ids` gives each edge's number in the whole graph. Only eager code calls it."""

    edge_ids: Tensor | None = None

    def dropout_ids(self) -> Tensor | None:
        return self.edge_ids


class AttentionOfPartBackward(AttentionBackward, Unregistered[Tensor | tuple[Tensor, ...]]):
    forward: AttentionOfPart
