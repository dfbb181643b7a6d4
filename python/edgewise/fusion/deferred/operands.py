"""Tensors as the operands of an expression, and an expression as a tensor."""

import weakref
from collections.abc import Iterable
from itertools import pairwise
from typing import TypeGuard

import torch
from torch import Tensor

from edgewise.dispatch.modes import has_plain_memory
from edgewise.fusion.deferred import cells, copies
from edgewise.fusion.deferred.cells import Slice, Whole, cell_of
from edgewise.fusion.deferred.nodes import Form, Node, Step, known
from edgewise.fusion.deferred.steps import Mapped
from edgewise.fusion.deferred.tensor import is_deferred, new_handle
from edgewise.fusion.messages.account import Account

_MOST_DEPTH = 256
# A program may collect outputs without reading them, and each would keep a copy of its input.
_MOST_PENDING = 256
_LEAST_BUDGET, _COPIES_IN_BUDGET = 256 << 20, 4

_copied: weakref.WeakSet[Node] = weakref.WeakSet()


def whole_of(value: object) -> Whole | None:
    """The cell of a tensor whose expression an op that is called now may extend."""
    cell = cell_of(value) if is_deferred(value) else None
    if not isinstance(cell, Whole) or cell.node.is_inference != torch.is_inference_mode_enabled():
        return None
    return cell if cell.node.depth < _MOST_DEPTH else None


def account_of(tensors: Iterable[object]) -> Account | None:
    """The first one's, if all that are deferred are on edges. What joins a layer's rows is not."""
    accounts = [cell.node.form.account for cell in map(whole_of, tensors) if cell is not None]
    return accounts[0] if accounts and all(accounts) else None


def is_in_order(tensor: Tensor) -> bool:
    """Whether its dimensions lie in memory in their order. A result would inherit any other."""
    if tensor.is_contiguous():
        return True
    steps = [
        step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1 and step
    ]
    return all(outer > inner for outer, inner in pairwise(steps))


def is_operand(value: object) -> TypeGuard[Tensor]:
    if is_deferred(value):
        return isinstance(cell_of(value), Slice) or whole_of(value) is not None
    return (
        isinstance(value, Tensor)
        and has_plain_memory(value)
        and not (value.is_nested or value.is_quantized or value.is_conj())
        and not (value.is_inference() and torch.is_grad_enabled())  # torch refuses to save it.
        and not (hasattr(value, "has_names") and value.has_names())
    )


def readable(tensor: Tensor) -> Tensor:
    """A plain tensor with its values, for an op that only reads them."""
    cell = cell_of(tensor) if is_deferred(tensor) else None
    if isinstance(cell, Slice):
        return cell.readable()
    if cell is not None:
        cells.force(tensor, "its use as a weight")
    return tensor


def constant_of(tensor: Tensor) -> Tensor:
    return copies.copy_of(readable(tensor))


def node_of(tensor: Tensor) -> Node:
    """For an operand whose rows lie along its first dimension, unless it says otherwise."""
    cell = whole_of(tensor)
    if cell is None:
        node = known(copies.shared_copy_of(readable(tensor)))
        _copied.add(node)
        return node
    if cell.requires_grad and not torch.is_grad_enabled():
        form = cell.node.form._replace(requires_grad=False)
        return Node(form, Mapped(Tensor.detach, (cell.node,)))
    return cell.node


def deferred(form: Form, step: Step) -> Tensor:
    return new_handle(Whole(Node(form, step)), form.shape, form.dtype)


def standing_for(node: Node) -> Tensor:
    return new_handle(Whole(node), node.form.shape, node.form.dtype)


def is_over_budget(least: int = 0) -> bool:
    sizes = {id(node.value): node.value.nbytes for node in list(_copied)}.values()
    budget = max(_LEAST_BUDGET, least, _COPIES_IN_BUDGET * max(sizes, default=0))
    return sum(sizes) > budget or len(cells.pending) > _MOST_PENDING


def may_hold(*tensors: Tensor) -> bool:
    """Or a loop that adds plain tensors to a deferred one would keep a copy of each."""
    if all(map(whole_of, tensors)):
        return True
    # Forcing a message would take this much.
    return not is_over_budget(max(each.nbytes * bool(account_of([each])) for each in tensors))


def stay_within_budget() -> None:
    for key in list(cells.pending):
        if not is_over_budget():
            return
        cell = cells.pending.get(key)
        # The rows of a message take more memory than its copies.
        if cell is not None and (not cell.node.form.account or len(cells.pending) > _MOST_PENDING):
            cells.force_family(cell, "the limit on unread results")
