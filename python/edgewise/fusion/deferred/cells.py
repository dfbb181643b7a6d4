"""The state behind each deferred tensor, and how that object becomes a plain tensor.

A tensor and its views are a family, and become plain together, so that they share memory.
"""

import weakref
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from edgewise.fusion.deferred import context, shells
from edgewise.fusion.deferred.combined import Combined
from edgewise.fusion.deferred.edge_steps import Scattered
from edgewise.fusion.deferred.evaluation import evaluate_whole
from edgewise.fusion.deferred.ledger import blaming
from edgewise.fusion.deferred.nodes import Node
from edgewise.fusion.deferred.shells import Exposure, Recipe
from edgewise.fusion.deferred.steps import Mapped
from edgewise.graph.rows import Rows, all_rows

View = Callable[[Tensor], Tensor]

_CELL = "_edgewise_cell"
_set_class = vars(object)["__class__"].__set__
_attributes_of = vars(Tensor)["__dict__"].__get__

# Those that head a family, oldest first.
pending: weakref.WeakValueDictionary[int, "Whole"] = weakref.WeakValueDictionary()


def cell_of(handle: Tensor) -> "Cell | None":
    """None once it is plain. Without the lock, another thread may make it so at any time."""
    return _attributes_of(handle).get(_CELL)


class Cell:
    """`view` takes it from its parent's tensor. The program's object is its *handle*."""

    requires_grad: bool

    def __init__(self, parent: "Cell | None", view: View) -> None:
        self.parent, self._view, self._is_recorded = parent, view, torch.is_grad_enabled()
        self.children: weakref.WeakSet[Cell] = weakref.WeakSet()
        self.exposure: Exposure = Exposure() if parent is None else parent.exposure
        self.shell: Tensor | None = None
        self.handle: Callable[[], Tensor | None] = lambda: None
        if parent is not None:
            parent.children.add(self)

    def view(self, base: Tensor) -> Tensor:
        """torch restricts writes to a view that was taken while gradients were off."""
        with torch.set_grad_enabled(self._is_recorded):
            return self._view(base)

    def attach(self, handle: Tensor) -> None:
        if (before := cell_of(handle)) is not None:  # It has been written to in place.
            before.handle = lambda: None
        _attributes_of(handle)[_CELL] = self
        self.handle = weakref.ref(handle, partial(_release_lone_slice, weakref.ref(self)))

    def family(self) -> Iterator["Cell"]:
        """It and its views, each after its parent."""
        yield self
        for child in list(self.children):
            yield from child.family()

    def lineage(self) -> list["Cell"]:
        return [self] if self.parent is None else [*self.parent.lineage(), self]

    def head(self) -> "Cell":
        """The family's first, or a slice of it, if the program can reach no other rows."""
        lineage = self.lineage()
        for cell in lineage:
            if isinstance(cell, Slice):
                return cell
            if cell.handle() is not None or len(cell.children) != 1:
                break
        return lineage[0]

    def blank(self) -> Tensor:
        """With the layout that it will have, and no memory."""
        assert self.parent is not None
        return self._view(self.parent.blank())

    def gradient_end(self) -> Tensor:
        if self.shell is None:
            assert self.parent is not None
            first = self.lineage()[0].gradient_end()
            self.shell = shells.view_of(self.parent.gradient_end(), first.nbytes, self.view)
        return self.shell

    def plain_family(self) -> dict["Cell", Tensor]:
        """For a head: what each of the family becomes."""
        raise NotImplementedError


class Whole(Cell):
    """A tensor, or a view that has all its rows."""

    def __init__(self, node: Node, parent: Cell | None = None, view: View = lambda x: x) -> None:
        super().__init__(parent, view)
        self.node, self.requires_grad = node, node.form.requires_grad
        self.recipe: Recipe | None = None
        self.partial_reads = 0
        node.watcher = weakref.ref(self)
        if parent is None:
            pending[id(self)] = self

    def tapped(self, value: Tensor, rows: Rows) -> Tensor:
        if not self.requires_grad:
            return value
        form = self.node.form
        if self.parent is None and self.shell is None and rows.is_whole:
            self.shell = shells.new_shell(form, None, [value])
        return shells.tap(value, self.gradient_end(), self.exposure, rows, form.axis)

    def tapped_past(self, reader: Node, value: Tensor, rows: Rows) -> Tensor:
        recipe = Recipe(reader)
        shell = shells.new_shell(reader.form, recipe, recipe.gradient_ends())
        return shells.tap(value, shell, self.exposure, rows, reader.form.axis)

    def blank(self) -> Tensor:
        if self.parent is not None:
            return super().blank()
        return torch.empty(self.node.form.shape, dtype=self.node.form.dtype, device="meta")

    def gradient_end(self) -> Tensor:
        if self.parent is None and self.shell is None:
            self.recipe = Recipe(self.node)
            self.shell = shells.new_shell(self.node.form, self.recipe, self.recipe.gradient_ends())
        return super().gradient_end()

    def _handed_over(self) -> Tensor:
        """For a node that nothing has read yet. Its consumers go on with a copy."""
        node = self.node
        is_fresh = node.form.account is not None or isinstance(
            node.step, (Combined, Mapped, Scattered)
        )
        is_saved = self.requires_grad and not is_fresh
        node.watcher = None
        try:
            evaluate_whole(node)
        finally:
            node.watcher = weakref.ref(self)
        value = node.value.clone() if is_saved else node.value
        if node.consumers:
            node.hold(node.rows, value.clone())
        return value

    def _completed_by(self, recipe: Recipe) -> None:
        """The backward pass will need the recipe's graph, so the rest comes from that too."""
        node, shell = self.node, self.gradient_end()
        shells.fill(shell, recipe.run()[0])
        if node.has_rows:
            shell.data.index_copy_(node.form.axis, node.rows.listed(), node.value.detach())
        elif node.form.account is not None:
            node.form.account.is_read_late = True
        if node.consumers:
            rows = all_rows(node.rows.total)
            node.hold(rows, self.tapped(shell.detach().clone(), rows))

    def _plain(self) -> Tensor:
        node = self.node
        if not node.has_rows and self.shell is None:
            return self._handed_over()
        if self.recipe is not None and not node.is_whole:
            self._completed_by(self.recipe)
            return self.gradient_end()
        evaluate_whole(node)
        if self.shell is None:
            return node.value.clone()
        shells.fill(self.shell, node.value)
        return self.shell

    def plain_family(self) -> dict[Cell, Tensor]:
        return context.as_at_the_call(self.node.is_inference, self._plain_family)

    def _plain_family(self) -> dict[Cell, Tensor]:
        _, *views = self.family()
        wholes = [cell for cell in views if isinstance(cell, Whole)]
        for whole in wholes:
            if whole.node.consumers:  # Their gradients must pass its shell.
                evaluate_whole(whole.node)
        tensors: dict[Cell, Tensor] = {self: self._plain()}
        for cell in views:
            assert cell.parent is not None
            tensors[cell] = cell.view(tensors[cell.parent]) if cell.shell is None else cell.shell
        for whole in (self, *wholes):
            whole.node.watcher = None
        self.exposure.has_happened = True
        return tensors


class Slice(Cell):
    """A view of rows that have been computed. `own` has them in memory of their own."""

    def __init__(self, own: Tensor, parent: Cell, view: View) -> None:
        super().__init__(parent, view)
        self.own, self.requires_grad = own, own.requires_grad

    def readable(self) -> Tensor:
        """For an op that neither writes to it nor returns a view of it."""
        if not (self.requires_grad and torch.is_grad_enabled()):
            return self.own
        return shells.tap(self.own, self.gradient_end(), self.exposure, None, 0)

    def plain_family(self) -> dict[Cell, Tensor]:
        return {cell: cell.own for cell in self.family() if isinstance(cell, Slice)}


def _take_over(handle: Tensor, tensor: Tensor) -> None:
    try:
        torch._C._swap_tensor_impl(handle, tensor)
    except RuntimeError:  # A profiler that records shapes has a weak reference to each operand.
        view = context.as_at_the_call(tensor.is_inference(), partial(tensor.view_as, tensor))
        torch._C._swap_tensor_impl(handle, view)


def _make_plain(head: Cell) -> None:
    handles = {cell: cell.handle() for cell in head.family()}
    for cell, tensor in head.plain_family().items():
        if (handle := handles.get(cell)) is not None:
            # In this order, another thread that finds it half changed waits for the lock.
            del _attributes_of(handle)[_CELL]
            _take_over(handle, tensor)
            _set_class(handle, Tensor)
    for cell in handles:
        cell.handle, cell.parent = (lambda: None), None
        pending.pop(id(cell), None)


def force(handle: Tensor, cause: str) -> None:
    """Afterwards it is a plain tensor. `cause` is what the report calls the op."""
    with context.lock:
        if (cell := cell_of(handle)) is not None:
            force_family(cell.head(), cause)


def force_family(head: Cell, cause: str) -> None:
    with context.lock, blaming(cause) as blamed:
        if isinstance(head, Whole) and head.node.form.account and not head.node.is_whole:
            head.node.form.account.stop(blamed)
        _make_plain(head)


def force_pending(cause: str) -> None:
    for cell in list(pending.values()):
        force_family(cell, cause)


def _release_lone_slice(dying: "weakref.ref[Cell]", _: object) -> None:
    """Or `rows.append(out[:k])` would keep the whole expression of each batch."""
    cell = dying()
    if cell is None or not (cell.children or cell.parent) or not context.lock_if_idle():
        return
    try:
        while cell.parent is not None and not cell.children and cell.handle() is None:
            cell.parent.children.discard(cell)
            cell = cell.parent
        *_, last = cell.family()
        if isinstance(head := last.head(), Slice):
            _make_plain(head)
    finally:
        context.lock.release()
