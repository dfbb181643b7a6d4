"""A row-wise function of an edge's one end is computed for each node, where that is cheaper."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.fusion.messages import costs
from edgewise.fusion.messages.setting import Setting
from edgewise.fusion.messages.terms import Softmax, Standardized
from edgewise.graph.indices import Index
from edgewise.ops.messages.terms import (
    Arranged,
    Constant,
    Dropped,
    Product,
    Read,
    Term,
    in_order,
    read,
)


class End(NamedTuple):
    """An index, and the rows of the tables that it is read from."""

    ids: Index
    rows: int

    def __hash__(self) -> int:
        return hash(self.ids)  # In compiled code, `rows` may be a symbol.


def _is_linear(term: Term) -> bool:
    return all(type(each) in (Read, Arranged, Product) for each in in_order([term]))


class Nodes:
    """Which terms depend on one end alone, and their values for each node there."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._ends: dict[Term, End | None] = {}
        self._rows: dict[tuple[Term, bool], Tensor] = {}

    def end_of(self, term: Term) -> End | None:
        if term not in self._ends:
            self._ends[term] = self._found_end(term)
        return self._ends[term]

    def _found_end(self, term: Term) -> End | None:
        if type(term) is Read:
            return None if term.index is None else End(term.index, term.table.shape[0])
        if type(term) in (Dropped, Softmax, Standardized):
            return None
        ends = [self.end_of(each) for each in term.operands if type(each) is not Constant]
        return ends[0] if ends and all(end == ends[0] for end in ends) else None

    def rows_of(self, term: Term, end: End, is_checked: bool = False) -> Tensor:
        """`is_checked` promises that a result which is not finite will not be used."""
        return self._computed(term, end, is_checked and _is_linear(term))

    def _computed(self, term: Term, end: End, keeps_unread: bool) -> Tensor:
        key = term, keeps_unread
        if key not in self._rows:
            if type(term) is not Read:
                rows = term.composed(
                    *[self._computed(each, end, keeps_unread) for each in term.operands]
                )
            else:
                rows = term.table if keeps_unread else self._without_unread(term.table, end)
            self._rows[key] = rows
        return self._rows[key]

    def _without_unread(self, table: Tensor, end: End) -> Tensor:
        """A row that no edge reads may have a NaN, or no derivative. One that is read stands in."""
        is_read = end.ids.counts(end.rows) > 0
        if self.setting.may_reorder and is_read.all():
            return table
        return torch.where(
            is_read.unsqueeze(1), table, table.detach().index_select(0, end.ids.ids[:1])
        )


class _Cost(NamedTuple):
    least: float
    on_a_node: float  # of computing the term for one
    moves: bool


def _costs_of(order: list[Term], nodes: Nodes) -> dict[Term, _Cost]:
    found: dict[Term, _Cost] = {}
    edges = costs.estimated(nodes.setting.num_edges)
    for term in order:
        end, operands = nodes.end_of(term), [found[each] for each in term.operands]
        staying = edges * costs.on_an_edge(term) + sum(each.least for each in operands)
        work = costs.on_a_node(term) + sum(each.on_a_node for each in operands)
        rows = 0 if end is None else costs.estimated(end.rows)
        moving = rows * work + edges * costs.READ * term.width
        moves = bool(term.operands) and end is not None and moving < staying
        found[term] = _Cost(moving if moves else staying, work, moves)
    return found


def _described(term: Term) -> list[str]:
    names = [
        "linear" if type(each) is Product else getattr(each, "name", "")
        for each in in_order([term])
    ]
    return [name for name in names if name]


def moved(root: Term, nodes: Nodes) -> Term:
    order = in_order([root])
    if all(not term.operands or nodes.end_of(term) is None for term in order):
        return root
    return _with_moves(root, nodes, _costs_of(order, nodes), {})


def _with_moves(term: Term, nodes: Nodes, found: dict[Term, _Cost], new: dict[Term, Term]) -> Term:
    """As a closure it would be a cycle, and keep the tables until the collector ran."""
    if term not in new:
        if found[term].moves and (end := nodes.end_of(term)) is not None:
            new[term] = read(nodes.rows_of(term, end), end.ids)
            if names := _described(term):
                nodes.setting.moved(f"a function of one end ({', '.join(dict.fromkeys(names))})")
        else:
            operands = [_with_moves(each, nodes, found, new) for each in term.operands]
            new[term] = term.on(tuple(operands))
    return new[term]
