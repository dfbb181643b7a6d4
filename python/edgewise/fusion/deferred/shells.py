"""Gradients of a tensor that is read in part, and only afterwards made whole.

A program may read `out[:k]`, and then ask for the gradient of `out` or hook it. So a tensor that
it still holds gets a *shell*: the real tensor that it would become, with a place in autograd's
graph but no memory. Rows that are read pass a *tap*, which has an edge to them and one to the
shell. Their gradient takes the first edge, unless the shell has been handed to the program since.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from edgewise.fusion.deferred import context
from edgewise.fusion.deferred.evaluation import evaluate_whole
from edgewise.fusion.deferred.nodes import (
    Form,
    Node,
    Step,
    in_order,
    known,
    leaves_of,
    needs_gradient,
    with_leaves,
)
from edgewise.graph.rows import Rows

_RECIPE = "_edgewise_recipe"


@dataclass
class Exposure:
    """Shared by the shell of a tensor and those of its views."""

    has_happened: bool = False


class Recipe:
    """A node's expression as it is now, down to whole nodes and to those that have shells.

    It must not hold the node itself, whose rows lead back here through autograd's graph.
    """

    def __init__(self, root: Node) -> None:
        assert root.step is not None
        self._form, self._step = root.form, root.step
        self._inner: list[tuple[Node, Step]] = []
        self._ends: dict[int, Node | Tensor] = {}
        self._run: tuple[Tensor, list[Tensor]] | None = None
        for node in in_order(root, self._is_inner):
            for leaf in leaves_of(node.step):
                if type(leaf) is not Node or not self._is_inner(leaf):
                    self._ends[id(leaf)] = leaf
            if node is not root and node.step is not None:
                self._inner.append((node, node.step))
        self._learned = [leaf for leaf in self._ends.values() if needs_gradient(leaf)]

    @staticmethod
    def _is_inner(node: Node) -> bool:
        return node.form.requires_grad and not node.is_whole and node.watched_by() is None

    def gradient_ends(self) -> list[Tensor]:
        return [_gradient_end(leaf) if isinstance(leaf, Node) else leaf for leaf in self._learned]

    def run_afresh(self) -> tuple[Tensor, list[Tensor]]:
        """All the rows, on a graph of their own, and where that graph starts."""
        twins: dict[int, Node | Tensor] = dict(self._ends)
        starts = []
        for leaf in self._learned:
            if isinstance(leaf, Node):
                evaluate_whole(leaf)
            value = leaf.value if isinstance(leaf, Node) else leaf
            starts.append(start := value.view_as(value))
            twins[id(leaf)] = known(start, leaf.form.axis) if isinstance(leaf, Node) else start
        for node, step in self._inner:
            twins[id(node)] = Node(node.form, with_leaves(step, lambda leaf: twins[id(leaf)]))
        root = Node(self._form, with_leaves(self._step, lambda leaf: twins[id(leaf)]))
        twins.clear()
        evaluate_whole(root)
        return root.value, starts

    def run(self) -> tuple[Tensor, list[Tensor]]:
        if self._run is None:
            self._run = self.run_afresh()
        return self._run


def _gradient_end(node: Node) -> Tensor:
    watcher = node.watched_by()
    return node.value if node.is_whole or watcher is None else watcher.gradient_end()


class _Shell(torch.autograd.Function):
    """With no recipe, it stands for its one input."""

    @staticmethod
    def forward(ctx: Any, form: Form, recipe: Recipe | None, *ends: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        if recipe is not None:
            # Saved with a tensor, so that it is freed when autograd frees those.
            carrier = torch.empty(0, device="cpu")
            vars(carrier)[_RECIPE] = recipe
            ctx.save_for_backward(carrier)
        return torch.empty(form.shape, dtype=form.dtype, device="cpu")

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        if not (saved := ctx.saved_tensors):
            return None, None, grad
        recipe: Recipe = vars(saved[0])[_RECIPE]
        # A graph that joins the program's may be freed by its next backward pass.
        records = torch.is_grad_enabled()
        with context.lock:
            value, starts = context.as_at_the_call(
                False, recipe.run_afresh if records else recipe.run
            )
        grads = torch.autograd.grad(value, starts, grad, True, records, allow_unused=True)
        return None, None, *grads


class _Tap(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, value: Tensor, shell: Tensor, rows: Rows | None, axis: int, exposure: Exposure
    ) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.place = shell.shape, rows, axis, exposure
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        shape, rows, axis, exposure = ctx.place
        if grad is None or not exposure.has_happened:
            return grad, None, None, None, None
        if rows is not None and not rows.is_whole:
            grad = grad.new_zeros(shape).index_add(axis, rows.listed(), grad)
        return None, grad, None, None, None


def tap(value: Tensor, shell: Tensor, exposure: Exposure, rows: Rows | None, axis: int) -> Tensor:
    return _Tap.apply(value, shell, rows, axis, exposure)


def new_shell(form: Form, recipe: Recipe | None, ends: Sequence[Tensor]) -> Tensor:
    shell: Tensor = _Shell.apply(form, recipe, *ends)
    shell.untyped_storage().resize_(0)
    return shell


def view_of(shell: Tensor, size: int, view: Callable[[Tensor], Tensor]) -> Tensor:
    """torch makes no view of a tensor whose storage lacks its `size` bytes."""
    storage = shell.untyped_storage()
    storage.resize_(size)
    try:
        return view(shell)
    finally:
        storage.resize_(0)


def fill(shell: Tensor, value: Tensor) -> None:
    shell.untyped_storage().resize_(value.nbytes)
    shell.data.copy_(value.detach())
