"""The samplers of GraphSAINT, ShaDow and HGT. Their edges refer to places in `nodes`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_choice, as_index, as_integer, as_size, check_bounds
from edgewise.dispatch.runtime import draw_seed, new_output
from edgewise.graph.graph import Graph
from edgewise.ops.sampling.drawing import DrawEgoNetworks, EdgeEnds, NodesByDegree, SampleByBudget
from edgewise.ops.sampling.subgraphs import edges_among
from edgewise.ops.sampling.walking import RandomWalk, Walkers
from edgewise.ops.sparse.adjacency import Adjacency, own_size
from edgewise.ops.sparse.compressing import edge_index_of
from edgewise.ops.sparse.pattern import Pattern, listed

EdgeType = tuple[str, str, str]


class Subgraph(NamedTuple):
    nodes: Tensor
    edge_index: Tensor
    edge_ids: Tensor


class TypedSubgraph(NamedTuple):
    nodes: dict[str, Tensor]
    edge_index: dict[EdgeType, Tensor]
    edge_ids: dict[EdgeType, Tensor]


class EgoNetworks(NamedTuple):
    nodes: Tensor
    edge_index: Tensor
    edge_ids: Tensor
    ptr: Tensor
    roots: Tensor


def saint_subgraph(
    graph: Graph | Tensor,
    budget: int,
    *,
    method: str = "walk",
    walk_length: int = 2,
    num_nodes: int | None = None,
) -> Subgraph:
    """The subgraph induced by `budget` draws, with replacement. Its nodes ascend.

    Args:
        method: "node" draws in proportion to out-degree; "edge" to 1 / out-degree of the source
            plus 1 / in-degree of the target; "walk" draws uniform roots, and walks from them.
    """
    op = "saint_subgraph"
    adjacency, budget = Adjacency(op, graph, num_nodes), as_size(op, "budget", budget)
    outgoing, _ = adjacency.rows(outward=True)
    if as_choice(op, "method", method, ("node", "edge", "walk")) == "node":
        nodes = NodesByDegree(op, outgoing, budget, draw_seed()).run()
    elif method == "edge":
        incoming, _ = adjacency.rows(outward=False)
        nodes = EdgeEnds(op, outgoing, incoming, budget, draw_seed()).run()
    else:
        count = adjacency.num_nodes
        roots = new_output(op, outgoing.ptr, [budget if count else 0]).random_(max(count, 1))
        walkers = Walkers(roots, as_size(op, "walk_length", walk_length), draw_seed(), False)
        visited, _ = RandomWalk(op, outgoing, None, None, 1.0, 1.0, walkers).run()
        nodes = visited.unique()
    return Subgraph(
        *(part.to(adjacency.device) for part in (nodes, *edges_among(adjacency, nodes)))
    )


def ego_networks(
    graph: Graph | Tensor,
    seeds: Tensor,
    depth: int,
    num_neighbors: int = -1,
    *,
    replace: bool = False,
    num_nodes: int | None = None,
) -> EgoNetworks:
    """For each seed, the subgraph induced by sampling incoming edges `depth` times over.

    Network i has `nodes[ptr[i]:ptr[i + 1]]`, ascending, and its seed stands at `roots[i]`.
    """
    op = "ego_networks"
    adjacency = Adjacency(op, graph, num_nodes)
    pattern, ids = adjacency.rows(outward=False)
    options = (
        as_size(op, "depth", depth),
        as_integer(op, "num_neighbors", num_neighbors),
        bool(replace),
    )
    nodes, ptr, roots, offsets, columns, positions = DrawEgoNetworks(
        op, pattern, as_index(op, "seeds", seeds, 1).cpu(), *options, draw_seed()
    ).run()
    edges = edge_index_of(op, Pattern(offsets, columns, nodes.shape[0])).flip(0)
    parts = nodes, edges, ids[positions].long(), ptr, roots
    return EgoNetworks(*(part.to(adjacency.device) for part in parts))


def _node_counts(
    op: str, graphs: Mapping[EdgeType, Graph | Tensor], given: Mapping[str, int]
) -> dict[str, int]:
    counts: dict[str, int] = {}
    for (source, _, target), graph in graphs.items():
        for name, size in zip((source, target), own_size(op, graph), strict=True):
            counts[name] = max(counts.get(name, 0), size)
    return counts | {name: as_size(op, "num_nodes", size) for name, size in given.items()}


def hgt_sample(
    graphs: Mapping[EdgeType, Graph | Tensor],
    seeds: Mapping[str, Tensor],
    num_samples: Sequence[int] | Mapping[str, Sequence[int]],
    *,
    num_nodes: Mapping[str, int] | None = None,
    max_neighbors: int | None = 50,
) -> TypedSubgraph:
    """Samples by budget along incoming edges. Each part of the result is a dictionary by type.

    Args:
        num_samples: how many nodes of each type each hop adds, after the seeds.
        max_neighbors: a node with more edges in a relation draws that many, both to share out its
            budget and for the result. None takes all.
    """
    op = "hgt_sample"
    sizes = _node_counts(op, graphs, num_nodes or {})
    names = list(sizes)
    hops = num_samples if isinstance(num_samples, Mapping) else dict.fromkeys(names, num_samples)
    if not graphs or set(seeds) - set(names) or set(hops) != set(names):
        raise ValueError(f"{op}: seeds may only, and num_samples must, name the types {names}")
    if len({len(counts) for counts in hops.values()}) != 1:
        raise ValueError(f"{op}: num_samples must have the same number of hops for every type")
    counts = [[as_size(op, "num_samples", count) for count in hops[name]] for name in names]
    firsts = [
        as_index(op, "seeds", seeds.get(name, torch.arange(0, device="cpu")), 1).cpu()
        for name in names
    ]
    for name, nodes in zip(names, firsts, strict=True):
        check_bounds(op, f"seeds[{name!r}]", nodes, sizes[name])
    relations = [
        Adjacency(op, graph, (sizes[key[0]], sizes[key[2]]), bipartite=True)
        for key, graph in graphs.items()
    ]
    rows = [relation.rows(outward=False) for relation in relations]
    found = SampleByBudget(
        op,
        firsts,
        torch.tensor(counts, dtype=torch.int64, device="cpu"),
        [names.index(key[end]) for key in graphs for end in (0, 2)],
        listed([pattern for pattern, _ in rows]),
        -1 if max_neighbors is None else as_size(op, "max_neighbors", max_neighbors),
        draw_seed(),
    ).run()
    device, edges = relations[0].device, found[len(names) :]
    return TypedSubgraph(
        {name: nodes.to(device) for name, nodes in zip(names, found, strict=False)},
        {key: torch.stack(edges[3 * i : 3 * i + 2]).to(device) for i, key in enumerate(graphs)},
        {key: rows[i][1][edges[3 * i + 2]].to(device, torch.int64) for i, key in enumerate(graphs)},
    )
