"""Which of the nodes under a message are computed together with it, and never stored.

One that the program still holds, or that another expression reads, may be needed again. It is
stored if computing it twice would cost more.
"""

from collections import Counter

import torch

from edgewise.fusion.deferred.combined import Combined
from edgewise.fusion.deferred.edge_steps import Gathered, Normalized, Scattered, Softmaxed
from edgewise.fusion.deferred.nodes import Node, in_order
from edgewise.fusion.deferred.steps import Mapped
from edgewise.fusion.messages.costs import MOST_INPUTS_TO_REPEAT
from edgewise.fusion.messages.kernels import MOST_HEADS

DTYPES = (torch.float32, torch.float64)

_MOST_OPS_TO_REPEAT = 8
_MOST_DEPTH = 24  # The rewrites recurse.
_ARRANGING = frozenset({"cat", "concat", "stack", "strided", "repeat", "add", "sub"})
_PRODUCTS = frozenset({"linear", "matmul", "bmm"})


def name_of(step: Mapped) -> str:
    return step.function.__name__.strip("_")


def width_of(node: Node) -> int:
    return node.form.shape[1:].numel()


def is_fusable(node: Node) -> bool:
    form = node.form
    return (
        form.account is not None
        and not node.is_whole
        and type(node.step) is not Scattered
        and form.dtype in DTYPES
        and form.axis == 0
        and width_of(node) > 0
        and all(each.form.axis == 0 for each in node.inputs)
    )


def rows_read_by(node: Node) -> list[Node]:
    """The inputs that have a row for each of its edges."""
    return [] if type(node.step) is Gathered else node.inputs


def _is_product(node: Node) -> bool:
    step = node.step
    if type(step) is Combined:
        return any(part.matrix is not None for part in step.parts)
    return type(step) is Mapped and name_of(step) in _PRODUCTS


def _is_linear(node: Node) -> bool:
    step = node.step
    if type(step) is Combined:
        return step.is_sum
    return type(step) is Mapped and (name_of(step) in _ARRANGING or name_of(step) == "linear")


def _separable(order: list[Node]) -> set[Node]:
    """Those that the rewrites can split into a row for each end, and a narrow rest."""
    found: set[Node] = set()
    for node in order:
        inputs = rows_read_by(node)
        fit = all(each in found or width_of(each) <= MOST_INPUTS_TO_REPEAT for each in inputs)
        if not inputs or (fit and _is_linear(node)):
            found.add(node)
    return found


def _inputs_on_edges(node: Node, separable: set[Node]) -> int:
    """Of a product that stays there, or else 0."""
    inputs = rows_read_by(node) if _is_product(node) else []
    return max((width_of(each) for each in inputs if each not in separable), default=0)


def widest_product(inner: list[Node]) -> int:
    separable = _separable(inner)
    return max(_inputs_on_edges(node, separable) for node in inner)


def _efforts(order: list[Node]) -> dict[Node, int]:
    """Roughly in ops on the edges."""
    efforts, separable = dict[Node, int](), _separable(order)
    for node in order:
        inputs, is_wide = (
            rows_read_by(node),
            _inputs_on_edges(node, separable) > MOST_INPUTS_TO_REPEAT,
        )
        is_costly = is_wide or type(node.step) in (Softmaxed, Normalized)
        own = _MOST_OPS_TO_REPEAT + 1 if is_costly else int(node not in separable)
        # A narrow one is the place to cut at, so what reads it starts afresh.
        below = [efforts.get(each, 0) for each in inputs if width_of(each) > MOST_HEADS]
        efforts[node] = own + sum(below)
    return efforts


def _is_held(node: Node) -> bool:
    return node.watched_by() is not None


def _is_read_later(node: Node) -> bool:
    """A gradient that must pass such a tensor after all takes the slow way."""
    account = node.form.account
    return (
        node.form.requires_grad and _is_held(node) and account is not None and account.is_read_late
    )


def inner_nodes(message: Node, dtype: torch.dtype, is_root: bool) -> list[Node]:
    """Each after its inputs. Unless the message is the root, it is read once, by the root."""

    def is_open(node: Node) -> bool:
        return is_fusable(node) and not node.has_rows and node.form.dtype == dtype

    if not (is_root or is_open(message)):
        return []
    order = in_order(message, is_open)
    efforts, depths = _efforts(order), {message: 0}
    readers, under_shared, inner = Counter({message: 1}), set[Node](), []
    for node in reversed(order):
        if node not in depths:
            continue
        is_shared = _is_held(node) or node.consumers > readers[node] or node in under_shared
        if is_root and node is message:
            is_shared = False
        elif depths[node] > _MOST_DEPTH or _is_read_later(node):
            continue
        if is_shared and efforts[node] > _MOST_OPS_TO_REPEAT:
            continue
        inner.append(node)
        for each in rows_read_by(node):
            readers[each] += 1
            depths[each] = max(depths.get(each, 0), depths[node] + 1)
        under_shared.update(rows_read_by(node) if is_shared else ())
    return inner[::-1]
