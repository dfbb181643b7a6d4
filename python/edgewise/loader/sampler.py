"""The C++ samplers behind the interface of PyG's."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import (
    HeteroSamplerOutput,
    NeighborSampler,
    NumNeighbors,
    SamplerOutput,
)
from torch_geometric.sampler.base import SubgraphType

from edgewise import _native
from edgewise.compat import is_pygs
from edgewise.dispatch.checks import as_choice, as_index, as_integer
from edgewise.loader import csc
from edgewise.loader.originals import SAMPLING
from edgewise.loader.prepared import Prepared
from edgewise.loader.seeds import draw_seed, metadata_of
from edgewise.loader.topology import Topology, as_numbers
from edgewise.loader.watched import Watched

Engine = _native.NeighborSampler | _native.LinkSampler

_NARROW_INTEGERS = torch.uint8, torch.int8, torch.int16
_LARGEST_FANOUT = 2**62
_STEPS = frozenset(["sample_from_nodes", "sample_from_edges", "_sample"])
_steps_of = attrgetter(*_STEPS)


def _fanouts(num_neighbors: Any, topology: Topology) -> list[list[int]]:
    if not isinstance(
        num_neighbors.values, (list, tuple, dict) if topology.is_hetero else (list, tuple)
    ):
        raise TypeError(
            f"sample: num_neighbors is {num_neighbors.values!r}, but it must be a list"
            + (", or a dict of lists" if topology.is_hetero else "")
        )
    lists = [num_neighbors.values]
    if topology.is_hetero:
        # Not `get_values`, which remembers its first graph.
        lists = list(num_neighbors._get_values(topology.edge_types).values())
    counts = [[as_integer("sample", "num_neighbors", count) for count in hops] for hops in lists]
    return [[max(-_LARGEST_FANOUT, min(n, _LARGEST_FANOUT)) for n in hops] for hops in counts]


def _ids(name: str, values: Tensor) -> Tensor:
    if values.dtype in _NARROW_INTEGERS or not values.numel():
        values = values.long()
    if values.ndim > 1 and values.numel() == len(values):  # as `mask.nonzero()` gives them
        values = values.reshape(-1)
    return as_index("sample", name, values, 1).long()


def _times(values: Tensor | None) -> Tensor | None:
    return None if values is None else as_numbers("the input's time", values)


class Sampler(NeighborSampler):  # type: ignore[misc]
    """`options` are a loader's arguments. Setting one as an attribute holds from the next batch.

    It has the attributes of PyG's class. Once a program changes the graph through those, or
    replaces a step of the sampling, PyG's own code runs on them.
    """

    # These hide the base's properties.
    num_neighbors: Any = None
    disjoint = False

    keep_orig_edges = False
    sample_direction = "forward"

    def __init__(self, data: Any, options: Mapping[str, Any], labor: bool, spares: int) -> None:
        self.topology = Topology(data, options)
        self.num_neighbors = options["num_neighbors"]
        self.subgraph_type: Any = options["subgraph_type"] if options["directed"] else "induced"
        self.replace = options["replace"]
        self.disjoint = options["disjoint"]
        self.temporal_strategy = options["temporal_strategy"]
        self.labor, self.spares = labor, spares
        self.native  # noqa: B018  Bad options are refused now, not at the first batch.

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "num_neighbors" and not isinstance(value, NumNeighbors):
            value = NumNeighbors(value)
        elif name == "disjoint":
            value = value or self.is_temporal
        self.__dict__[name] = SubgraphType(value) if name == "subgraph_type" else value
        self.__dict__.pop("_engines", None)

    def __getattr__(self, name: str) -> Any:
        if name not in csc.ATTRIBUTES or not self._csc.has(name):
            raise AttributeError(f"'NeighborSampler' object has no attribute {name!r}")
        return self._csc.show(name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_engines"}

    @cached_property
    def _csc(self) -> csc.Csc:
        return csc.Csc(self.topology)

    @property
    def is_temporal(self) -> bool:
        if any(vars(self).get(name) is not None for name in ("node_time", "edge_time")):
            return True
        return self.topology.has_node_times or self.topology.has_edge_times

    @property
    def is_directional(self) -> bool:
        return bool(self.subgraph_type == SubgraphType.directional)

    def has_edge_ids(self) -> list[bool]:
        """By relation. As in PyG, one that has received another's edges has none."""
        if self.subgraph_type == SubgraphType.bidirectional and self.topology.is_hetero:
            return [mirror < 0 for mirror in self.topology.mirrors()]
        return [True] * len(self.topology.edge_types)

    def _is_edited(self, thoroughly: bool = False) -> bool:
        return not csc.ATTRIBUTES.isdisjoint(vars(self)) or self._csc.is_edited(thoroughly)

    def is_native(self, negatives: Any) -> bool:
        """Whether the core does all that `sample_from_nodes` or `sample_from_edges` would."""
        return (
            _STEPS.isdisjoint(vars(self))
            and _steps_of(type(self)) == _OWN_STEPS
            and SAMPLING.are_pygs()
            and (negatives is None or is_pygs(negatives.sample))
            and not self.keep_orig_edges
            and not self._is_edited()
        )

    def start_epoch(self) -> None:
        if not self._is_edited(thoroughly=True):
            self.topology.catch_up(thoroughly=True)

    def _kept_engines(self) -> dict[Any, Any]:
        graph, engines = self.__dict__.get("_engines", (None, {}))
        if graph is not self.topology.native:
            graph, engines = self.__dict__["_engines"] = self.topology.native, {}
        return engines

    def _engine_for(self, subgraph: str, by_place: bool = False) -> _native.NeighborSampler:
        topology, engines = self.topology, self._kept_engines()
        if (subgraph, by_place) in engines:
            return engines[subgraph, by_place]
        strategy = as_choice(
            "sample", "temporal_strategy", self.temporal_strategy, ("uniform", "last")
        )
        mirrors = topology.mirrors() if subgraph == "bidirectional" else []
        for edge_type, mirror in zip(topology.edge_types, mirrors, strict=False):
            if mirror < 0:
                warnings.warn(
                    f"{edge_type} has no reverse edge type, so it stays directed", stacklevel=2
                )
        engines[subgraph, by_place] = _native.NeighborSampler(
            topology.native,
            _fanouts(self.num_neighbors, topology),
            *(bool(self.replace), bool(self.disjoint), strategy == "last", bool(self.labor)),
            *(subgraph, mirrors, self.spares, by_place),
        )
        return engines[subgraph, by_place]

    @property
    def native(self) -> _native.NeighborSampler:
        return self._engine_for(self.subgraph_type.value)

    def _link_engine(self, edge_type: Any, negatives: Any) -> _native.LinkSampler:
        """It sorts the nodes by time and sums their weights, so the last one is kept."""
        mode, amount = (
            ("none", 0) if negatives is None else (negatives.mode.value, negatives.amount)
        )
        # Older versions of PyG have one weight for both ends.
        shared = getattr(negatives, "weight", None)
        weights = [getattr(negatives, name, shared) for name in ("src_weight", "dst_weight")]
        key, engines = (edge_type, mode, amount, *map(id, weights)), self._kept_engines()
        kept = engines.get("links")
        if kept is None or kept[0] != key or any(each.differs() for each in kept[2]):
            exact = [None if w is None else as_numbers("weight", w, torch.float64) for w in weights]
            ends = self.topology.end_types(edge_type)
            engine = _native.LinkSampler(self.native, *ends, mode, float(amount), *exact)
            kept = engines["links"] = key, engine, [Watched(w) for w in weights if w is not None]
        return kept[1]

    def engine(self, inputs: Any, negatives: Any) -> Engine:
        """What samples around such inputs now. It is a new one whenever the draws would differ."""
        self.topology.catch_up()
        if hasattr(inputs, "node"):
            return self.native
        return self._link_engine(inputs.input_type, negatives)

    def sampling(self, engine: Engine, inputs: Any, seed: int, number: int) -> _native.Sampling:
        """The work of sampling around a NodeSamplerInput or an EdgeSamplerInput."""
        if isinstance(engine, _native.NeighborSampler):
            seeds = self._seeds(inputs.input_type, inputs.node, inputs.time)
            return _native.Sampling.around_nodes(engine, [seeds], seed, number)
        ends = [_ids("edge_label_index", end) for end in (inputs.row, inputs.col)]
        return _native.Sampling.around_links(
            engine, ends[0], ends[1], _times(inputs.time), seed, number
        )

    def _seeds(
        self, node_type: str | None, nodes: Tensor, times: Tensor | None
    ) -> tuple[int, Tensor, Tensor | None]:
        return self.topology.number_of(node_type), _ids("input_nodes", nodes), _times(times)

    def confirms(
        self, prepared: Prepared, negatives: Any, helpers: _native.Pipeline | None = None
    ) -> bool:
        """If not, the graph has been written into, and the sample must be drawn again."""
        return self.topology.confirms(
            prepared, self.subgraph_type.value, negatives is not None, helpers
        )

    def output(self, prepared: Prepared, metadata: Any) -> Any:
        return self._output(prepared, metadata, self.subgraph_type.value, by_place=False)

    def _output(self, prepared: Prepared, metadata: Any, subgraph: str, by_place: bool) -> Any:
        """As in PyG, it names each edge by its place in `edge_permutation`."""
        topology, has_hops = self.topology, subgraph == "directional"
        nodes = [prepared.nodes(i) for i in range(len(topology.node_types))]
        edges = [prepared.edges(i) for i in range(len(topology.edge_types))]
        has_ids = self.has_edge_ids() if subgraph == "bidirectional" else [True] * len(edges)
        places = [
            (ids if by_place else self._csc.places_of(i, ids)) if has_ids[i] else None
            for i, (_, ids) in enumerate(edges)
        ]

        def keyed(keys: list[Any], values: list[Any], is_given: bool = True) -> Any:
            if not is_given:
                return None
            return dict(zip(keys, values, strict=True)) if topology.is_hetero else values[0]

        node_types, edge_types = topology.node_types, topology.edge_types
        return (HeteroSamplerOutput if topology.is_hetero else SamplerOutput)(
            node=keyed(node_types, [pair[0] for pair in nodes]),
            batch=keyed(node_types, [pair[1] for pair in nodes], self.disjoint),
            row=keyed(edge_types, [pair[0][0] for pair in edges]),
            col=keyed(edge_types, [pair[0][1] for pair in edges]),
            edge=keyed(edge_types, places),
            num_sampled_nodes=keyed(node_types, prepared.nodes_per_hop, has_hops),
            num_sampled_edges=keyed(edge_types, prepared.edges_per_hop, has_hops),
            metadata=metadata,
        )

    def _drawn(self, sampling: _native.Sampling) -> Prepared:
        return Prepared.of(sampling.prepare_now(_native.Columns(self.native, [], "none"), ()))

    def _around(self, nodes: dict[Any, Tensor], times: dict[Any, Any], subgraph: str) -> Any:
        seed, seeds = draw_seed(), [self._seeds(k, ids, times.get(k)) for k, ids in nodes.items()]
        while True:
            self.topology.catch_up()
            by_place = subgraph == "directional" and self._csc.has_cores_order()
            engine = self._engine_for(subgraph, by_place)
            prepared = self._drawn(_native.Sampling.around_nodes(engine, seeds, seed, 0))
            if self.confirms(prepared, None):
                return self._output(prepared, None, subgraph, by_place)

    def sample_from_nodes(self, inputs: Any) -> Any:
        if not self.is_native(None):
            return super().sample_from_nodes(inputs)
        kind = inputs.input_type
        out = self._around({kind: inputs.node}, {kind: inputs.time}, self.subgraph_type.value)
        out.metadata = inputs.input_id, inputs.time
        return out

    def sample_from_edges(self, inputs: Any, neg_sampling: Any = None) -> Any:
        if not self.is_native(neg_sampling):
            return super().sample_from_edges(inputs, neg_sampling)
        seed = draw_seed()
        while True:
            engine = self.engine(inputs, neg_sampling)
            prepared = self._drawn(self.sampling(engine, inputs, seed, 0))
            if self.confirms(prepared, neg_sampling):
                return self.output(prepared, metadata_of(inputs, neg_sampling, prepared.link_ends))

    def _sample(self, seed: Any, seed_time: Any = None, **options: Any) -> Any:
        if self._is_edited() or not is_pygs(NeighborSampler._sample):
            return super()._sample(seed, seed_time, **options)
        subgraph = "induced" if self.subgraph_type == SubgraphType.induced else "directional"
        if isinstance(seed, dict):
            return self._around(seed, seed_time or {}, subgraph)
        return self._around({None: seed}, {None: seed_time}, subgraph)


_OWN_STEPS = _steps_of(Sampler)
