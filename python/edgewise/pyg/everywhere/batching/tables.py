"""A batch's graphs, seen store by store: one table for a `Data`, and one for each type of node
and edge in a `HeteroData`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, repeat
from math import prod
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch_geometric.data import HeteroData, storage
from torch_geometric.data.data import BaseData
from torch_geometric.data.storage import BaseStorage

from edgewise import _native
from edgewise.pyg.everywhere.batching.known import GRAPH_METHODS
from edgewise.pyg.refusal import require

StoreKey = str | tuple[str, str, str] | None
# A graph's own attributes, or its position in a data set's storage.
Row = dict[str, object] | int

_HETERO_STORES = {BaseStorage, storage.NodeStorage, storage.EdgeStorage}
_OWN_STORE = "a graph has a store of its own"
_OTHER_TYPES = "its graphs differ in their types of nodes and edges"
_state_of, _attributes_of = attrgetter("__dict__"), attrgetter("_mapping")


class Column(NamedTuple):
    """An attribute of all a data set's graphs: one tensor cut at `bounds`, or else a list."""

    values: Tensor | list[object]
    bounds: Tensor | None = None


Columns = dict[StoreKey, dict[str, Column]]


def is_index(kind: type, key: StoreKey, name: str) -> bool:
    """Whether PyG takes the attribute for numbers of nodes, which lie along its last dimension."""
    if issubclass(kind, HeteroData):
        return isinstance(key, tuple) and "index" in name
    return "index" in name or name == "face"


def _new_shared(like: Tensor, *sizes: int) -> Tensor:
    memory = like.untyped_storage()._new_shared(prod(sizes) * like.element_size())
    return like.new_empty(0).set_(memory, 0, sizes)  # type: ignore[call-overload]


def joined(
    rows: Sequence[Row | Tensor],
    dim: int | None,
    increments: Tensor | None = None,
    name: str = "",
    stored: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor] | None:
    """The rows' tensors as one, and where each begins. None unless they are plain, and fit."""
    # What a worker makes is about to be sent to another process.
    allocate = Tensor.new_empty if get_worker_info() is None else _new_shared
    return _native.join_attribute(Tensor, list(rows), name, stored, dim, increments, allocate)


def offsets_of(counts: Sequence[object]) -> Tensor | None:
    if set(map(type, counts)) != {int} or min(counts) < 0:  # type: ignore[type-var,operator]
        return None
    return torch.tensor([0, *accumulate(counts)])


class Table:
    def __init__(
        self, kind: type, key: StoreKey, rows: list[Row], columns: Mapping[str, Column]
    ) -> None:
        self.kind, self.key, self.rows, self.columns = kind, key, rows, columns
        self.names = tuple(columns if columns or isinstance(rows[0], int) else rows[0])
        require(_native.have_names(rows, self.names), "its graphs differ in their attributes")

    def holds_tensors(self, name: str) -> bool:
        first = self.rows[0]
        value = self.columns[name].values if isinstance(first, int) else first[name]
        return isinstance(value, Tensor)

    def values(self, name: str) -> list[object] | None:
        """None if some would have to be cut from a tensor."""
        listed = self.columns[name].values if self.columns else []
        if isinstance(listed, Tensor):
            return None
        return [listed[row] if isinstance(row, int) else row[name] for row in self.rows]

    def _stored(self, name: str) -> tuple[Tensor, Tensor] | None:
        values, bounds = self.columns.get(name, (None, None))
        return (values, bounds) if isinstance(values, Tensor) and bounds is not None else None

    def _dim(self, name: str) -> int:
        return -1 if is_index(self.kind, self.key, name) else 0

    def joined(self, name: str, increments: Tensor | None) -> tuple[Tensor, Tensor] | None:
        return joined(self.rows, self._dim(name), increments, name, self._stored(name))

    @cached_property
    def node_offsets(self) -> Tensor | None:
        """Where each graph's nodes begin. None where it takes PyG to count them."""
        if "num_nodes" in self.names:
            counts = self.values("num_nodes")
            return None if counts is None else offsets_of(counts)
        telling = [name for name in self.names if name in storage.N_KEYS]
        for name in telling or [name for name in self.names if "node" in name]:
            stored, dim = self._stored(name), self._dim(name)
            return _native.attribute_offsets(Tensor, self.rows, name, stored, dim)
        return None


def _rows_by_store(kind: type, graphs: Sequence[BaseData]) -> dict[StoreKey, list[Row]]:
    """Each store's attributes in each graph. With `map`, no Python runs for a plain `Data`."""
    states: list[dict[str, BaseStorage]] = list(map(_state_of, graphs))
    require(set().union(*states).isdisjoint(GRAPH_METHODS), "a graph has methods of its own")
    if not issubclass(kind, HeteroData):
        stores = list(map(dict.get, states, repeat("_store")))
        require(set(map(type, stores)) == {storage.GlobalStorage}, _OWN_STORE)
        return {None: list(map(_attributes_of, stores))}
    keys, found = [store._key for store in graphs[0].stores], {}
    by_graph = [graph.stores for graph in graphs]
    require(set(map(len, by_graph)) == {len(keys)}, _OTHER_TYPES)
    for key, alike in zip(keys, zip(*by_graph, strict=True), strict=True):
        require(set(map(type, alike)) <= _HETERO_STORES, _OWN_STORE)
        require(all(store._key == key for store in alike), _OTHER_TYPES)
        found[key] = list(map(_attributes_of, alike))
    return found


def tables_of(kind: type, graphs: Sequence[BaseData]) -> dict[StoreKey, Table]:
    return {key: Table(kind, key, rows, {}) for key, rows in _rows_by_store(kind, graphs).items()}


def stored_tables_of(
    kind: type, graphs: Sequence[BaseData | int], columns: Columns
) -> dict[StoreKey, Table]:
    """A graph may be given by its position in `columns`."""
    rows: dict[StoreKey, list[Row]] = {key: list(graphs) for key in columns}
    if places := [at for at, graph in enumerate(graphs) if type(graph) is not int]:
        own = _rows_by_store(kind, [graphs[at] for at in places])
        require(list(own) == list(columns), _OTHER_TYPES)
        for key, attributes in own.items():
            for at, each in zip(places, attributes, strict=True):
                rows[key][at] = each
    return {key: Table(kind, key, rows[key], columns[key]) for key in columns}
