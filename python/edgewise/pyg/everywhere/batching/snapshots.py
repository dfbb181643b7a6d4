"""A data set's storage as it was when its graphs were first read.

PyG caches each graph at its first use, as views of the storage. From then on the graph follows
writes into those tensors, but not their replacement. To match that without building the graph,
the cache gets an *uncut* one: a snapshot and a position, which turns into PyG's graph if touched.
"""

from collections.abc import Mapping, Sequence
from itertools import repeat
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.data import BaseData

from edgewise.dispatch.modes import has_plain_memory
from edgewise.pyg.everywhere.batching.tables import Column, Columns, is_index, tables_of
from edgewise.pyg.refusal import Unfused, require

_PLACE = "_edgewise_place"
_NOT_PLAIN = "its storage holds more than plain tensors and lists"
_state_of = vars(BaseData)["__dict__"].__get__  # `vars` would touch the graph.


def _is_dense(value: object) -> bool:
    return type(value) is Tensor and not value.is_nested and has_plain_memory(value)


def _column(values: object, bounds: object, count: int) -> Column:
    if not (isinstance(bounds, Tensor) and _is_dense(bounds) and bounds.dtype == torch.int64):
        raise Unfused(_NOT_PLAIN)
    if type(values) is list and len(values) == count:
        return Column(values)
    if not (isinstance(values, Tensor) and _is_dense(values) and values.ndim > 0):
        raise Unfused(_NOT_PLAIN)
    require(not values.requires_grad, "an attribute needs a gradient")
    require(bounds.shape == (count + 1,), "its slices differ in length")
    return Column(values, bounds)


def _columns(data: BaseData, slices: Mapping[object, object], count: int) -> Columns:
    found: Columns = {}
    for store, key in zip(data.stores, tables_of(type(data), [data]), strict=True):
        attributes = store._mapping
        bounds = slices if key is None else slices.get(key)
        if not isinstance(bounds, dict) or "num_nodes" in bounds or "_num_nodes" in attributes:
            raise Unfused(_NOT_PLAIN)
        require(key is None or bounds.keys() <= attributes.keys(), "its storage lacks an attribute")
        found[key] = {
            name: _column(attributes[name], each, count)
            for name, each in bounds.items()
            if name in attributes
        }
        if "_num_nodes" in vars(store):
            counts = store._num_nodes
            require(type(counts) is list and len(counts) == count, _NOT_PLAIN)
            found[key]["num_nodes"] = Column(counts)
    return found


def _kept(column: Column) -> Column:
    values, bounds = column
    return Column(values[:], None if bounds is None else bounds.clone())


def _agree(kept: Column, live: Column, positions: Sequence[int], ends: Tensor) -> bool:
    before, now = kept.values, live.values
    if isinstance(before, list) and isinstance(now, list):
        return len(before) == len(now) and all(before[at] is now[at] for at in positions)
    return (
        isinstance(before, Tensor)
        and isinstance(now, Tensor)
        and before.dtype == now.dtype
        and before.is_set_to(now)
        and kept.bounds is not None
        and live.bounds is not None
        and kept.bounds.shape == live.bounds.shape
        and kept.bounds.take(ends).equal(live.bounds.take(ends))
    )


class Snapshot:
    def __init__(self, kind: type, columns: Columns) -> None:
        self.kind = kind
        self.columns = {
            key: {name: _kept(column) for name, column in store.items()}
            for key, store in columns.items()
        }

    def agrees_with(self, kind: type, columns: Columns, positions: Sequence[int]) -> bool:
        """Whether the graphs at these positions are the same in both."""
        ends = torch.from_numpy(np.add.outer(positions, (0, 1)))
        return (
            kind is self.kind
            and list(columns) == list(self.columns)
            and all(list(columns[key]) == list(store) for key, store in self.columns.items())
            and all(
                _agree(column, columns[key][name], positions, ends)
                for key, store in self.columns.items()
                for name, column in store.items()
            )
        )

    def uncut(self, position: int) -> BaseData:
        graph = object.__new__(_UncutData if self.kind is Data else _UncutHeteroData)
        _state_of(graph)[_PLACE] = self, position
        return graph

    def cut(self, position: int) -> BaseData:
        graph = self.kind()
        for key, columns in self.columns.items():
            if key is None:
                store = graph.stores[0]
            else:
                is_edge = isinstance(key, tuple)
                store = graph.get_edge_store(*key) if is_edge else graph.get_node_store(key)
            for name, (values, bounds) in columns.items():
                if isinstance(values, Tensor) and bounds is not None:
                    begin, end = bounds[position : position + 2].tolist()
                    dim = -1 if is_index(self.kind, key, name) else 0
                    store[name] = values.narrow(dim, begin, end - begin)
                else:
                    store[name] = values[position]
        return graph


# By the `id` of the storage, which is only a hint. The uncut graphs keep a snapshot alive.
_latest: WeakValueDictionary[int, Snapshot] = WeakValueDictionary()


def snapshot_of(
    data: BaseData, slices: Mapping[object, object], count: int, positions: Sequence[int]
) -> Snapshot:
    """One that has the graphs at these positions as they are now."""
    columns = _columns(data, slices, count)
    for store in columns.values():
        for values, _ in store.values():
            is_whole = isinstance(values, Tensor) or all(values[at] is not None for at in positions)
            require(is_whole, "its graphs differ in their attributes")
    found = _latest.get(id(data))
    if found is None or not found.agrees_with(type(data), columns, positions):
        found = _latest[id(data)] = Snapshot(type(data), columns)
    return found


def places_of(graphs: Sequence[BaseData]) -> list[tuple[Snapshot, int] | None]:
    """None for a graph that is not, or no longer, uncut."""
    return list(map(dict.get, map(_state_of, graphs), repeat(_PLACE)))


def _cut_when_touched(graph: BaseData, name: str) -> object:
    (place,) = places_of([graph])
    if place is not None:  # Another thread may have been first.
        snapshot, position = place
        cut = snapshot.cut(position)
        for store in cut.stores:
            store._parent = graph
        _state_of(graph).update(vars(cut))
        object.__setattr__(graph, "__class__", snapshot.kind)
        _state_of(graph).pop(_PLACE, None)
    return object.__getattribute__(graph, name)


class _UncutData(Data):  # type: ignore[misc]
    __getattribute__ = _cut_when_touched


class _UncutHeteroData(HeteroData):  # type: ignore[misc]
    __getattribute__ = _cut_when_touched


# The class that each stands for.
UNCUT_KINDS: dict[type, type] = {_UncutData: Data, _UncutHeteroData: HeteroData}
