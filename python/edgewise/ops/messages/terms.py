"""What is computed for each edge. A term is a row of `width` floats, and may be shared.

All the floats of an expression are plain CPU tensors of one dtype, which nothing will write to.
`composed` is each term's definition, down to its gradient at a kink: it takes the operands' rows,
[edges, width] or [1, width], and gives its own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.graph.indices import Index
from edgewise.ops.combination.terms import Drops
from edgewise.ops.dropout.rows import dropped_rows
from edgewise.ops.indexing.rows import TakeRows

_MOST_SLICES = 16

# Each takes x and two numbers.
UNARY: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "plus": lambda x, a, _: x + a,
    "times": lambda x, a, _: x * a,
    "over": lambda x, a, _: x / a,
    "power": lambda x, a, _: x.pow(a),
    "clamp": lambda x, low, high: x.clamp(low, high),
    "leaky_relu": lambda x, slope, _: functional.leaky_relu(x, slope),
    "elu": lambda x, alpha, _: functional.elu(x, alpha),
    "softplus": lambda x, beta, threshold: functional.softplus(x, beta, threshold),
    "relu": lambda x, *_: x.relu(),
    "silu": lambda x, *_: functional.silu(x),
    "gelu": lambda x, *_: functional.gelu(x),
    "gelu_tanh": lambda x, *_: functional.gelu(x, approximate="tanh"),
    "sigmoid": lambda x, *_: x.sigmoid(),
    "tanh": lambda x, *_: x.tanh(),
    "exp": lambda x, *_: x.exp(),
    "log": lambda x, *_: x.log(),
    "sqrt": lambda x, *_: x.sqrt(),
    "reciprocal": lambda x, *_: x.reciprocal(),
    "abs": lambda x, *_: x.abs(),
    "sin": lambda x, *_: x.sin(),
    "cos": lambda x, *_: x.cos(),
    "detach": lambda x, *_: x.detach(),
}
BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
}
# Each reduces the third of four dimensions.
FOLDS: dict[str, Callable[[Tensor], Tensor]] = {
    "sum": lambda x: x.sum(2),
    "amax": lambda x: x.amax(2),
    "amin": lambda x: x.amin(2),
    "norm": lambda x: torch.linalg.vector_norm(x, dim=2),
}


@dataclass(eq=False)
class Term:
    operands: tuple["Term", ...]
    width: int

    def composed(self, *rows: Tensor) -> Tensor:
        raise NotImplementedError

    def on(self, operands: tuple["Term", ...]) -> "Term":
        return self if operands == self.operands else replace(self, operands=operands)


@dataclass(eq=False)
class Read(Term):
    """The row of `table` [rows, width] that `index` names, or else that of the edge's number."""

    table: Tensor
    index: Index | None

    def composed(self, *rows: Tensor) -> Tensor:
        return self.table if self.index is None else TakeRows(self.table, self.index.ids).run()


@dataclass(eq=False)
class Constant(Term):
    """The same `row` [width] for every edge. It may be learned."""

    row: Tensor

    def composed(self, *rows: Tensor) -> Tensor:
        return self.row.unsqueeze(0)


@dataclass(eq=False)
class Unary(Term):
    name: str
    first: float = 0.0
    second: float = 0.0

    def composed(self, *rows: Tensor) -> Tensor:
        return UNARY[self.name](rows[0], self.first, self.second)


@dataclass(eq=False)
class Binary(Term):
    """Of two operands that have its width."""

    name: str

    def composed(self, *rows: Tensor) -> Tensor:
        return BINARY[self.name](*rows)


@lru_cache(maxsize=256)
def _slices_of(columns: tuple[int, ...]) -> list[slice]:
    starts = [i for i, column in enumerate(columns) if i == 0 or column != columns[i - 1] + 1]
    ends = [*starts[1:], len(columns)]
    return [slice(columns[i], columns[i] + end - i) for i, end in zip(starts, ends, strict=True)]


def picked_columns(rows: Tensor, columns: tuple[int, ...]) -> Tensor:
    slices = _slices_of(columns)
    if len(slices) > _MOST_SLICES:
        return rows.index_select(1, torch.tensor(columns, device=rows.device))
    parts = [rows if each == slice(0, rows.shape[1]) else rows[:, each] for each in slices]
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


@dataclass(eq=False)
class Arranged(Term):
    """Some `columns` of the operands side by side: a concatenation, a slice or a broadcast."""

    columns: tuple[int, ...]

    def composed(self, *rows: Tensor) -> Tensor:
        if len(rows) == 1:
            return picked_columns(rows[0], self.columns)
        count = max(each.shape[0] for each in rows)
        return picked_columns(torch.cat([each.expand(count, -1) for each in rows], 1), self.columns)


@dataclass(eq=False)
class Folded(Term):
    """The operand as [width / inner, any, inner], reduced along the middle."""

    name: str
    inner: int = 1

    def composed(self, *rows: Tensor) -> Tensor:
        return FOLDS[self.name](
            rows[0].unflatten(1, (self.width // self.inner, -1, self.inner))
        ).flatten(1)


@dataclass(eq=False)
class Product(Term):
    matrix: Tensor  # [width, the operand's width]
    bias: Tensor | None = None

    def composed(self, *rows: Tensor) -> Tensor:
        return functional.linear(rows[0], self.matrix, self.bias)


@dataclass(eq=False)
class Outer(Term):
    """The second operand times each column of the first in turn."""

    def composed(self, *rows: Tensor) -> Tensor:
        return (rows[0].unsqueeze(2) * rows[1].unsqueeze(1)).flatten(1)


@dataclass(eq=False)
class Dropped(Term):
    """`drops.rows`, if given, has the row that each edge takes in the mask."""

    drops: Drops

    def composed(self, *rows: Tensor) -> Tensor:
        return dropped_rows(rows[0], *self.drops)


def in_order(roots: Iterable[Term]) -> list[Term]:
    """Each term once, after its operands."""
    order: list[Term] = []
    seen: set[Term] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        term, is_ready = pending.pop()
        if is_ready:
            order.append(term)
        elif term not in seen:
            seen.add(term)
            pending.append((term, True))
            pending += [(operand, False) for operand in reversed(term.operands)]
    return order


def read(table: Tensor, index: Index | None = None) -> Read:
    return Read((), table.shape[1], table, index)


def constant(row: Tensor) -> Constant:
    return Constant((), row.shape[0], row)


def unary(name: str, x: Term, first: float = 0.0, second: float = 0.0) -> Unary:
    return Unary((x,), x.width, name, first, second)


def binary(name: str, left: Term, right: Term) -> Binary:
    return Binary((left, right), left.width, name)


def product(x: Term, matrix: Tensor, bias: Tensor | None = None) -> Product:
    return Product((x,), matrix.shape[0], matrix, bias)
