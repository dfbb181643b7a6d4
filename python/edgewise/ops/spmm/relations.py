"""Grouping typed edges by relation and target, as RGCN aggregates them."""

from typing import NamedTuple

from torch import Tensor

from edgewise import _native
from edgewise.graph.edges import Edges


class Pairs(NamedTuple):
    """The (relation, target) pairs that have an edge, in that order."""

    ptr: Tensor  # where each relation's pairs start
    targets: Tensor
    from_nodes: Tensor  # edges from the sources to their pairs
    from_table: Tensor  # the same, from row `source * relations + relation`


def pair_relations(edges: Edges, edge_type: Tensor, relations: int) -> Pairs:
    """For plain CPU tensors."""
    ptr, targets, from_nodes, from_table = _native.pair_relations(
        edges.sources, edges.targets, edges.num_sources, edges.num_targets, edge_type, relations
    )
    return Pairs(
        ptr, targets, *(flat.view(2, edges.num_edges) for flat in (from_nodes, from_table))
    )
