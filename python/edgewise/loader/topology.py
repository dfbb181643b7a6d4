"""A Data or HeteroData as node types and relations. A Data has one of each, both named None."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import SparseTensor

from edgewise import _native
from edgewise.dispatch.checks import as_edge_index, check_values
from edgewise.dispatch.modes import version_of
from edgewise.loader.ownership import names_of_edges, settled
from edgewise.loader.prepared import Prepared
from edgewise.loader.watched import Watched
from edgewise.store.mapping import mapped_graph

_ROLES = "node_time", "edge_time", "edge_weight"
_Place = tuple[str, int]  # a role, and the number of a node type or a relation
_MADE_BY_START = "native", "counts", "_watched", "_followed_ends", "_end_versions"
# Listing an entry and comparing it, against comparing it along with all the others.
_COST_OF_LISTING = 8


class _Edges(NamedTuple):
    source_type: int
    target_type: int
    sources: Tensor
    targets: Tensor
    times: Tensor | None
    weights: Tensor | None


def is_readable(data: Any) -> bool:
    return isinstance(data, (Data, HeteroData)) and all(
        "adj" not in store and ("adj_t" not in store or isinstance(store.adj_t, SparseTensor))
        for store in data.edge_stores
    )


def _check_numbers(name: str, values: Any) -> None:
    check_values("sample", name, values)
    if values.numel() != values.shape[0]:
        raise ValueError(f"sample: {name} has the shape {list(values.shape)}, but it must be [*]")


def as_numbers(name: str, values: Any, dtype: torch.dtype | None = None) -> Tensor:
    """One float64 or int64 for each row. Widening to those changes no value."""
    _check_numbers(name, values)
    dtype = dtype or (torch.float64 if values.is_floating_point() else torch.int64)
    return values.detach().reshape(-1).to("cpu", dtype)


def _ends(store: Any) -> tuple[Tensor, Tensor]:
    if "adj_t" in store:
        targets, sources, _ = store.adj_t.coo()
    elif "edge_index" in store:
        edge_index = as_edge_index("sample", store.edge_index)
        sources, targets = edge_index[0], edge_index[1]
    else:
        sources = targets = torch.empty(0, dtype=torch.int64, device="cpu")
    return sources.cpu(), targets.cpu()


def _node_count(store: Any) -> int:
    count = store.num_nodes
    if count is None:
        raise ValueError(
            f"sample: the number of {store._key or 'the'} nodes is unknown; set num_nodes"
        )
    return int(count)


def _time_stores(data: Any, name: str | None) -> tuple[bool, bool]:
    """Whether the nodes hold the times, and whether the edges do."""
    if name is None:
        return False, False
    if isinstance(data, Data):
        of_nodes = name in data and data.is_node_attr(name)
        of_edges = name in data and not of_nodes and data.is_edge_attr(name)
    else:
        of_nodes = any(name in store for store in data.node_stores)
        of_edges = any(name in store for store in data.edge_stores)
    if of_nodes == of_edges:
        held = "both the nodes and the edges" if of_nodes else "neither the nodes nor the edges"
        raise ValueError(f"sample: time_attr is {name!r}, which {held} hold")
    return of_nodes, of_edges


class Topology:
    """The edges as they were when this was made, with the times and weights that they have now.

    Like PyG, it stays with the tensors that it was given, whatever replaces them in the data.
    Stores are numbered with the node types first.
    """

    edge_names: frozenset[str] = frozenset()
    # Whether PyG would take the edges as they lie, and so read them and their values in place.
    is_presorted = False
    revision = 0

    def __init__(self, data: Any, options: Mapping[str, Any]) -> None:
        time_attr, weight_attr = options["time_attr"], options["weight_attr"]
        self.is_hetero = isinstance(data, HeteroData)
        self.node_types: list[Any] = data.node_types if self.is_hetero else [None]
        self.edge_types: list[Any] = data.edge_types if self.is_hetero else [None]
        if not self.is_hetero:
            self.edge_names = names_of_edges(data, options)
        self.has_node_times, self.has_edge_times = _time_stores(
            settled(data, self.edge_names), time_attr
        )
        if weight_attr is not None and not any(weight_attr in s for s in data.edge_stores):
            raise ValueError(f"sample: weight_attr is {weight_attr!r}, which no edges hold")

        def given(store: Any, name: Any) -> Tensor | None:
            if not name or name not in store:
                return None
            _check_numbers(name, store[name])
            return store[name]

        nodes = [
            (_node_count(store), given(store, self.has_node_times and time_attr))
            for store in data.node_stores
        ]
        edges = [
            _Edges(
                *self.end_types(edge_type),
                *_ends(store),
                given(store, self.has_edge_times and time_attr),
                given(store, weight_attr),
            )
            for edge_type, store in zip(self.edge_types, data.edge_stores, strict=True)
        ]
        is_plain = not (self.is_hetero or time_attr or weight_attr or "adj_t" in data)
        mapped = mapped_graph(data.get("edge_index"), nodes[0][0]) if is_plain else None
        self.is_presorted = bool(
            options["is_sorted"] or mapped or all("adj_t" in store for store in data.edge_stores)
        )
        self._start(nodes, edges, mapped, follows_edges=options["is_sorted"])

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
            (role, number): Watched(values)
            for role, lists in zip(_ROLES, given, strict=True)
            for number, values in enumerate(lists)
            if values is not None
        }
        ends = [(each.sources, each.targets) for each in edges]
        self._followed_ends = ends if follows_edges else []
        self._end_versions = self._versions_of_ends()
        self.native, self._watched = mapped or self._built(ends, watched), watched

    def _built(
        self, ends: list[tuple[Tensor, Tensor]], watched: dict[_Place, Watched]
    ) -> _native.SamplingGraph:
        def numbers(role: str, number: int, dtype: torch.dtype | None = None) -> Tensor | None:
            values = watched.get((role, number))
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
        return [version_of(sources) for sources, _ in self._followed_ends]

    def _is_read_in_place_by_pyg(self, place: _Place) -> bool:
        return place[0] == "node_time" or self.is_presorted

    def _rebuild(self, changed: list[_Place]) -> None:
        watched = self._watched | {place: Watched(self._watched[place].source) for place in changed}
        ends = self._followed_ends or [self.ends(i) for i in range(len(self.edge_types))]
        try:
            self.native, self._watched = self._built(ends, watched), watched
        except ValueError as error:
            if not changed or any(map(self._is_read_in_place_by_pyg, changed)):
                raise
            # PyG samples from its first copy, so a program may use the tensor for something else.
            warnings.warn(f"{error}; sampling goes on with the earlier values", stacklevel=2)
            self._watched |= {place: Watched(self._watched[place].kept) for place in changed}
        self._end_versions = self._versions_of_ends()
        self.revision += 1

    def catch_up(self, thoroughly: bool = False) -> None:
        """Takes in the writes that are cheap to notice, or all that `confirms` would not."""
        if not (self._watched or self._followed_ends):
            return
        changed = [
            place
            for place, values in self._watched.items()
            if values.visibly_differs()
            or (thoroughly and not self._is_read_in_place_by_pyg(place) and values.differs())
        ]
        if changed or self._end_versions != self._versions_of_ends():
            self._rebuild(changed)

    def _rows_read(self, place: _Place, prepared: Prepared, subgraph: str) -> Tensor | None:
        """The entries that a sample depends on, unless they are too many to be worth listing."""
        (role, number), of_nodes = place, place[0] == "node_time"
        readers = [
            (relation, prepared.expanded(target, subgraph))
            for relation, (source, target) in enumerate(map(self.end_types, self.edge_types))
            if number == (source if of_nodes else relation)
        ]
        count = sum(self.native.count_edges_into(*reader) for reader in readers)
        if count * _COST_OF_LISTING > len(self._watched[role, number].kept):
            return None
        part = "source" if of_nodes else "id"
        lists = [self.native.list_edges_into(*reader, part) for reader in readers]
        return torch.cat([*lists, prepared.seeds(number)] if of_nodes else lists)

    def _has_current_sources(
        self, relation: int, prepared: Prepared, subgraph: str, helpers: _native.Pipeline | None
    ) -> bool:
        """Whether the sources that a sample depends on are still those of the core's copy."""
        sources = self._followed_ends[relation][0]
        source, target = self.end_types(self.edge_types[relation])
        if subgraph == "directional" and not self.has_node_times and sources.is_contiguous():
            drawn = *prepared.edges(relation), prepared.nodes(source)[0]
            return _native.has_sources(self.native, relation, sources, drawn, helpers)
        expanded = prepared.expanded(target, subgraph)  # The edges that were not drawn matter too.
        ids, held = (self.native.list_edges_into(relation, expanded, p) for p in ("id", "source"))
        return torch.equal(sources.index_select(0, ids).long(), held)

    def _is_current(
        self, place: _Place, prepared: Prepared, subgraph: str, has_negatives: bool
    ) -> bool:
        if place[0] == "node_time" and has_negatives:  # Any node might have been drawn.
            return not self._watched[place].differs()
        return not self._watched[place].differs(self._rows_read(place, prepared, subgraph))

    def confirms(
        self,
        prepared: Prepared,
        subgraph: str,
        has_negatives: bool,
        helpers: _native.Pipeline | None,
    ) -> bool:
        """Whether a sample was drawn by the current values. If not, it takes those in."""
        unsure = [
            place
            for place, values in self._watched.items()
            if self._is_read_in_place_by_pyg(place) and not values.is_small
        ]
        is_current = True
        for place in unsure:
            is_current &= self._is_current(place, prepared, subgraph, has_negatives)
        for relation in range(len(self._followed_ends)):
            is_current &= self._has_current_sources(relation, prepared, subgraph, helpers)
        if not is_current:
            self._rebuild(unsure)
        return is_current

    def sources_of(self, role: str) -> dict[int, Tensor]:
        """The program's own tensors of "node_time", "edge_time" or "edge_weight", by type."""
        return {number: each.source for (own, number), each in self._watched.items() if own == role}

    def _listed(
        self, relation: int, part: str, graph: _native.SamplingGraph | None = None
    ) -> Tensor:
        count = self.counts[self.end_types(self.edge_types[relation])[1]]
        everywhere = torch.arange(count, device="cpu")
        return (graph or self.native).list_edges_into(relation, everywhere, part)

    def ends(self, relation: int) -> tuple[Tensor, Tensor]:
        """From the core's copy, since the program may have changed its own."""
        ids = self._listed(relation, "id")
        sources, targets = (
            torch.empty_like(ids).index_copy_(0, ids, self._listed(relation, part))
            for part in ("source", "target")
        )
        return sources, targets

    def has_weightless_edges(self) -> bool:
        watched = self._watched.items()
        return any(role == "edge_weight" and not each.kept.all() for (role, _), each in watched)

    def order_by_target(self, relation: int) -> Tensor | None:
        """The edges by target and then by time, unless they were given so."""
        if self.is_presorted:
            return None
        if not self.has_weightless_edges():
            return self._listed(relation, "id")
        # The core keeps the edges of weight 0 apart.
        unweighted = self._built(
            [self.ends(i) for i in range(len(self.edge_types))],
            {place: each for place, each in self._watched.items() if place[0] != "edge_weight"},
        )
        return self._listed(relation, "id", unweighted)

    def number_of(self, node_type: str | None) -> int:
        if node_type not in self.node_types:
            raise ValueError(f"sample: there is no node type {node_type!r} among {self.node_types}")
        return self.node_types.index(node_type)

    def end_types(self, edge_type: Any) -> tuple[int, int]:
        source, *_, target = edge_type or (None, None)
        return self.number_of(source), self.number_of(target)

    def stores_of(self, data: Any) -> list[Any]:
        return [
            data[key] if self.is_hetero else data._store
            for key in self.node_types + self.edge_types
        ]

    def mirrors(self) -> list[int]:
        """The relation that holds each one's reverses, by PyG's conventions, or else -1."""
        if not self.is_hetero:
            return [0]
        places = {edge_type: place for place, edge_type in enumerate(self.edge_types)}

        def mirror(source: str, name: str, target: str) -> int:
            if name.startswith("rev_"):
                return places.get((target, name.removeprefix("rev_"), source), -1)
            named = places.get((target, f"rev_{name}", source))
            if named is not None or source == target:
                return places[source, name, target] if named is None else named
            back = [place for key, place in places.items() if key[::2] == (target, source)]
            return back[0] if len(back) == 1 else -1

        return [mirror(*edge_type) for edge_type in self.edge_types]

    def __getstate__(self) -> dict[str, Any]:
        node_times, edge_times, weights = map(self.sources_of, _ROLES)
        state = {name: value for name, value in vars(self).items() if name not in _MADE_BY_START}
        state["nodes"] = [(count, node_times.get(i)) for i, count in enumerate(self.counts)]
        # Arrays, since a tensor that is sent to a new process must outlive the sending.
        ends: list[Any] = self._followed_ends or [
            [end.numpy() for end in self.ends(i)] for i in range(len(self.edge_types))
        ]
        state["edges"] = [
            (*self.end_types(edge_type), *ends[i], edge_times.get(i), weights.get(i))
            for i, edge_type in enumerate(self.edge_types)
        ]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        nodes = state.pop("nodes")
        edges = [
            _Edges._make(
                [*each[:2], *(torch.as_tensor(end, device="cpu") for end in each[2:4]), *each[4:]]
            )
            for each in state.pop("edges")
        ]
        vars(self).update(state)
        self._start(nodes, edges, follows_edges=self.is_presorted)
