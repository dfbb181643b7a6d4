"""Dropout from a seed. It is linear and its own transpose, so it is each of its derivatives too."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import NODES, constant, sample_of
from edgewise.ops.dropout.bits import element_draws


class Dropout(Primitive[Tensor], name="dropout"):
    x: Tensor
    seed: Tensor
    chance: float  # below 1
    scale: float  # of what is kept; x's dtype holds it exactly

    def allocate(self) -> Tensor:
        return new_output("dropout", self.x, self.x.shape)

    def written_to(self, out: Tensor) -> Tensor:
        _native.dropout(self.x, int(self.seed), self.chance, self.scale, out)
        return out

    def native(self) -> Tensor:
        return self.written_to(self.allocate())

    def portable(self) -> Tensor:
        is_kept = element_draws(self.seed, self.x.numel()) >= int(self.chance * (1 << 32))
        return self.x * (is_kept.reshape(self.x.shape).to(self.x.dtype) * self.scale)

    def unread(self) -> Sequence[str]:
        return ("x",)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        return {"x": Dropout(grad, self.seed, self.chance, self.scale).run()}


class DropoutInPlace(torch.autograd.Function):
    """For a contiguous CPU tensor that autograd lets us write to."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: Tensor, chance: float, scale: float) -> Tensor:
        ctx.mark_dirty(x)
        ctx.set_materialize_grads(False)
        ctx.draw = seed, chance, scale
        return Dropout(x, *ctx.draw).written_to(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, None, None, None]:
        return None if grad is None else Dropout(grad, *ctx.draw).run(), None, None, None


@sample_of(Dropout, constant(20261230), NODES)
def _sample(seed: Tensor, x: Tensor) -> Tensor:
    return Dropout(x, seed[0], 0.5, 2.0).run()
