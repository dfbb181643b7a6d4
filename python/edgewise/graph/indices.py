"""An index with an entry for each edge, as a private copy that keeps what is derived from it."""

import weakref
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph import plans
from edgewise.graph.edges import Edges

_MOST_KEPT = 16
_BYTES_OF_AN_ENTRY = 48  # with its share of a plan


class Index:
    """`ids` is int64 and contiguous, no id is negative, and nothing else may write to it."""

    def __init__(self, ids: Tensor) -> None:
        self.ids = ids
        self._counts: Tensor | None = None
        self._edges: weakref.WeakKeyDictionary[Index, Edges] = weakref.WeakKeyDictionary()

    def counts(self, rows: int) -> Tensor:
        """How often it names each of so many rows."""
        if self._counts is None or self._counts.shape[0] != rows:
            self._counts = plans.outside_inference_mode(partial(self._counted, rows))
        return self._counts

    def _counted(self, rows: int) -> Tensor:
        ids = self.ids
        return ids.new_zeros(rows).scatter_add_(0, ids, ids.new_ones(()).expand(ids.shape))

    def edges_from(self, sources: "Index", num_sources: int, num_targets: int) -> Edges:
        """The graph in which this gives the targets."""
        edges = self._edges.get(sources)
        if edges is None or (edges.num_sources, edges.num_targets) != (num_sources, num_targets):
            pairs = torch.stack([sources.ids, self.ids])
            if is_eager_cpu(pairs):
                _, pairs = plans.build(pairs, num_sources, num_targets)
            edges = self._edges[sources] = Edges(pairs, num_sources, num_targets)
        return edges


class Checked(NamedTuple):
    private: Index
    least_rows: int  # that a table needs for it


class _Entry(NamedTuple):
    checked: Checked
    watcher: weakref.ref[torch.UntypedStorage]


_kept: dict[Hashable, _Entry] = {}  # least recently used first


def _evict() -> None:
    entries = 0
    for place, (key, entry) in enumerate(reversed(_kept.copy().items())):
        entries += entry.checked.private.ids.shape[0]
        # The latest two are the ends of the edges that a layer is reading now.
        if place >= _MOST_KEPT or (
            place > 1 and not plans.is_affordable(entries * _BYTES_OF_AN_ENTRY)
        ):
            _kept.pop(key, None)


def _private_copy(given: Tensor) -> Tensor:
    return given.to(torch.int64, copy=True, memory_format=torch.contiguous_format)


def checked(given: Tensor) -> Checked | None:
    """For a plain 1-D index that is not empty. Equal contents in one place give the same `Index`.

    It is None if an id is negative.
    """
    key = given.data_ptr(), given.shape[0], given.stride(0)
    entry = _kept.pop(key, None)
    if entry is not None and _native.have_same_bytes(entry.checked.private.ids, given.long()):
        _kept[key] = entry
        return entry.checked
    ids = plans.outside_inference_mode(partial(_private_copy, given))
    least, greatest = ids.aminmax()
    if least < 0:
        return None
    found = Checked(Index(ids), int(greatest) + 1)
    _kept[key] = _Entry(found, weakref.ref(given.untyped_storage(), partial(_kept.pop, key)))
    _evict()
    return found
