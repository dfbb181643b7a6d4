"""Partitions and orders of a graph's nodes. An order lists the old number of each new node."""

from typing import cast

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_size
from edgewise.graph.graph import Graph
from edgewise.ops.primitives import metis, patterns, traversal
from edgewise.ops.sparse.adjacency import Adjacency
from edgewise.ops.sparse.entries import Entries, merge_entries


def _undirected(graph: Adjacency, weights: Tensor | None = None) -> Entries:
    """Without loops or weightless edges. Those of one pair become one, and add weights."""
    is_kept = graph.edges[0] != graph.edges[1]
    if weights is not None:
        is_kept &= weights > 0
    ends = graph.edges[:, is_kept]
    if weights is not None:
        # In two steps, so that both directions round alike.
        ends = torch.stack([ends.amin(0), ends.amax(0)])
        pattern, weights = merge_entries(
            graph.op, ends[0], ends[1], graph.size, weights[is_kept], "sum"
        )
        ends = patterns.expand(graph.op, *pattern, True)
        weights = cast(Tensor, weights).repeat(2)
    return merge_entries(
        graph.op, ends.flatten(), ends.flip(0).flatten(), graph.size, weights, "sum"
    )


def _check_weights(name: str, weights: Tensor) -> None:
    if torch.compiler.is_compiling():
        return
    bad = weights[~((weights >= 0) & (weights < 1e200))]
    if len(bad) > 0:
        raise ValueError(
            f"partition: {name} holds {bad[0]}, but it must be finite and not negative"
        )


def partition(
    graph: Graph | Tensor,
    num_parts: int,
    *,
    node_weight: Tensor | None = None,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
    recursive: bool = False,
) -> Tensor:
    """Each node's part, by METIS: parts of about equal weight, none empty, with few edges between.

    Directions and loops are ignored, and so are repeats unless they have weights, which add up.
    `recursive` bisects, instead of cutting all parts at once.
    """
    op = "partition"
    adjacency, parts = Adjacency(op, graph, num_nodes), as_size(op, "num_parts", num_parts)
    nodes = adjacency.num_nodes
    if not 1 <= parts <= nodes:
        raise ValueError(f"{op}: num_parts is {parts}, but it must lie in [1, {nodes}]")
    if node_weight is not None:
        node_weight = adjacency.per_item("node_weight", node_weight, nodes, "nodes").double()
        _check_weights("node_weight", node_weight)
    if edge_weight is not None:
        edge_weight = adjacency.per_edge("edge_weight", edge_weight)
        _check_weights("edge_weight", edge_weight)
    pattern, edge_weight = _undirected(adjacency, edge_weight)
    found = metis.partition(op, *pattern, edge_weight, node_weight, parts, bool(recursive))
    return found.to(adjacency.device)


def reverse_cuthill_mckee(graph: Graph | Tensor, *, num_nodes: int | None = None) -> Tensor:
    """An order that keeps the ends of each edge close. Directions are ignored."""
    adjacency = Adjacency("reverse_cuthill_mckee", graph, num_nodes)
    return traversal.order(adjacency.op, *_undirected(adjacency)[0], True).to(adjacency.device)


def reorder(graph: Graph | Tensor, *, num_nodes: int | None = None) -> Tensor:
    """A quick order for locality: by community, or failing those with the hubs first.

    Apply it as `x[order]` and `order.argsort()[edge_index]`.
    """
    adjacency = Adjacency("reorder", graph, num_nodes)
    return traversal.order("reorder", *adjacency.rows(outward=False)[0], False).to(adjacency.device)
