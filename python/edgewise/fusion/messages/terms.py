"""The terms that no single pass can compute, and what holds for terms of any kind."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor

from edgewise.ops.messages.passes import Targets
from edgewise.ops.messages.terms import Term, in_order


@dataclass(eq=False)
class Opaque(Term):
    """A row-wise op that has no instruction. It can be moved to the nodes, but not fused."""

    name: str
    function: Callable[..., Tensor]

    def composed(self, *rows: Tensor) -> Tensor:
        return self.function(*rows)


@dataclass(eq=False)
class Parts(Term):
    """The sum that a linear map was split into. Unlike a program's own, it has no order."""

    def composed(self, *rows: Tensor) -> Tensor:
        return reduce(torch.add, rows)


@dataclass(eq=False)
class Softmax(Term):
    """Of each column, among the edges of each target."""

    targets: Targets


@dataclass(eq=False)
class Standardized(Term):
    """Batch norm in training. The statistics are known, but a gradient must pass through them."""

    sums: Tensor  # [1, width], like the centred `squares`
    squares: Tensor
    eps: float
    weight: Tensor | None
    bias: Tensor | None


def rebuilt(root: Term, change: Callable[[Term], Term]) -> Term:
    """With `change` applied to each term, after its operands."""
    new: dict[Term, Term] = {}
    for term in in_order([root]):
        new[term] = change(term.on(tuple([new[operand] for operand in term.operands])))
    return new[root]


def _without_gradient(term: Term) -> Term:
    if isinstance(term, Opaque):
        return replace(term, function=lambda *rows: term.function(*rows).detach())
    learned = {
        name: value.detach()
        for name, value in vars(term).items()
        if isinstance(value, Tensor) and value.requires_grad
    }
    return replace(term, **learned) if learned else term  # type: ignore[arg-type]


def detached(root: Term) -> Term:
    """What it reads then gets no gradient at all, rather than one of zeros."""
    return rebuilt(root, _without_gradient)
