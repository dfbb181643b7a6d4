"""Keeping a first layer's aggregate, for as long as its features and graph stay the same.

Equal features have one copy (`copies`), so that copy's identity stands for their contents.
"""

import weakref
from typing import NamedTuple

from torch import Tensor

from edgewise import _native
from edgewise.fusion.deferred import copies
from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.context import is_switched_on
from edgewise.fusion.deferred.ledger import Ledger
from edgewise.graph import plans
from edgewise.graph.blocks import count_receivers
from edgewise.graph.edges import Edges
from edgewise.graph.rows import Rows
from edgewise.ops.combination.composed import aggregated
from edgewise.ops.combination.terms import Neighbours

VARIABLE = "EDGEWISE_KEEP_AGGREGATES"
_MOST_KEPT = 4
_MOST_NEW_INPUTS = 2
_SAMPLED_SHARE = 0.6


class _Kept(NamedTuple):
    x: Tensor
    factors: tuple[Tensor | None, ...]
    rows: Rows
    aggregate: Tensor
    watcher: object  # It drops the entry when the program frees its features.


def looks_sampled(edges: Edges) -> bool:
    """In a sampled batch, the nodes of the last hop have no edges."""
    return count_receivers(edges) < _SAMPLED_SHARE * edges.num_targets


def could_keep(x: Tensor, edges: Edges) -> bool:
    size = x.nbytes + edges.num_targets * x.shape[1] * x.element_size()
    return is_switched_on(VARIABLE) and plans.is_affordable(size) and not looks_sampled(edges)


def may_keep(x: Tensor, adjacency: Adjacency) -> bool:
    learns = x.requires_grad or (adjacency.weight is not None and adjacency.weight.requires_grad)
    return not learns and copies.origin_of(x) is not None and could_keep(x, adjacency.edges)


def expects_same_input(ledger: Ledger) -> bool:
    """It does from the first call on, so that repeating a call repeats its rounding."""
    return ledger.new_inputs <= _MOST_NEW_INPUTS


def note_input(ledger: Ledger, x: Tensor) -> None:
    if expects_same_input(ledger):
        is_same = ledger.last_input is not None and ledger.last_input() is x
        ledger.new_inputs = 0 if is_same else ledger.new_inputs + 1
        ledger.last_input = weakref.ref(x)


def is_steady(x: Tensor, adjacency: Adjacency) -> bool:
    return expects_same_input(adjacency.ledger) and may_keep(x, adjacency)


def _are_same(left: Tensor | None, right: Tensor | None) -> bool:
    if left is None or right is None:
        return left is right
    return left is right or _native.have_same_bytes(left, right)


def kept(x: Tensor, adjacency: Adjacency, rows: Rows, neighbours: Neighbours) -> Tensor:
    edges, _, reduce, replaces_loops, *factors = adjacency
    plan, name = edges.plan(), ("aggregates", edges.reverse, reduce, replaces_loops)
    is_alive, key = weakref.ref(plan), id(x)

    def forget(_: object) -> None:
        if (owner := is_alive()) is not None:
            entries: list[_Kept] = plans.kept_with(owner, name, list)
            entries[:] = [entry for entry in entries if id(entry.x) != key]

    def is_it(entry: _Kept) -> bool:
        is_alike = entry.x is x and entry.rows.equals(rows)
        return is_alike and all(map(_are_same, entry.factors, factors))

    def compute() -> _Kept:
        origin = copies.origin_of(x)
        watcher = None if origin is None else weakref.ref(origin, forget)
        return _Kept(x, tuple(factors), rows, aggregated(neighbours, x), watcher)

    return plans.recent(plan, name, is_it, compute, _MOST_KEPT).aggregate
