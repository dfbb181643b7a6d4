"""A batch's graphs, seen store by store: one table for a `Data`, and one for each type of node
and edge in a `HeteroData`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch_geometric.data import HeteroData, storage
from torch_geometric.data.data import BaseData

from edgewise import _native
from edgewise.pyg.everywhere.batching.known import GRAPH_METHODS
from edgewise.pyg.refusal import require

StoreKey = str | tuple[str, str, str] | None
# A graph's own attributes, or its position in a data set's storage.
Row = dict[str, object] | int

_HETERO_STORES = (storage.BaseStorage, storage.NodeStorage, storage.EdgeStorage)


class Column(NamedTuple):
    """An attribute of all a data set's graphs: one tensor cut at `bounds`, or else a list."""

    values: Tensor | list[object]
    bounds: Tensor | None = None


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
    if any(type(count) is not int or count < 0 for count in counts):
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


def stores_of(graph: BaseData) -> dict[StoreKey, dict[str, object]]:
    """The attributes in each store, of a graph whose class is known."""
    state = vars(graph)
    require(state.keys().isdisjoint(GRAPH_METHODS), "a graph has methods of its own")
    if "_store" in state:
        require(type(state["_store"]) is storage.GlobalStorage, "a graph has a store of its own")
        return {None: state["_store"]._mapping}
    stores = graph.stores
    require(all(type(each) in _HETERO_STORES for each in stores), "a graph has a store of its own")
    return {store._key: store._mapping for store in stores}


def tables_of(
    kind: type,
    graphs: Sequence[Mapping[StoreKey, dict[str, object]] | int],
    columns: Mapping[StoreKey, Mapping[str, Column]],
) -> dict[StoreKey, Table]:
    """Each graph is given by its stores, or by its position in `columns`."""
    keys = list(columns if columns or isinstance(graphs[0], int) else graphs[0])
    if issubclass(kind, HeteroData):
        is_alike = all(isinstance(graph, int) or list(graph) == keys for graph in graphs)
        require(is_alike, "its graphs differ in their types of nodes and edges")
    return {
        key: Table(
            kind,
            key,
            [graph if isinstance(graph, int) else graph[key] for graph in graphs],
            columns.get(key, {}),
        )
        for key in keys
    }
