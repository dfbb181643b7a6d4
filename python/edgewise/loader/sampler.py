"""The C++ samplers behind the interface of PyG's."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

from torch import Tensor
from torch_geometric.sampler import (
    EdgeSamplerInput,
    HeteroSamplerOutput,
    NegativeSampling,
    NeighborSampler,
    NodeSamplerInput,
    NumNeighbors,
    SamplerOutput,
)
from torch_geometric.sampler.base import SubgraphType

from edgewise import _native
from edgewise.compat import is_pygs
from edgewise.loader import csc
from edgewise.loader.base_seed import draw_base_seed
from edgewise.loader.confirming import confirm
from edgewise.loader.engines import Drawing, Engine, Engines, seeds_for_core, work_for_core
from edgewise.loader.metadata import Metadata, metadata_of
from edgewise.loader.mirrors import NO_MIRROR, mirrors_of
from edgewise.loader.options import Options
from edgewise.loader.originals import SAMPLING
from edgewise.loader.prepared import Prepared
from edgewise.loader.pyg_types import GraphData, Inputs, NodeType, Output
from edgewise.loader.topology import Topology

_STEPS = frozenset(["sample_from_nodes", "sample_from_edges", "_sample"])
_steps_of = attrgetter(*_STEPS)


class Sampler(NeighborSampler):  # type: ignore[misc]
    """`options` are a loader's arguments. Setting one as an attribute holds from the next batch.

    It has the attributes of PyG's class. Once a program changes the graph through those, or
    replaces a step of the sampling, PyG's own code runs on them.
    """

    # These hide the base's properties.
    num_neighbors: NumNeighbors = None
    disjoint = False

    keep_orig_edges = False
    sample_direction = "forward"

    def __init__(self, data: GraphData, options: Options, labor: bool, spares: int) -> None:
        self.topology = Topology(data, options)
        self.num_neighbors = options.num_neighbors
        self.subgraph_type: SubgraphType = options.subgraph_type if options.directed else "induced"
        self.replace = options.replace
        self.disjoint = options.disjoint
        self.temporal_strategy = options.temporal_strategy
        self.labor, self.spares = labor, spares
        self.native  # noqa: B018  Bad options are refused now, not at the first batch.

    def __setattr__(self, name: str, value: object) -> None:
        if name == "num_neighbors" and not isinstance(value, NumNeighbors):
            value = NumNeighbors(value)
        elif name == "disjoint":
            value = value or self.is_temporal
        self.__dict__[name] = SubgraphType(value) if name == "subgraph_type" else value
        self.__dict__.pop("_engines", None)

    def __getattr__(self, name: str) -> object:
        if name not in csc.ATTRIBUTES or not self._csc.has(name):
            raise AttributeError(f"'NeighborSampler' object has no attribute {name!r}")
        return self._csc.show(name)

    def __getstate__(self) -> dict[str, object]:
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
        """By relation. As in PyG, one that has taken in another's edges has none."""
        if self.subgraph_type == SubgraphType.bidirectional and self.topology.is_hetero:
            return [mirror == NO_MIRROR for mirror in mirrors_of(self.topology.edge_types)]
        return [True] * len(self.topology.edge_types)

    def _is_edited(self, thoroughly: bool = False) -> bool:
        return not csc.ATTRIBUTES.isdisjoint(vars(self)) or self._csc.is_edited(thoroughly)

    def is_native(self, negatives: NegativeSampling | None) -> bool:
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

    def _kept_engines(self) -> Engines:
        engines: Engines | None = self.__dict__.get("_engines")
        if engines is None or engines.graph is not self.topology.native:
            drawing = Drawing(*(getattr(self, name) for name in Drawing._fields))
            engines = self.__dict__["_engines"] = Engines(self.topology, drawing)
        return engines

    @property
    def native(self) -> _native.NeighborSampler:
        return self._kept_engines().for_nodes(self.subgraph_type.value)

    def engine(self, inputs: Inputs, negatives: NegativeSampling | None) -> Engine:
        """What samples around such inputs now. It is a new one whenever the draws would differ."""
        self.topology.catch_up()
        if hasattr(inputs, "node"):
            return self.native
        subgraph = self.subgraph_type.value
        return self._kept_engines().for_links(subgraph, inputs.input_type, negatives)

    def confirms(
        self,
        prepared: Prepared,
        negatives: NegativeSampling | None,
        helpers: _native.Pipeline | None = None,
    ) -> bool:
        """If not, the graph has been written into, and the sample must be drawn again."""
        return confirm(
            self.topology, prepared, self.subgraph_type.value, negatives is not None, helpers
        )

    def output(self, prepared: Prepared, metadata: Metadata) -> Output:
        out = self._output(prepared, self.subgraph_type.value, by_place=False)
        out.metadata = tuple(metadata)
        return out

    def _output(self, prepared: Prepared, subgraph: str, by_place: bool) -> Output:
        """As in PyG, it names each edge by its place in `edge_permutation`."""
        topology, has_hops = self.topology, subgraph == "directional"
        nodes = [prepared.nodes(i) for i in range(len(topology.node_types))]
        edges = [prepared.edges(i) for i in range(len(topology.edge_types))]
        has_ids = self.has_edge_ids() if subgraph == "bidirectional" else [True] * len(edges)
        places = [
            (each.ids if by_place else self._csc.places_of(i, each.ids)) if has_ids[i] else None
            for i, each in enumerate(edges)
        ]

        def keyed(
            keys: Sequence[object], values: Sequence[object], is_given: bool = True
        ) -> object:
            if not is_given:
                return None
            return dict(zip(keys, values, strict=True)) if topology.is_hetero else values[0]

        node_types, edge_types = topology.node_types, topology.edge_types
        return (HeteroSamplerOutput if topology.is_hetero else SamplerOutput)(
            node=keyed(node_types, [each.ids for each in nodes]),
            batch=keyed(node_types, [each.trees for each in nodes], self.disjoint),
            row=keyed(edge_types, [each.edge_index[0] for each in edges]),
            col=keyed(edge_types, [each.edge_index[1] for each in edges]),
            edge=keyed(edge_types, places),
            num_sampled_nodes=keyed(node_types, prepared.nodes_per_hop, has_hops),
            num_sampled_edges=keyed(edge_types, prepared.edges_per_hop, has_hops),
        )

    def _drawn(self, sampling: _native.Sampling) -> Prepared:
        return Prepared.of(sampling.prepare_now(_native.Columns(self.native, [], "none"), ()))

    def _around(
        self,
        nodes: Mapping[NodeType, Tensor],
        times: Mapping[NodeType, Tensor | None],
        subgraph: str,
    ) -> Output:
        seed = draw_base_seed()
        seeds = [seeds_for_core(self.topology, k, ids, times.get(k)) for k, ids in nodes.items()]
        while True:
            self.topology.catch_up()
            by_place = subgraph == "directional" and self._csc.has_cores_order()
            engine = self._kept_engines().for_nodes(subgraph, by_place)
            prepared = self._drawn(_native.Sampling.around_nodes(engine, seeds, seed, 0))
            if self.confirms(prepared, None):
                return self._output(prepared, subgraph, by_place)

    def sample_from_nodes(self, inputs: NodeSamplerInput) -> Output:
        if not self.is_native(None):
            return super().sample_from_nodes(inputs)
        kind = inputs.input_type
        out = self._around({kind: inputs.node}, {kind: inputs.time}, self.subgraph_type.value)
        out.metadata = inputs.input_id, inputs.time
        return out

    def sample_from_edges(
        self, inputs: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> Output:
        if not self.is_native(neg_sampling):
            return super().sample_from_edges(inputs, neg_sampling)
        seed = draw_base_seed()
        while True:
            engine = self.engine(inputs, neg_sampling)
            prepared = self._drawn(work_for_core(self.topology, engine, inputs, seed, 0))
            if self.confirms(prepared, neg_sampling):
                return self.output(prepared, metadata_of(inputs, neg_sampling, prepared.link_ends))

    def _sample(
        self, seed: Tensor | dict[NodeType, Tensor], seed_time: Any = None, **options: object
    ) -> Output:
        if self._is_edited() or not is_pygs(NeighborSampler._sample):
            return super()._sample(seed, seed_time, **options)
        subgraph = "induced" if self.subgraph_type == SubgraphType.induced else "directional"
        if isinstance(seed, dict):
            return self._around(seed, seed_time or {}, subgraph)
        return self._around({None: seed}, {None: seed_time}, subgraph)


_OWN_STEPS = _steps_of(Sampler)
