"""Gradients that come from running an op's portable form again."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


def parts_of(result: object) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)  # type: ignore[return-value]


def pull_back(
    forward: Callable[..., Tensor | tuple[Tensor, ...]],
    inputs: Sequence[Tensor | None],
    grads: Sequence[Tensor | None],
) -> tuple[Tensor, ...]:
    """The gradients of `forward(*inputs)`, themselves differentiable.

    That of a None is empty, and that of an input which needs none is 0.
    """
    keeps_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep apart the roles of a tensor that is passed twice.
        views = {i: x.view_as(x) for i, x in enumerate(inputs) if x is not None and x.requires_grad}
        outputs = parts_of(forward(*(views.get(i, x) for i, x in enumerate(inputs))))
        results = zip(outputs, grads, strict=False)
        pairs = [(out, grad) for out, grad in results if grad is not None and out.requires_grad]
        found = torch.autograd.grad(
            [output for output, _ in pairs],
            list(views.values()),
            [grad for _, grad in pairs],
            create_graph=keeps_graph,
            allow_unused=True,
        )
    known = {i: grad for i, grad in zip(views, found, strict=True) if grad is not None}
    return tuple(
        known[i] if i in known else outputs[0].new_empty(0) if x is None else torch.zeros_like(x)
        for i, x in enumerate(inputs)
    )


class _WithGradientsOf(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Result], *_: Tensor) -> Result:
        ctx.set_materialize_grads(False)
        return compute()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *grads


def with_gradients_of(other: Result, compute: Callable[[], Result]) -> Result:
    """The results of `compute()`, whose gradients go to those of another form."""
    return _WithGradientsOf.apply(compute, *parts_of(other))
