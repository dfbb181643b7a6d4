"""A Data or HeteroData as node types and relations. A Data has one of each, both named None."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple, TypedDict

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import BaseStorage

from edgewise import _native
from edgewise.dispatch.modes import version_of
from edgewise.loader.options import Options
from edgewise.loader.ownership import names_of_edges, settled
from edgewise.loader.pyg_types import EdgeType, GraphData, NodeType
from edgewise.loader.reading import Ends, as_numbers, ends_in, node_count, numbers_in, time_holders
from edgewise.loader.watched import Watched
from edgewise.store.folder import Array
from edgewise.store.mapping import mapped_graph

Role = Literal["node_time", "edge_time", "edge_weight"]
_ROLES: tuple[Role, ...] = "node_time", "edge_time", "edge_weight"
_MADE_BY_START = "native", "counts", "watched", "followed_ends", "_end_versions"


class Place(NamedTuple):
    role: Role
    number: int  # of a node type or a relation


class EndTypes(NamedTuple):
    source: int
    target: int


class _Edges(NamedTuple):
    source_type: int
    target_type: int
    sources: Tensor
    targets: Tensor
    times: Tensor | None
    weights: Tensor | None


class _Pickled(TypedDict, total=False):
    """What a pickle holds in place of the attributes that `_start` makes."""

    nodes: list[tuple[int, Tensor | None]]  # Each type's count and times.
    edges: list[tuple[int, int, Tensor | Array, Tensor | Array, Tensor | None, Tensor | None]]


class Topology:
    """The edges as they were when this was made, with the times and weights that they have now.

    Like PyG, it stays with the tensors that it was given, whatever replaces them in the data.
    Stores are numbered with the node types first.
    """

    edge_names: frozenset[str] = frozenset()
    # Whether PyG would take the edges as they lie, and so read them and their values in place.
    is_presorted = False
    revision = 0

    def __init__(self, data: GraphData, options: Options) -> None:
        time_attr, weight_attr = options.time_attr, options.weight_attr
        self.is_hetero = isinstance(data, HeteroData)
        self.node_types: list[NodeType] = data.node_types if self.is_hetero else [None]
        self.edge_types: list[EdgeType] = data.edge_types if self.is_hetero else [None]
        if not self.is_hetero:
            self.edge_names = names_of_edges(data, options)
        self.has_node_times, self.has_edge_times = time_holders(
            settled(data, self.edge_names), time_attr
        )
        if weight_attr is not None and not any(weight_attr in s for s in data.edge_stores):
            raise ValueError(f"sample: weight_attr is {weight_attr!r}, which no edges hold")
        node_time_attr = time_attr if self.has_node_times else None
        edge_time_attr = time_attr if self.has_edge_times else None
        nodes = [
            (node_count(store), numbers_in(store, node_time_attr)) for store in data.node_stores
        ]
        edges = [
            _Edges(
                *self.end_types(edge_type),
                *ends_in(store),
                numbers_in(store, edge_time_attr),
                numbers_in(store, weight_attr),
            )
            for edge_type, store in zip(self.edge_types, data.edge_stores, strict=True)
        ]
        mapped = None
        if not (self.is_hetero or time_attr or weight_attr or "adj_t" in data):
            [(count, _)] = nodes
            mapped = mapped_graph(data.get("edge_index"), count)
        self.is_presorted = bool(
            options.is_sorted or mapped or all("adj_t" in store for store in data.edge_stores)
        )
        self._start(nodes, edges, mapped, follows_edges=options.is_sorted)

    def _start(
        self,
        nodes: list[tuple[int, Tensor | None]],
        edges: list[_Edges],
        mapped: _native.SamplingGraph | None = None,
        *,
        follows_edges: bool,
    ) -> None:
        self.counts = [count for count, _ in nodes]
        given = [t for _, t in nodes], [e.times for e in edges], [e.weights for e in edges]
        watched = {
            Place(role, number): Watched(values)
            for role, lists in zip(_ROLES, given, strict=True)
            for number, values in enumerate(lists)
            if values is not None
        }
        ends = [Ends(each.sources, each.targets) for each in edges]
        self.followed_ends = ends if follows_edges else []
        self._end_versions = self._versions_of_ends()
        self.native, self.watched = mapped or self._built(ends, watched), watched

    def _built(self, ends: list[Ends], watched: dict[Place, Watched]) -> _native.SamplingGraph:
        def numbers(role: Role, number: int, dtype: torch.dtype | None = None) -> Tensor | None:
            values = watched.get(Place(role, number))
            return None if values is None else as_numbers(role, values.kept, dtype)

        return _native.SamplingGraph(
            [(count, numbers("node_time", i)) for i, count in enumerate(self.counts)],
            [
                (
                    *self.end_types(edge_type),
                    *ends[i],
                    numbers("edge_time", i),
                    numbers("edge_weight", i, torch.float64),
                )
                for i, edge_type in enumerate(self.edge_types)
            ],
        )

    def _versions_of_ends(self) -> list[int]:
        return [version_of(ends.sources) for ends in self.followed_ends]

    def is_read_in_place_by_pyg(self, place: Place) -> bool:
        return place.role == "node_time" or self.is_presorted

    def rebuild(self, changed: list[Place]) -> None:
        watched = self.watched | {place: Watched(self.watched[place].source) for place in changed}
        ends = self.followed_ends or [self.ends(i) for i in range(len(self.edge_types))]
        try:
            self.native, self.watched = self._built(ends, watched), watched
        except ValueError as error:
            if not changed or any(map(self.is_read_in_place_by_pyg, changed)):
                raise
            # PyG samples from its first copy, so a program may use the tensor for something else.
            warnings.warn(f"{error}; sampling goes on with the earlier values", stacklevel=2)
            self.watched |= {place: Watched(self.watched[place].kept) for place in changed}
        self._end_versions = self._versions_of_ends()
        self.revision += 1

    def catch_up(self, thoroughly: bool = False) -> None:
        """Takes in the writes that are cheap to notice, or all that `confirm` would not."""
        if not (self.watched or self.followed_ends):
            return
        changed = [
            place
            for place, values in self.watched.items()
            if values.visibly_differs()
            or (thoroughly and not self.is_read_in_place_by_pyg(place) and values.differs())
        ]
        if changed or self._end_versions != self._versions_of_ends():
            self.rebuild(changed)

    def sources_of(self, role: Role) -> dict[int, Tensor]:
        """The program's own tensors, by the number of their node type or relation."""
        return {number: each.source for (own, number), each in self.watched.items() if own == role}

    def target_count(self, relation: int) -> int:
        return self.counts[self.end_types(self.edge_types[relation]).target]

    def _listed(
        self, relation: int, part: str, graph: _native.SamplingGraph | None = None
    ) -> Tensor:
        everywhere = torch.arange(self.target_count(relation), device="cpu")
        return (graph or self.native).list_edges_into(relation, everywhere, part)

    def ends(self, relation: int) -> Ends:
        """From the core's copy, since the program may have changed its own."""
        ids = self._listed(relation, "id")
        sources, targets = (
            torch.empty_like(ids).index_copy_(0, ids, self._listed(relation, part))
            for part in ("source", "target")
        )
        return Ends(sources, targets)

    def has_weightless_edges(self) -> bool:
        watched = self.watched.items()
        return any(place.role == "edge_weight" and not each.kept.all() for place, each in watched)

    def order_by_target(self, relation: int) -> Tensor | None:
        """The edges by target and then by time, unless they were given so."""
        if self.is_presorted:
            return None
        if not self.has_weightless_edges():
            return self._listed(relation, "id")
        # The core keeps the edges of weight 0 apart.
        unweighted = self._built(
            [self.ends(i) for i in range(len(self.edge_types))],
            {place: each for place, each in self.watched.items() if place.role != "edge_weight"},
        )
        return self._listed(relation, "id", unweighted)

    def number_of(self, node_type: NodeType) -> int:
        if node_type not in self.node_types:
            raise ValueError(f"sample: there is no node type {node_type!r} among {self.node_types}")
        return self.node_types.index(node_type)

    def end_types(self, edge_type: EdgeType) -> EndTypes:
        source, *_, target = edge_type or (None, None)
        return EndTypes(self.number_of(source), self.number_of(target))

    def stores_of(self, data: GraphData) -> list[BaseStorage]:
        return [
            data[key] if self.is_hetero else data._store
            for key in self.node_types + self.edge_types
        ]

    def __getstate__(self) -> dict[str, object]:
        node_times, edge_times, weights = map(self.sources_of, _ROLES)
        state = {name: value for name, value in vars(self).items() if name not in _MADE_BY_START}
        state["nodes"] = [(count, node_times.get(i)) for i, count in enumerate(self.counts)]
        # Arrays, since a tensor that is sent to a new process must outlive the sending.
        ends: Sequence[Sequence[Tensor | Array]] = self.followed_ends or [
            [end.numpy() for end in self.ends(i)] for i in range(len(self.edge_types))
        ]
        state["edges"] = [
            (*self.end_types(edge_type), *ends[i], edge_times.get(i), weights.get(i))
            for i, edge_type in enumerate(self.edge_types)
        ]
        return state

    def __setstate__(self, state: _Pickled) -> None:
        nodes, on_cpu = state.pop("nodes"), partial(torch.as_tensor, device="cpu")
        edges = [
            _Edges(source_type, target_type, on_cpu(sources), on_cpu(targets), times, weights)
            for source_type, target_type, sources, targets, times, weights in state.pop("edges")
        ]
        vars(self).update(state)
        self._start(nodes, edges, follows_edges=self.is_presorted)
