"""An expression's nodes. Each keeps the rows that have been computed, so none is computed twice."""

import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from edgewise.fusion.messages.account import Account
from edgewise.graph.rows import Rows, all_rows, exactly
from edgewise.ops.indexing.rows import TakeRows

Nested = TypeVar("Nested")


# What a node is: a named tuple, with its nodes and constants anywhere inside. No one else may hold
# the constants, since the program could write to them.
Step = tuple[object, ...]


class Computation(Protocol):
    """A step, or on edges a region of them."""

    def demands(self, rows: Rows) -> Iterator[tuple["Node", Rows]]:
        """The rows that it reads for these. It may leave out nodes that are whole."""

    def compute(self, rows: Rows) -> Tensor: ...


class Watcher(Protocol):
    """Stands for a tensor that the program holds, and whose gradient it could yet ask for."""

    def tapped(self, value: Tensor, rows: Rows) -> Tensor:
        """What other nodes are to read in place of these new rows."""

    def tapped_past(self, reader: "Node", value: Tensor, rows: Rows) -> Tensor:
        """Likewise for rows of `reader`, which depend on it but were computed without it."""

    def gradient_end(self) -> Tensor:
        """Where the gradient of all the rows can be sent."""


class Form(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype
    requires_grad: bool
    axis: int = 0  # along which the rows lie
    account: Account | None = None  # if its rows are fused as those of edges are


def leaves_of(value: object) -> list["Node | Tensor"]:
    found: list[Node | Tensor] = []
    items = [value]
    for item in items:
        if type(item) is Node or type(item) is Tensor:
            found.append(item)
        elif isinstance(item, tuple):
            items += item
    return found


def needs_gradient(leaf: "Node | Tensor") -> bool:
    return leaf.form.requires_grad if isinstance(leaf, Node) else leaf.requires_grad


def with_leaves(value: Nested, change: Callable[["Node | Tensor"], object]) -> Nested:
    if type(value) is Node or type(value) is Tensor:
        return change(value)  # type: ignore[arg-type, return-value]
    if not isinstance(value, tuple):
        return value
    items = [with_leaves(item, change) for item in value]
    return getattr(type(value), "_make", tuple)(items)  # type: ignore[return-value]


class Node:
    __slots__ = (
        "__weakref__",
        "consumers",
        "depth",
        "form",
        "inputs",
        "is_inference",
        "rows",
        "step",
        "value",
        "watcher",
    )

    def __init__(self, form: Form, step: Step | None) -> None:
        self.inputs: list[Node] = []
        self.form, self.is_inference = form, torch.is_inference_mode_enabled()
        self.consumers = 0  # the steps that read it, and have rows still to compute
        self.rows, self.value = Rows(0, form.shape[form.axis]), _NO_VALUE
        self.watcher: weakref.ref[Watcher] | None = None
        self.set_step(step)
        self.depth: int = 1 + max([each.depth for each in self.inputs], default=0)

    def __del__(self) -> None:
        for each in self.inputs:
            each.consumers -= 1

    def set_step(self, step: Step | None) -> None:
        inputs = [leaf for leaf in leaves_of(step) if type(leaf) is Node]
        for each in inputs:
            each.consumers += 1
        for each in self.inputs:
            each.consumers -= 1
        self.step, self.inputs = step, inputs

    @property
    def is_whole(self) -> bool:
        return self.step is None

    @property
    def has_rows(self) -> bool:
        return self.value is not _NO_VALUE

    def watched_by(self) -> Watcher | None:
        return None if self.watcher is None else self.watcher()

    def taken(self, rows: Rows) -> Tensor:
        """Rows that have been computed. It may be a view, or the value itself."""
        places, axis = rows.places_in(self.rows), self.form.axis
        if places is None:
            is_all = rows.size == self.rows.size
            return self.value if is_all else self.value.narrow(axis, 0, rows.size)
        return picked(self.value, places, axis)

    def add(self, rows: Rows, value: Tensor) -> None:
        """Takes rows that it did not have."""
        if self.has_rows:
            both = exactly(self.rows.marks() | rows.marks())
            order = torch.cat([self.rows.listed(), rows.listed()])
            value = torch.cat([self.value, value], self.form.axis)
            if not torch.equal(order, both.listed()):
                places = torch.empty_like(order)
                places[both.places_of(order)] = torch.arange(both.size, device="cpu")
                value = picked(value, places, self.form.axis)
            rows = both
        self.hold(rows, value)

    def hold(self, rows: Rows, value: Tensor) -> None:
        self.rows, self.value = rows, value
        if rows.is_whole:
            self.set_step(None)


_NO_VALUE = torch.empty(0, device="cpu")


def picked(value: Tensor, places: Tensor, axis: int = 0) -> Tensor:
    if axis == 0 and value.is_floating_point() and value.numel() > 0:
        return TakeRows(value, places).run()
    return value.index_select(axis, places)


def known(value: Tensor, axis: int = 0) -> Node:
    """The node of a tensor that nothing will write to."""
    node = Node(Form(value.shape, value.dtype, value.requires_grad, axis), None)
    node.hold(all_rows(value.shape[axis]), value)
    return node


def in_order(root: Node, is_open: Callable[[Node], bool]) -> list[Node]:
    """The open nodes that `root` reaches through open ones, each after its inputs."""
    order, seen, pending = [], {root}, [(root, iter(root.inputs))]
    while pending:
        node, inputs = pending[-1]
        following = next((each for each in inputs if each not in seen and is_open(each)), None)
        if following is None:
            order.append(node)
            pending.pop()
        else:
            seen.add(following)
            pending.append((following, iter(following.inputs)))
    return order
