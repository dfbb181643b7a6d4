"""Partitions and orders of a graph's nodes. An order lists the old number of each new node."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_size
from edgewise.graph.graph import Graph
from edgewise.ops.ordering.primitives import OrderNodes, Partition
from edgewise.ops.sparse.adjacency import Adjacency
from edgewise.ops.sparse.entries import undirected_graph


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
    pattern, edge_weight = undirected_graph(op, adjacency.edges, nodes, edge_weight)
    found = Partition(op, pattern, edge_weight, node_weight, parts, bool(recursive)).run()
    return found.to(adjacency.device)


def reverse_cuthill_mckee(graph: Graph | Tensor, *, num_nodes: int | None = None) -> Tensor:
    """An order that keeps the ends of each edge close. Directions are ignored."""
    adjacency = Adjacency("reverse_cuthill_mckee", graph, num_nodes)
    pattern, _ = undirected_graph(adjacency.op, adjacency.edges, adjacency.num_nodes)
    return OrderNodes(adjacency.op, pattern, by_bandwidth=True).run().to(adjacency.device)


def reorder(graph: Graph | Tensor, *, num_nodes: int | None = None) -> Tensor:
    """A quick order for locality: by community, or failing those with the hubs first.

    Apply it as `x[order]` and `order.argsort()[edge_index]`.
    """
    adjacency = Adjacency("reorder", graph, num_nodes)
    pattern, _ = adjacency.rows(outward=False)
    return OrderNodes("reorder", pattern, by_bandwidth=False).run().to(adjacency.device)
