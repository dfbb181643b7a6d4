"""Edges sorted on the device.

Only a private tensor keeps its plan. To confirm that any other is unchanged would take a wait for
the device, so it is planned at each call.
"""

import weakref
from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.cuda import NO_IDS, Ids, call, driver, ids, prefers_atomics


class Segments(NamedTuple):
    ptr: Tensor
    rows: int
    length: int
    order: Tensor | None = None
    sources: Ids = NO_IDS


class Plan:
    """`segments` reads each edge's own row of an array, and `from_sources` its source's."""

    def __init__(self, index: Tensor, rows: int, sources: Ids = NO_IDS) -> None:
        count = index.shape[0]
        ptr, order = (index.new_empty(size, dtype=torch.int64) for size in (rows + 1, count))
        in_order = None if sources is NO_IDS else index.new_empty(count, dtype=torch.int32)
        call("plan", index.device, ids(index, rows), sources, count, ptr, order, in_order)
        self.segments = Segments(ptr, rows, count, order)
        self.from_sources = Segments(ptr, rows, count, order, Ids(in_order, False, sources.bound))


_plans: weakref.WeakValueDictionary[Hashable, Plan] = weakref.WeakValueDictionary()


def _key(index: Tensor, rows: int) -> Hashable:
    return index.device, driver.address(index), index.shape[0], index.dtype, rows


def known(index: Tensor, rows: int) -> Plan | None:
    return _plans.get(_key(index, rows)) if index.is_contiguous() else None


def keep(edges: Tensor, sources: int, targets: int) -> None:
    """Plans both directions, for as long as `edges` lives. Nothing may write into it."""
    sides = (edges[0], sources), (edges[1], targets)
    plans = [Plan(*own, ids(*other)) for own, other in (sides, sides[::-1])]
    vars(edges)["_device_plans"] = plans
    if edges.shape[1] > 0:  # Empty tensors share an address.
        _plans.update({_key(*side): plan for side, plan in zip(sides, plans, strict=True)})


def planned(edges: Tensor, sources: int, targets: int) -> Tensor:
    """`edges`, or a private copy that has plans."""
    if known(edges[0], sources) and known(edges[1], targets):
        return edges
    edges = edges.clone(memory_format=torch.contiguous_format)
    keep(edges, sources, targets)
    return edges


def takes_atomics(index: Tensor, rows: int, how: str, width: int) -> bool:
    return (
        how in ("sum", "mean")
        and not torch.are_deterministic_algorithms_enabled()
        and prefers_atomics(width)
        and known(index, rows) is None
    )
