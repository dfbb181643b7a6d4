"""The graph as PyG's sampler shows it, sorted by target. Each part is made when first asked for."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from torch import Tensor
from torch_geometric.sampler.base import DataType

from edgewise.loader.topology import Topology
from edgewise.loader.watched import Watched
from edgewise.ops.sorting.order import inverse_permutation
from edgewise.ops.sparse.offsets import counts_to_ptr

_SHARED = {"data_type", "num_nodes", "node_time", "edge_time", "edge_weight", "perm"}
_OF_ONE_TYPE = _SHARED | {"colptr", "row"}
_OF_MANY = _SHARED | {"colptr_dict", "row_dict", "node_types", "edge_types"}
_OF_MANY |= {"to_rel_type", "to_edge_type"}
ATTRIBUTES = frozenset(_OF_ONE_TYPE | _OF_MANY)
# Writes into these reach the batches by themselves.
_NOT_COPIES = "node_time", "perm"


def _members(value: object) -> list[object]:
    return list(value.values()) if isinstance(value, dict) else [value]


def _are_same(now: list[object], before: list[object]) -> bool:
    return len(now) == len(before) and all(
        a is b if isinstance(a, Tensor) or isinstance(b, Tensor) else a == b
        for a, b in zip(now, before, strict=True)
    )


class _Order(NamedTuple):
    edges: list[Tensor | None]  # For each relation the edge at each place, unless that is its id.
    cores_revision: int | None  # The topology's, at which the core lays them out like that.


class Csc:
    """The order of the edges is fixed once it is made, as workers and programs may hold it."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        # Each value, its members when it was shown, and those of them that are copies.
        self._shown: dict[str, tuple[object, list[object], list[Watched]]] = {}
        self._revision = topology.revision
        self._is_edited = False
        self._places: dict[int, Tensor] = {}

    @cached_property
    def _order(self) -> _Order:
        topology = self._topology
        edges = [topology.order_by_target(i) for i in range(len(topology.edge_types))]
        is_cores = not (topology.is_presorted or topology.has_weightless_edges())
        return _Order(edges, topology.revision if is_cores else None)

    def has_cores_order(self) -> bool:
        return self._order.cores_revision == self._topology.revision

    def places_of(self, relation: int, edges: Tensor) -> Tensor:
        order = self._order.edges[relation]
        if order is None:
            return edges
        if relation not in self._places:
            self._places[relation] = inverse_permutation(order)
        return self._places[relation].index_select(0, edges)

    def _sorted(self, relation: int, values: Tensor) -> Tensor:
        order = self._order.edges[relation]
        return values if order is None else values[order]

    def _offsets(self, relation: int) -> Tensor:
        targets = self._topology.ends(relation).targets
        return counts_to_ptr(targets.bincount(minlength=self._topology.target_count(relation)))

    def _make(self, name: str) -> object:
        topology = self._topology
        node_types, edge_types = topology.node_types, topology.edge_types
        joined = [key and "__".join(key) for key in edge_types]
        relations = range(len(edge_types))

        def keyed(keys: Sequence[object], values: Mapping[int, object]) -> object:
            if not topology.is_hetero:
                return values.get(0)
            return {keys[number]: value for number, value in values.items()} or None

        match name:
            case "data_type":
                return DataType.heterogeneous if topology.is_hetero else DataType.homogeneous
            case "node_types" | "edge_types":
                return list(getattr(topology, name))
            case "to_rel_type":
                return dict(zip(edge_types, joined, strict=True))
            case "to_edge_type":
                return dict(zip(joined, edge_types, strict=True))
            case "num_nodes":
                return keyed(node_types, dict(enumerate(topology.counts)))
            case "node_time":
                return keyed(node_types, topology.sources_of(name))
            case "edge_time" | "edge_weight":
                given = topology.sources_of(name)
                return keyed(joined, {i: self._sorted(i, given[i].detach()) for i in given})
            case "perm":
                return keyed(edge_types, dict(enumerate(self._order.edges)))
            case "row" | "row_dict":
                rows = {i: self._sorted(i, topology.ends(i).sources) for i in relations}
                return keyed(joined, rows)
            case _:
                return keyed(joined, {i: self._offsets(i) for i in relations})

    def has(self, name: str) -> bool:
        return name in (_OF_MANY if self._topology.is_hetero else _OF_ONE_TYPE)

    def show(self, name: str) -> object:
        if self._revision != self._topology.revision and not self._is_edited:
            self._shown, self._revision = {}, self._topology.revision
        if name not in self._shown:
            value = self._make(name)
            members = _members(value)
            are_copies = name not in _NOT_COPIES and not (
                name in ("edge_time", "edge_weight") and self._topology.is_presorted
            )
            copies = [Watched(each) for each in members if are_copies and isinstance(each, Tensor)]
            self._shown[name] = value, members, copies
        value, _, _ = self._shown[name]
        return value

    def is_edited(self, thoroughly: bool = False) -> bool:
        """Whether the program has ever changed something that it was shown."""
        for value, members, copies in self._shown.values():
            self._is_edited = (
                self._is_edited
                or not _are_same(_members(value), members)
                or any(each.differs() if thoroughly else each.visibly_differs() for each in copies)
            )
        return self._is_edited
