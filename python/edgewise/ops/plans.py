"""Plans: the C++ graphs behind edge tensors.

A plan owns a checked copy of its edges, and shows it as a tensor that keeps the plan alive. That
private tensor is what the primitives pass around, so a plan survives autograd and `torch.compile`
with no special type. Any other edge tensor goes through a cache.
"""

import os
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from edgewise import _native
from edgewise.ops.routing import is_eager_cpu
from edgewise.runtime import capsule

Derived = TypeVar("Derived")

_DEFAULT_CACHE_BYTES = 2 << 30
_ENTRY_OVERHEAD_BYTES = 4096


def _read_cache_limit() -> int:
    text = os.environ.get("EDGEWISE_CACHE_BYTES") or str(_DEFAULT_CACHE_BYTES)
    if not text.isdecimal():
        raise ValueError(f"EDGEWISE_CACHE_BYTES is {text!r}, but it must be a number of bytes")
    return int(text)


class _Entry(NamedTuple):
    plan: _native.Plan
    edges: Tensor
    watcher: weakref.ref[Any]


# There are no locks, which a fork could leave held: each step is one atomic dictionary operation.
_plans: weakref.WeakValueDictionary[Hashable, _native.Plan] = weakref.WeakValueDictionary()
_cache: dict[Hashable, _Entry] = {}  # least recently used first
_cache_limit = _read_cache_limit()


def _key(edges: Tensor, sources: int, targets: int) -> Hashable:
    return edges.data_ptr(), edges.shape[1], sources, targets


def _build(edge_index: Tensor, sources: int, targets: int) -> tuple[_native.Plan, Tensor]:
    plan = _native.Plan(capsule(edge_index), sources, targets)
    edges = _outside_inference_mode(lambda: torch.from_dlpack(plan.edges()))
    _plans[_key(edges, sources, targets)] = plan
    return plan, edges


def _outside_inference_mode(compute: Callable[[], Derived]) -> Derived:
    """What is kept may later be saved for a backward pass, which inference tensors cannot."""
    if not torch.is_inference_mode_enabled():
        return compute()
    with torch.inference_mode(False):
        return compute()


def _look_up(edge_index: Tensor, sources: int, targets: int) -> _Entry:
    key = _key(edge_index, sources, targets)
    entry = _cache.pop(key, None)
    # The address is only a hint: writes through NumPy or `.data` leave no other trace.
    if entry is not None and entry.plan.has_edges(capsule(edge_index)):
        _cache[key] = entry
        return entry
    watcher = weakref.ref(edge_index.untyped_storage(), lambda _, drop=_cache.pop: drop(key, None))  # type: ignore[misc]
    entry = _cache[key] = _Entry(*_build(edge_index, sources, targets), watcher)
    held = 0
    for cached_key, cached in reversed(_cache.copy().items()):
        size = cached.plan.max_bytes + _ENTRY_OVERHEAD_BYTES
        if held + size > _cache_limit:
            _cache.pop(cached_key, None)
        else:
            held += size
    return entry


def new_planned_edges(edge_index: Tensor, sources: int, targets: int) -> Tensor:
    return _build(edge_index, sources, targets)[1]


def cached_planned_edges(edge_index: Tensor, sources: int, targets: int) -> Tensor:
    return _look_up(edge_index, sources, targets).edges


def plan_of(edges: Tensor, sources: int, targets: int) -> _native.Plan:
    plan = _plans.get(_key(edges, sources, targets))
    return _look_up(edges, sources, targets).plan if plan is None else plan


def derived(
    edges: Tensor, sources: int, targets: int, name: Hashable, compute: Callable[[], Derived]
) -> Derived:
    """`compute()`, which depends on the edges alone, kept with their plan if they have one."""
    plan = _plans.get(_key(edges, sources, targets)) if is_eager_cpu(edges) else None
    if plan is None:
        return compute()
    kept: dict[Any, Any] = vars(plan).setdefault("derived", {})
    if name not in kept:
        kept[name] = _outside_inference_mode(compute)
    return kept[name]
