"""Dropout of some of a matrix's rows, with the mask that they have in the whole."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import NODES, constant, sample_of
from edgewise.ops.dropout.bits import draws_at
from edgewise.ops.dropout.primitives import Dropout


class DropoutRows(Primitive[Tensor], name="dropout_rows"):
    x: Tensor
    rows: Tensor  # int64
    seed: Tensor
    chance: float
    scale: float

    def allocate(self) -> Tensor:
        return new_output("dropout", self.x, self.x.shape)

    def native(self) -> Tensor:
        out = self.allocate()
        _native.dropout_rows(self.x, self.rows, int(self.seed), self.chance, self.scale, out)
        return out

    def portable(self) -> Tensor:
        width = prod(self.x.shape[1:])
        elements = self.rows.unsqueeze(1) * width + torch.arange(width, device=self.rows.device)
        is_kept = draws_at(self.seed, elements) >= int(self.chance * (1 << 32))
        return self.x * (is_kept.reshape(self.x.shape).to(self.x.dtype) * self.scale)

    def unread(self) -> Sequence[str]:
        return ("x",)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        return {"x": DropoutRows(grad, self.rows, self.seed, self.chance, self.scale).run()}


def dropped_rows(
    x: Tensor, seed: Tensor, chance: float, scale: float, rows: Tensor | None
) -> Tensor:
    """With no `rows`, `x` holds the first ones."""
    if rows is None:
        return Dropout(x, seed, chance, scale).run()
    return DropoutRows(x, rows, seed, chance, scale).run()


@sample_of(DropoutRows, constant(20261230), constant(0, 2, 1365, 1366, 5000), NODES)
def _sample(seed: Tensor, rows: Tensor, x: Tensor) -> Tensor:
    return DropoutRows(x, rows, seed[0], 0.5, 2.0).run()
