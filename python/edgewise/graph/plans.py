"""Plans: the C++ graphs behind edge tensors.

A plan owns a checked copy of its edges, and shows it as a tensor that keeps the plan alive. That
private tensor is what the primitives pass around, so a plan survives autograd and `torch.compile`
with no special type. Any other edge tensor goes through a cache.
"""

import os
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.modes import is_eager_cpu

Derived = TypeVar("Derived")

_DEFAULT_CACHE_BYTES = 4 << 30
_MAX_ENTRIES = 64
_MAX_UNWATCHED_ENTRIES = 8
_SAMPLED_EDGES = 8
# All the plans under this share of the limit add up to 1/64 of it.
_NEGLIGIBLE_SHARE = 1 / _MAX_ENTRIES**2


def _read_cache_limit() -> int:
    text = os.environ.get("EDGEWISE_CACHE_BYTES") or str(_DEFAULT_CACHE_BYTES)
    if not text.isdecimal():
        raise ValueError(f"EDGEWISE_CACHE_BYTES is {text!r}, but it must be a number of bytes")
    return int(text)


class _Entry(NamedTuple):
    plan: _native.Plan
    edges: Tensor
    watcher: weakref.ref[torch.UntypedStorage] | None
    known_bytes: int


# There are no locks, which a fork could leave held: each step is one atomic dictionary operation.
_plans: weakref.WeakValueDictionary[Hashable, _native.Plan] = weakref.WeakValueDictionary()
_cache: dict[Hashable, _Entry] = {}  # least recently used first
_cache_limit = _read_cache_limit()


def _key(edges: Tensor, sources: int, targets: int) -> Hashable:
    return edges.data_ptr(), edges.shape[1], sources, targets


def build(edge_index: Tensor, sources: int, targets: int) -> tuple[_native.Plan, Tensor]:
    plan = _native.Plan(edge_index, sources, targets)
    return plan, edges_of(plan)


def edges_of(plan: _native.Plan) -> Tensor:
    edges = outside_inference_mode(lambda: torch.from_dlpack(plan.edges()))
    _plans[_key(edges, plan.num_sources, plan.num_targets)] = plan
    vars(edges)["_planned_for"] = plan.num_sources, plan.num_targets
    return edges


def _watcher(edge_index: Tensor, key: Hashable) -> weakref.ref[torch.UntypedStorage]:
    return weakref.ref(edge_index.untyped_storage(), partial(_cache.pop, key))


def adopt(edge_index: Tensor, plan: _native.Plan) -> None:
    """Caches a plan that was made elsewhere, of the first `plan.num_edges` of these edges."""
    key = edge_index.data_ptr(), plan.num_edges, plan.num_sources, plan.num_targets
    _cache[key] = _Entry(plan, edges_of(plan), _watcher(edge_index, key), plan.bytes)
    _evict()


def outside_inference_mode(compute: Callable[[], Derived]) -> Derived:
    """What is kept may later be saved for a backward pass, which inference tensors cannot."""
    if not torch.is_inference_mode_enabled():
        return compute()
    with torch.inference_mode(False):
        return compute()


def _size_of(value: object) -> int:
    if isinstance(value, (list, tuple)):
        return sum(map(_size_of, value))
    if isinstance(value, _native.Plan):
        return _bytes_of(value)
    return value.nbytes if isinstance(value, Tensor) else 0


def _bytes_of(plan: _native.Plan) -> int:
    kept = vars(plan).get("derived")
    return plan.bytes + _size_of(list(kept.values())) if kept else plan.bytes


def _evict() -> None:
    held = kept = unwatched = 0
    for key, entry in reversed(_cache.copy().items()):
        is_watched = entry.watcher is not None and entry.watcher() is not None
        unwatched += not is_watched
        has_room = is_watched or unwatched <= _MAX_UNWATCHED_ENTRIES
        size = _bytes_of(entry.plan)
        if has_room and kept < _MAX_ENTRIES and held + size <= _cache_limit:
            held, kept = held + size, kept + 1
        else:
            _cache.pop(key, None)


def _make_room_for(plan: _native.Plan) -> None:
    """Measuring every plan would take longer than a layer on a small graph."""
    if _bytes_of(plan) > _cache_limit * _NEGLIGIBLE_SHARE:
        _evict()
    elif len(_cache) > _MAX_ENTRIES:
        for key in list(_cache)[:-_MAX_ENTRIES]:
            _cache.pop(key, None)


def _look_up(
    key: Hashable, edge_index: Tensor, sources: int, targets: int, watches: bool
) -> _Entry:
    """With `watches`, a new entry lasts only as long as the tensor."""
    entry = _cache.pop(key, None)
    # The key is only a hint: writes through NumPy or `.data` leave no other trace.
    if entry is None or not entry.plan.has_edges(edge_index):
        watcher = _watcher(edge_index, key) if watches else None
        entry = _Entry(*build(edge_index, sources, targets), watcher, -1)
    return _keep(key, entry)


def _keep(key: Hashable, entry: _Entry) -> _Entry:
    _cache[key] = entry
    # A plan grows as it is used.
    if entry.known_bytes != (size := entry.plan.bytes):
        _cache[key] = _Entry(entry.plan, entry.edges, entry.watcher, size)
        if entry.watcher is None and entry.known_bytes < 0:
            _evict()
        else:
            _make_room_for(entry.plan)
    return entry


def cached_planned_edges(edge_index: Tensor, sources: int, targets: int) -> Tensor:
    if vars(edge_index).get("_planned_for") == (sources, targets):  # a plan's own, private tensor
        return edge_index
    return _look_up(_key(edge_index, sources, targets), edge_index, sources, targets, True).edges


def cached_plan(edge_index: Tensor, sources: int, targets: int) -> _native.Plan:
    """The plan of a caller's own tensor, in one look-up."""
    return _look_up(_key(edge_index, sources, targets), edge_index, sources, targets, True).plan


def plan_of(edges: Tensor, sources: int, targets: int) -> _native.Plan:
    plan = _plans.get(_key(edges, sources, targets))
    if plan is not None:
        return plan
    return _by_contents(edges, sources, targets).plan


def planned_copy(edges: Tensor, sources: int, targets: int) -> Tensor:
    """The planned form of edges that were just copied from another device."""
    return _by_contents(edges, sources, targets).edges if is_eager_cpu(edges) else edges


def _by_contents(edges: Tensor, sources: int, targets: int) -> _Entry:
    """Compiled code and copies put the same edges in ever new tensors, so they go by a sample."""
    sample = edges[:, :: 1 + edges.shape[1] // _SAMPLED_EDGES].flatten().tolist()
    key = tuple(sample), edges.shape[1], sources, targets
    return _look_up(key, edges, sources, targets, False)


def planned_rows(ptr: Tensor, sources: Tensor, count: int) -> Tensor:
    """The planned edges of a CSR matrix of `count` columns, from its columns into its rows."""
    # A sample, since code that edits a matrix's values often builds its indices anew.
    sample = sources[:: 1 + sources.shape[0] // _SAMPLED_EDGES].tolist()
    key = "rows", tuple(sample), sources.shape[0], count, ptr.shape[0]
    entry = _cache.pop(key, None)
    if entry is None or not entry.plan.has_rows(ptr, sources):
        targets = _native.expand_pattern((ptr.long(), sources, count), False)[0]
        built = build(torch.stack([sources, targets]), count, ptr.shape[0] - 1)
        # It outlasts these tensors, but only as one of the few unwatched entries.
        entry = _Entry(*built, weakref.ref(sources.untyped_storage()), -1)
    return _keep(key, entry).edges


def kept_with(
    plan: _native.Plan, name: Hashable, compute: Callable[[], Derived], variant: object = None
) -> Derived:
    """`compute()`, kept with the plan. Names must be few; each keeps its last variant only."""
    kept: dict[Hashable, tuple[object, Derived]] = vars(plan).setdefault("derived", {})
    key = name, compute.__module__  # Two modules may hit on one name.
    found = kept.get(key)
    if found is None or found[0] != variant:
        found = kept[key] = variant, outside_inference_mode(compute)
        _make_room_for(plan)
    return found[1]


def derived(
    edges: Tensor,
    sources: int,
    targets: int,
    name: Hashable,
    compute: Callable[[], Derived],
    variant: object = None,
) -> Derived:
    """`compute()`, which depends on the edges alone, kept with their plan if they have one."""
    plan = _plans.get(_key(edges, sources, targets)) if is_eager_cpu(edges) else None
    return compute() if plan is None else kept_with(plan, name, compute, variant)


def recent(
    plan: _native.Plan,
    name: Hashable,
    is_wanted: Callable[[Derived], bool],
    compute: Callable[[], Derived],
    most: int,
) -> Derived:
    """Like `kept_with`, for up to `most` variants. The one used longest ago makes room."""
    kept: list[Derived] = kept_with(plan, name, list)
    variants = kept.copy()
    for place, found in enumerate(variants):
        if is_wanted(found):
            kept[:] = [found, *variants[:place], *variants[place + 1 :]]
            return found
    variants = [outside_inference_mode(compute), *variants[: most - 1]]
    while len(variants) > 1 and not is_affordable(_size_of(variants)):
        variants.pop()
    kept[:] = variants
    _make_room_for(plan)
    return variants[0]


def is_affordable(size: int) -> bool:
    """Whether so many bytes may be kept with a plan, under one name."""
    return size <= _cache_limit // 2
