"""Merging a node with inputs that nothing else can see. Each rule gives a new step, or None."""

from collections.abc import Callable
from operator import is_

import torch

from edgewise.fusion.deferred.combined import Combined, Part
from edgewise.fusion.deferred.nodes import Node, Step
from edgewise.fusion.deferred.steps import Mapped

_MOST_PARTS = 32
_SUMS = (torch.sum, torch.Tensor.sum)
_FIRST_DIM = (((0,), ()), ((), (("dim", 0),)))


def _private_step(node: Node) -> Step | None:
    is_private = node.consumers == 1 and not node.has_rows and node.watched_by() is None
    return node.step if is_private else None


def _private_combination(part: Part) -> Combined | None:
    step = _private_step(part.x)
    return step if type(step) is Combined else None


def sum_of_a_stack(step: Step) -> Step | None:
    """As `HeteroConv` adds up its relations."""
    if not (type(step) is Mapped and step.function in _SUMS and step.args):
        return None
    if type(step.args[0]) is not Node:
        return None
    stacked, stack = step.args[0], _private_step(step.args[0])
    if not (
        (step.args[1:], step.kwargs) in _FIRST_DIM
        and type(stack) is Mapped
        and stack.function is torch.stack
        and stacked.form.axis == 1
        and len(stacked.form.shape) == 3
        and stacked.form.dtype in (torch.float32, torch.float64)
        and isinstance(nodes := next(iter(stack.args), None), tuple)
        and all(type(node) is Node and node.form.dtype == stacked.form.dtype for node in nodes)
    ):
        return None
    return Combined(tuple(map(Part, nodes)))


def product_with_aggregate(step: Step) -> Step | None:
    """A product of an aggregate, or the reverse, becomes one part that may run in either order."""
    if not (type(step) is Combined and len(step.parts) == 1):
        return None
    (outer,) = step.parts
    before = _private_combination(outer)
    if before is None or not before.is_sum or before.biases or len(before.parts) != 1:
        return None
    (inner,) = before.parts
    if outer.adjacency is None and inner.matrix is None and inner.adjacency is not None:
        return step._replace(parts=(inner._replace(matrix=outer.matrix),))
    if outer.matrix is None and outer.adjacency is not None and inner.adjacency is None:
        return step._replace(parts=(inner._replace(adjacency=outer.adjacency, maps_first=True),))
    return None


def sum_of_sums(step: Step) -> Step | None:
    if type(step) is not Combined:
        return None
    parts: list[Part] = []
    biases = step.biases
    for part in step.parts:
        before = _private_combination(part) if part.is_bare else None
        if before is not None and before.is_sum and len(parts) + len(before.parts) <= _MOST_PARTS:
            parts += before.parts
            biases = before.biases + biases
        else:
            parts.append(part)
    is_same = len(parts) == len(step.parts) and all(map(is_, parts, step.parts))
    return None if is_same else step._replace(parts=tuple(parts), biases=biases)


def dropout_after_activation(step: Step) -> Step | None:
    if not (type(step) is Combined and step.drops is not None and step.activation == "none"):
        return None
    if step.biases or len(step.parts) != 1 or not step.parts[0].is_bare:
        return None
    before = _private_combination(step.parts[0])
    if before is None or before.drops is not None or before.residual is not None:
        return None
    return before._replace(drops=step.drops, residual=step.residual)


def residual_after_ending(step: Step) -> Step | None:
    if not (type(step) is Combined and step.is_sum and len(step.parts) == 2 and not step.biases):
        return None
    for ended, other in (step.parts, step.parts[::-1]):
        before = _private_combination(ended) if ended.is_bare and other.is_bare else None
        if before is not None and not before.is_sum and before.residual is None:
            return before._replace(residual=other.x)
    return None


RULES: tuple[Callable[[Step], Step | None], ...] = (
    sum_of_a_stack,
    product_with_aggregate,
    sum_of_sums,
    dropout_after_activation,
    residual_after_ending,
)


def rewrite(node: Node) -> None:
    """Its inputs must have been rewritten. An expression on edges has rules of its own."""
    for rule in RULES if node.form.account is None else ():
        step = None if node.step is None else rule(node.step)
        if step is not None:
            node.set_step(step)
