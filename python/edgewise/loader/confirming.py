"""Whether a sample was drawn by the values that the program's tensors hold now.

Comparing a large tensor whole would cost more than the batch, so only what the sample read is.
"""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.loader.prepared import Prepared
from edgewise.loader.topology import Place, Topology

# Listing an entry and comparing it, against comparing it along with all the others.
_COST_OF_LISTING = 8


def _rows_read(
    topology: Topology, place: Place, prepared: Prepared, subgraph: str
) -> Tensor | None:
    """The entries that a sample depends on, unless they are too many to be worth listing."""
    graph, of_nodes = topology.native, place.role == "node_time"
    readers = [
        (relation, prepared.expanded(types.target, subgraph))
        for relation, types in enumerate(map(topology.end_types, topology.edge_types))
        if place.number == (types.source if of_nodes else relation)
    ]
    count = sum(graph.count_edges_into(relation, targets) for relation, targets in readers)
    if count * _COST_OF_LISTING > len(topology.watched[place].kept):
        return None
    part = "source" if of_nodes else "id"
    lists = [graph.list_edges_into(relation, targets, part) for relation, targets in readers]
    return torch.cat([*lists, prepared.seeds(place.number)] if of_nodes else lists)


def _has_current_values(
    topology: Topology, place: Place, prepared: Prepared, subgraph: str, has_negatives: bool
) -> bool:
    if place.role == "node_time" and has_negatives:  # Any node might have been drawn.
        return not topology.watched[place].differs()
    return not topology.watched[place].differs(_rows_read(topology, place, prepared, subgraph))


def _has_current_sources(
    topology: Topology,
    relation: int,
    prepared: Prepared,
    subgraph: str,
    helpers: _native.Pipeline | None,
) -> bool:
    """Whether the sources that a sample depends on are still those of the core's copy."""
    graph, sources = topology.native, topology.followed_ends[relation].sources
    types = topology.end_types(topology.edge_types[relation])
    if subgraph == "directional" and not topology.has_node_times and sources.is_contiguous():
        drawn = *prepared.edges(relation), prepared.nodes(types.source).ids
        return _native.has_sources(graph, relation, sources, drawn, helpers)
    # The edges that were not drawn matter too.
    expanded = prepared.expanded(types.target, subgraph)
    ids, held = (graph.list_edges_into(relation, expanded, part) for part in ("id", "source"))
    return torch.equal(sources.index_select(0, ids).long(), held)


def confirm(
    topology: Topology,
    prepared: Prepared,
    subgraph: str,
    has_negatives: bool,
    helpers: _native.Pipeline | None,
) -> bool:
    """Whether a sample was drawn by the current values. If not, the topology takes those in."""
    unsure = [
        place
        for place, values in topology.watched.items()
        if topology.is_read_in_place_by_pyg(place) and not values.is_small
    ]
    is_current = True
    for place in unsure:
        is_current &= _has_current_values(topology, place, prepared, subgraph, has_negatives)
    for relation in range(len(topology.followed_ends)):
        is_current &= _has_current_sources(topology, relation, prepared, subgraph, helpers)
    if not is_current:
        topology.rebuild(unsure)
    return is_current
