"""A message's dimensions, as columns of one flat row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from math import prod

import numpy as np

from edgewise.ops.messages.terms import Arranged, Binary, Term

Shape = tuple[int, ...]
Columns = tuple[int, ...]

_cached = lru_cache(maxsize=512)


@dataclass(eq=False)
class Shaped:
    """A tensor with a row for each edge. `shape` leaves that first dimension out."""

    term: Term
    shape: Shape


@_cached
def all_columns(width: int) -> Columns:
    return tuple(range(width))


def _numbered(shape: Shape, first: int = 0) -> np.ndarray:
    return np.arange(first, first + prod(shape)).reshape(shape)


@_cached
def broadcast_columns(shape: Shape, larger: Shape) -> Columns:
    return tuple(np.broadcast_to(_numbered(shape), larger).ravel().tolist())


@_cached
def tiled_columns(shape: Shape, times: Shape) -> Columns:
    return tuple(np.tile(_numbered(shape), times).ravel().tolist())


@_cached
def joined_columns(shapes: tuple[Shape, ...], dim: int) -> Columns:
    firsts = accumulate(map(prod, shapes), initial=0)
    return tuple(np.concatenate(list(map(_numbered, shapes, firsts)), dim).ravel().tolist())


@_cached
def strided_columns(shape: Shape, strides: Shape, offset: int) -> Columns:
    columns = np.array(offset)
    for size, stride in zip(shape, strides, strict=True):
        columns = np.add.outer(columns, stride * np.arange(size))
    return tuple(columns.ravel().tolist())


@_cached
def chained(inner: tuple[tuple[Columns, int], ...], outer: Columns) -> Columns:
    """`outer` picks from several arrangements, each given with the width that it picks from."""
    firsts = accumulate((width for _, width in inner), initial=0)
    shifted = [np.add(columns, first) for (columns, _), first in zip(inner, firsts, strict=False)]
    return tuple(np.concatenate(shifted)[list(outer)].tolist())


def arranged(operands: Sequence[Term], columns: Columns) -> Term:
    """An arrangement of arrangements becomes one, and one that changes nothing is left out."""
    if any(type(each) is Arranged for each in operands):
        inner = [
            (each.columns, each.operands)
            if type(each) is Arranged
            else (all_columns(each.width), (each,))
            for each in operands
        ]
        widths = [sum(each.width for each in its_own) for _, its_own in inner]
        columns = chained(tuple(zip([own for own, _ in inner], widths, strict=True)), columns)
        operands = [each for _, its_own in inner for each in its_own]
    if len(operands) == 1 and columns == all_columns(operands[0].width):
        return operands[0]
    return Arranged(tuple(operands), len(columns), columns)


def side_by_side(operands: Sequence[Term]) -> Term:
    return arranged(operands, all_columns(sum(each.width for each in operands)))


def broadcast(x: Shaped, shape: Shape) -> Term:
    return x.term if x.shape == shape else arranged([x.term], broadcast_columns(x.shape, shape))


def repeated_in(term: Term) -> Term | None:
    """The term, such as a weight for each head, whose columns this repeats, one after another."""
    if type(term) is not Arranged or len(term.operands) != 1:
        return None
    heads = term.operands[0].width
    times, rest = divmod(term.width, heads)
    is_spread = rest == 0 and term.columns == broadcast_columns((heads, 1), (heads, times))
    return term.operands[0] if is_spread else None


def factors_of(term: Term) -> list[tuple[Term, Term]]:
    """In both orders, if it is an elementwise product."""
    if type(term) is not Binary or term.name != "mul":
        return []
    left, right = term.operands
    return [(left, right), (right, left)]
