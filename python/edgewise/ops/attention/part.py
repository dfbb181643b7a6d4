"""Attention on some of a graph's edges, with the dropout that they get in the whole graph."""

from torch import Tensor

from edgewise.dispatch.composite import parts_of
from edgewise.ops.attention.primitives import Attended, Attention, AttentionBackward


class AttentionOfPart(Attention):
    """`edge_ids` gives each edge's number in the whole graph. Only eager code calls it."""

    edge_ids: Tensor | None = None

    def dropout_ids(self) -> Tensor | None:
        return self.edge_ids

    def _run_intercepted(self) -> Attended:
        return self.portable()


class AttentionOfPartBackward(AttentionBackward):
    forward: AttentionOfPart

    def _run_intercepted(self) -> tuple[Tensor, ...]:
        return parts_of(self.portable())
