"""Random walks, from each edge's source to its target."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, as_number, as_size, check_device
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.dispatch.runtime import draw_seed
from edgewise.graph import plans
from edgewise.graph.graph import Graph
from edgewise.ops.sampling.walking import MetapathWalk, RandomWalk, Walkers, WeightSums
from edgewise.ops.sparse.adjacency import Adjacency, own_size
from edgewise.ops.sparse.pattern import listed


def _weight_sums(graph: Adjacency, weight: Tensor) -> Tensor:
    """The latest are kept, since walks come in batches."""
    weight = graph.per_item("weight", weight, graph.edges.shape[1], "edges")
    latest: list[tuple[Tensor, Tensor]] = plans.derived(
        graph.edges, *graph.size, "weight sums", list
    )
    for known, sums in latest.copy():
        if is_eager_cpu(weight) and known.dtype == weight.dtype and known.equal(weight):
            return sums
    pattern, ids = graph.rows(outward=True)
    sums = WeightSums(graph.op, pattern, weight[ids].to(torch.float64)).run()
    if is_eager_cpu(weight):
        latest[:] = [(weight.clone(), sums)]
    return sums


def _walkers(graph: Adjacency, start: Tensor, length: int, with_edges: bool) -> Walkers:
    start = as_index(graph.op, "start", start, 1)
    check_device(graph.op, "start", start, "the graph", graph.given)
    return Walkers(start, as_size(graph.op, "length", length), draw_seed(), bool(with_edges))


def random_walk(
    graph: Graph | Tensor,
    start: Tensor,
    length: int,
    *,
    p: float = 1.0,
    q: float = 1.0,
    weight: Tensor | None = None,
    num_nodes: int | None = None,
    return_edge_ids: bool = False,
) -> Tensor | Any:
    """Walks `length` steps from each start, and returns the nodes [starts, length + 1].

    A walk stays at a dead end.

    Args:
        p: node2vec's return parameter: a step back has its weight divided by it.
        q: likewise for a step to a node that the previous node has no edge to.
        weight: [E], not negative. Steps are taken in proportion to it.
        return_edge_ids: also return each step's edge [starts, length], or -1 at a dead end.
    """
    op = "random_walk"
    adjacency = Adjacency(op, graph, num_nodes)
    pattern, ids = adjacency.rows(outward=True)
    sums = None if weight is None else _weight_sums(adjacency, weight)
    bias = as_number(op, "p", p), as_number(op, "q", q)
    walkers = _walkers(adjacency, start, length, return_edge_ids)
    nodes, edges = RandomWalk(op, pattern, sums, ids, *bias, walkers).run()
    return (nodes, edges) if return_edge_ids else nodes


def _metapath(op: str, graphs: Sequence[Graph | Tensor], length: int) -> list[Adjacency]:
    """A bare `edge_index` gets as many sources as the step before it can reach."""
    if isinstance(graphs, Tensor) or not isinstance(graphs, Sequence) or not graphs:
        raise TypeError(f"{op}: graphs must be a list of one or more graphs")
    ends = [own_size(op, graph) for graph in graphs]
    steps = []
    for i, graph in enumerate(graphs):
        arriving = ends[i - 1][1] if i > 0 or length > len(graphs) else 0
        if isinstance(graph, Graph) and arriving > ends[i][0]:
            raise ValueError(
                f"{op}: graph {i} has {ends[i][0]} sources, but {arriving} nodes lead to it"
            )
        size = max(ends[i][0], arriving), ends[i][1]
        steps.append(
            Adjacency(op, graph, None if isinstance(graph, Graph) else size, bipartite=True)
        )
        check_device(op, f"graph {i}", steps[i].given, "graph 0", steps[0].given)
    return steps


def metapath_walk(
    graphs: Sequence[Graph | Tensor],
    start: Tensor,
    length: int,
    *,
    weights: Sequence[Tensor | None] | None = None,
    return_edge_ids: bool = False,
) -> Tensor | Any:
    """Like `random_walk`, where step i follows `graphs[i % len(graphs)]`.

    Nodes are numbered within their own type. Past a dead end they are -1.
    """
    op = "metapath_walk"
    steps = _metapath(op, graphs, as_size(op, "length", length))
    if weights is not None and len(weights) != len(steps):
        raise ValueError(f"{op}: there are {len(steps)} graphs, but {len(weights)} weights")
    pairs = zip(steps, weights or [None] * len(steps), strict=True)
    sums = [None if weight is None else _weight_sums(step, weight) for step, weight in pairs]
    rows = [step.rows(outward=True) for step in steps]
    patterns = listed([pattern for pattern, _ in rows])
    walkers = _walkers(steps[0], start, length, return_edge_ids)
    nodes, edges = MetapathWalk(op, patterns, sums, [ids for _, ids in rows], walkers).run()
    return (nodes, edges) if return_edge_ids else nodes
