"""The core's samplers for one graph, and the work that is given to them."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.sampler import NegativeSampling, NumNeighbors

from edgewise import _native
from edgewise.dispatch.checks import as_choice, as_index, as_integer
from edgewise.loader.mirrors import NO_MIRROR, mirrors_of
from edgewise.loader.pyg_types import EdgeType, Inputs, NodeType
from edgewise.loader.reading import as_numbers
from edgewise.loader.topology import Topology
from edgewise.loader.watched import Watched

Engine = _native.NeighborSampler | _native.LinkSampler

_NARROW_INTEGERS = torch.uint8, torch.int8, torch.int16
_LARGEST_FANOUT = 2**62


class Drawing(NamedTuple):
    """The attributes of a `Sampler` that all its engines share."""

    num_neighbors: NumNeighbors
    replace: bool
    disjoint: bool
    temporal_strategy: str
    labor: bool
    spares: int


class _Links(NamedTuple):
    key: tuple[object, ...]
    engine: _native.LinkSampler
    weights: list[Watched]


def _fanouts(num_neighbors: NumNeighbors, topology: Topology) -> list[list[int]]:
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


class Engines:
    """Each is made when first asked for. They hold while `graph` is still the topology's."""

    def __init__(self, topology: Topology, drawing: Drawing) -> None:
        self.graph, self._topology, self._drawing = topology.native, topology, drawing
        self._for_nodes: dict[tuple[str, bool], _native.NeighborSampler] = {}
        self._for_links: _Links | None = None

    def for_nodes(self, subgraph: str, by_place: bool = False) -> _native.NeighborSampler:
        if (subgraph, by_place) in self._for_nodes:
            return self._for_nodes[subgraph, by_place]
        edge_types, drawing = self._topology.edge_types, self._drawing
        strategy = as_choice(
            "sample", "temporal_strategy", drawing.temporal_strategy, ("uniform", "last")
        )
        mirrors = mirrors_of(edge_types) if subgraph == "bidirectional" else []
        for edge_type, mirror in zip(edge_types, mirrors, strict=False):
            if mirror == NO_MIRROR:
                warnings.warn(
                    f"{edge_type} has no reverse edge type, so it stays directed", stacklevel=2
                )
        engine = self._for_nodes[subgraph, by_place] = _native.NeighborSampler(
            self.graph,
            _fanouts(drawing.num_neighbors, self._topology),
            bool(drawing.replace),
            bool(drawing.disjoint),
            strategy == "last",
            bool(drawing.labor),
            subgraph,
            mirrors,
            drawing.spares,
            by_place,
        )
        return engine

    def for_links(
        self, subgraph: str, edge_type: EdgeType, negatives: NegativeSampling | None
    ) -> _native.LinkSampler:
        """It sorts the nodes by time and sums their weights, so the last one is kept."""
        mode, amount = (
            ("none", 0) if negatives is None else (negatives.mode.value, negatives.amount)
        )
        # Older versions of PyG have one weight for both ends.
        shared = getattr(negatives, "weight", None)
        weights = [getattr(negatives, name, shared) for name in ("src_weight", "dst_weight")]
        key, kept = (subgraph, edge_type, mode, amount, *map(id, weights)), self._for_links
        if kept is None or kept.key != key or any(each.differs() for each in kept.weights):
            exact = [None if w is None else as_numbers("weight", w, torch.float64) for w in weights]
            types = self._topology.end_types(edge_type)
            engine = _native.LinkSampler(
                self.for_nodes(subgraph), types.source, types.target, mode, float(amount), *exact
            )
            watched = [Watched(each) for each in weights if each is not None]
            kept = self._for_links = _Links(key, engine, watched)
        return kept.engine


def _ids(name: str, values: Tensor) -> Tensor:
    if values.dtype in _NARROW_INTEGERS or not values.numel():
        values = values.long()
    if values.ndim > 1 and values.numel() == len(values):  # as `mask.nonzero()` gives them
        values = values.reshape(-1)
    return as_index("sample", name, values, 1).long()


def _times(values: Tensor | None) -> Tensor | None:
    return None if values is None else as_numbers("the input's time", values)


def seeds_for_core(
    topology: Topology, node_type: NodeType, nodes: Tensor, times: Tensor | None
) -> tuple[int, Tensor, Tensor | None]:
    return topology.number_of(node_type), _ids("input_nodes", nodes), _times(times)


def work_for_core(
    topology: Topology, engine: Engine, inputs: Inputs, seed: int, number: int
) -> _native.Sampling:
    """The sampling around `inputs`, with the random stream of the batch of that `number`."""
    if isinstance(engine, _native.NeighborSampler):
        seeds = seeds_for_core(topology, inputs.input_type, inputs.node, inputs.time)
        return _native.Sampling.around_nodes(engine, [seeds], seed, number)
    sources, targets = _ids("edge_label_index", inputs.row), _ids("edge_label_index", inputs.col)
    return _native.Sampling.around_links(
        engine, sources, targets, _times(inputs.time), seed, number
    )
