"""Edges sorted on a CUDA device, once, and with no wait for it.

A call works on a private copy of its edges, which the backward pass reads too. All the copies of
one tensor share a plan for each direction. Whenever a plan is to serve another copy than its last,
one launch compares the two on the device, and sorts only if they differ.
"""

import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.cuda import NO_IDS, Argument, Ids, Segments, call, driver, ids, thread
from edgewise.graph import plans

_MOST_ENTRIES = 256
_BYTES_OF_AN_EDGE, _BYTES_OF_A_NODE = 40, 12
_NOTHING = None, None
_ALREADY_COPIED = (NO_IDS, None), NO_IDS, 0, -1


class Plan:
    """`segments` reads each edge's own row of an array, and `from_sources` its source's."""

    def __init__(
        self, new: Callable[[int], Tensor], rows: int, count: int, has_sources: bool
    ) -> None:
        """`new` gives so many int32."""
        ptr, order, owners = new(2 * rows + 2).view(torch.int64), new(count), new(count)
        sources, loops = (new(count), new(rows)) if has_sources else _NOTHING
        self.arrays = ptr, rows, count, order, owners, sources, loops
        self.segments = Segments(ptr, rows, count, order, owners)
        self.from_sources = Segments(ptr, rows, count, order, owners, sources)
        self.sorted_from: Tensor | None = None


class Copy:
    """Of `edge_index` or a 1-D index, in int32. A `side` is the row whose ends are sorted by."""

    def __init__(self, tensor: Tensor, sizes: tuple[int, ...], shared: list[Plan | None]) -> None:
        # Another object, since `tensor` is to own this one.
        self._ends, self.sizes, self._plans = tensor.detach(), sizes, shared
        self.count = tensor.shape[-1]
        self._inverse_degrees: dict[int, Tensor] = {}

    def _addresses(self, ends: Tensor | None, side: int) -> tuple[int | None, int | None]:
        if ends is None:
            return _NOTHING
        first = driver.address(ends)
        second = first + 4 * self.count if len(self.sizes) > 1 else None
        return (second, first) if side else (first, second)

    def plan(self, side: int, given: Argument = _ALREADY_COPIED) -> Plan:
        ends, plan = self._ends, self._plans[side]
        if plan is None:
            plan = self._plans[side] = Plan(
                ends.new_empty, self.sizes[side], self.count, len(self.sizes) > 1
            )
        if plan.sorted_from is not ends:
            before, plan.sorted_from = plan.sorted_from, None
            copies = self._addresses(ends, side), self._addresses(before, side)
            call("plan", ends.device, given, *copies, plan.arrays)
            plan.sorted_from = ends
        return plan

    def scales(self, side: int, replaces_loops: bool) -> tuple[Tensor, Tensor]:
        """For each node, 1 / degree and its square root."""
        ends, size = self._ends, self.sizes[side]
        found = ends.new_empty(size, dtype=torch.float32), ends.new_empty(size, dtype=torch.float32)
        call("degree_scales", ends.device, self.plan(side).arrays, replaces_loops, *found)
        return found

    def inverse_degrees(self, side: int) -> Tensor:
        if side in self._inverse_degrees:
            return self._inverse_degrees[side]
        inverses, _ = plans.outside_inference_mode(partial(self.scales, side, False))
        if not driver.is_capturing():  # A CUDA graph computes nothing until it is replayed.
            self._inverse_degrees[side] = inverses
        return inverses


class _Entry(NamedTuple):
    plans: list[Plan | None]
    size: int
    watcher: weakref.ref[torch.UntypedStorage]


_entries: dict[Hashable, _Entry] = {}  # least recently used first
# By the address of each of their rows, so that views of a copy find it too.
_copies: tuple[weakref.WeakValueDictionary[int, Copy], ...] = (
    weakref.WeakValueDictionary(),
    weakref.WeakValueDictionary(),
)


def _evict() -> None:
    held = 0
    for place, (key, entry) in enumerate(reversed(_entries.copy().items())):
        held += entry.size
        if place >= _MOST_ENTRIES or (place > 0 and not plans.is_affordable(held)):
            _entries.pop(key, None)


def _plans_for(given: Tensor, variant: Hashable, nodes: int) -> list[Plan | None]:
    """They last as long as the tensor. Which it is only says where equal contents are likely."""
    # A CUDA graph, the compiler's too, owns what is allocated in it, and replays without Python.
    if thread.is_in_registered_op or driver.is_capturing():
        return [None, None]
    key = driver.address(given), given.shape, driver.stream(given.device), variant
    if entry := _entries.pop(key, None):
        _entries[key] = entry
        return entry.plans
    watcher = weakref.ref(given.untyped_storage(), partial(_entries.pop, key))
    size = _BYTES_OF_AN_EDGE * given.shape[-1] + _BYTES_OF_A_NODE * nodes
    entry = _entries[key] = _Entry([None, None], size, watcher)
    _evict()
    return entry.plans


def _filled(
    tensor: Tensor,
    listed: tuple[Argument, Ids, int, int],
    sizes: tuple[int, int],
    side: int,
    shared: list[Plan | None],
) -> Tensor:
    copy = vars(tensor)["_copy"] = Copy(tensor, sizes, shared)
    copy.plan(side, listed)
    address = driver.address(tensor)
    _copies[0][address] = _copies[1][address + 4 * copy.count] = copy
    return tensor


def _new_edges(like: Tensor, count: int) -> Tensor:
    return like.new_empty(2, count, dtype=torch.int32)


def _listed(
    edges: Tensor, sizes: tuple[int, int], side: int, loops: int = -1
) -> tuple[Argument, Ids, int, int]:
    targets, sources = ids(edges, sizes[side], side), ids(edges, sizes[1 - side], 1 - side)
    return (targets, None), sources, edges.shape[1], loops


def _known(edges: Tensor, sizes: tuple[int, int]) -> Copy | None:
    copy = vars(edges).get("_copy")
    if copy is not None:
        return copy if copy.sizes == sizes else None
    copy = _copies[0].get(driver.address(edges))
    is_whole = copy and edges.shape[1] == copy.count and edges.stride() == (copy.count, 1)
    return copy if copy and is_whole and copy.sizes == sizes else None


def planned(edges: Tensor, sizes: tuple[int, int], side: int) -> Tensor:
    """A private copy, unless they are one already."""
    if _known(edges, sizes):
        return edges
    shared = _plans_for(edges, sizes, sum(sizes))
    return _filled(
        _new_edges(edges, edges.shape[1]), _listed(edges, sizes, side), sizes, side, shared
    )


def planned_for_good(edges: Tensor, sizes: tuple[int, int]) -> Tensor:
    """A copy with plans of its own, which nothing need confirm.

    All lie in one allocation, since the compiler's CUDA graphs look only at the copy's address.
    """
    count, taken = edges.shape[1], 0
    memory = edges.new_empty(8 * count + 3 * sum(sizes) + 16, dtype=torch.int32)

    def carved(size: int) -> Tensor:
        nonlocal taken
        begin, taken = taken, taken + size + size % 2
        return memory[begin : begin + size]

    tensor = carved(2 * count).view(2, count).detach()
    _filled(
        tensor, _listed(edges, sizes, 1), sizes, 1, [Plan(carved, n, count, True) for n in sizes]
    )
    copy_of(tensor, sizes, 1).plan(0)
    return tensor


def planned_with_loops(edges: Tensor, sizes: tuple[int, int], side: int, loops: int) -> Tensor:
    """So many loops follow the edges, whose own lead into one more node of `side`."""
    wider = sizes[0] + (side == 0), sizes[1] + (side == 1)
    shared = _plans_for(edges, (wider, side, loops), sum(sizes))
    tensor = _new_edges(edges, edges.shape[1] + loops)
    return _filled(tensor, _listed(edges, sizes, side, loops), wider, side, shared)


def planned_rows(ptr: Tensor, sources: Tensor, count: int) -> Tensor:
    """The edges of a CSR matrix of `count` columns, from its columns into its rows."""
    sizes = count, ptr.shape[0] - 1
    listed = (Ids(None, bound=sizes[1]), ptr.long()), ids(sources, count), sources.shape[0], -1
    tensor = _new_edges(sources, sources.shape[0])
    return _filled(tensor, listed, sizes, 1, _plans_for(sources, sizes, sum(sizes)))


def copy_of(edges: Tensor, sizes: tuple[int, int], side: int) -> Copy:
    return _known(edges, sizes) or vars(planned(edges, sizes, side))["_copy"]


def segments_of(index: Tensor, rows: int) -> Segments:
    """For a 1-D index."""
    address, count = driver.address(index), index.shape[0]
    for side, copies in enumerate(_copies):
        copy = copies.get(address)
        if copy and (count, rows, index.stride(0)) == (copy.count, copy.sizes[side], 1):
            return copy.plan(side).segments
    tensor = index.new_empty(count, dtype=torch.int32)
    copy = Copy(tensor, (rows,), _plans_for(index, rows, rows))
    return copy.plan(0, ((ids(index, rows), None), NO_IDS, count, -1)).segments
