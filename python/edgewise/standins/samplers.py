"""The neighbour samplers in pyg_lib's form, which torch_sparse's typed ones are cases of."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_choice, check_bounds
from edgewise.dispatch.dtypes import cast
from edgewise.ops.sampling.neighbors import ANY_WIDTH, Relation, Sample, sample
from edgewise.standins.patterns import pattern_of
from edgewise.standins.registering import operator

EdgeType = tuple[str, str, str]
Tensors = dict[str, Tensor]
Counts = dict[str, list[int]]


def _seed_times(seed: Tensor, given: Tensor | None, node_time: Tensor | None) -> Tensor | None:
    if given is not None or node_time is None:
        return given
    check_bounds("sample", "seed", seed, node_time.shape[0])
    return node_time[seed]


def _is_last(strategy: str) -> bool:
    return as_choice("sample", "temporal_strategy", strategy, ("uniform", "last")) == "last"


def _nodes(found: Sample, node_type: int, like: Tensor) -> Tensor:
    nodes = found.nodes[node_type]
    return cast(
        torch.stack([found.trees[node_type], nodes], 1) if found.trees else nodes, like.dtype
    )


@operator("edgewise::samplers_neighbor_sample", "pyg::neighbor_sample")
def neighbor_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    num_neighbors: list[int],
    node_time: Tensor | None = None,
    edge_time: Tensor | None = None,
    seed_time: Tensor | None = None,
    edge_weight: Tensor | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, list[int], list[int]]:
    """Returns the sampled rows, columns, nodes and edge ids, and each hop's nodes and edges."""
    graph = pattern_of("sample", rowptr, col)
    found = sample(
        [Relation(0, 0, graph, num_neighbors, edge_time, node_time, edge_weight)],
        [(0, seed, _seed_times(seed, seed_time, node_time))],
        1,
        replace=replace,
        disjoint=disjoint,
        most_recent=_is_last(temporal_strategy),
        induced=not directed,
    )
    sources, targets, ids = (cast(part, seed.dtype) for part in found.edges[0])
    row, column = (sources, targets) if csc else (targets, sources)
    counts = found.nodes_per_hop[0], found.edges_per_hop[0]
    return row, column, _nodes(found, 0, seed), ids if return_edge_id else None, *counts


@operator("edgewise::samplers_hetero_neighbor_sample", "pyg::hetero_neighbor_sample")
def hetero_neighbor_sample(
    node_types: list[str],
    edge_types: list[EdgeType],
    rowptr_dict: Tensors,
    col_dict: Tensors,
    seed_dict: Tensors,
    num_neighbors_dict: Counts,
    node_time_dict: Tensors | None = None,
    edge_time_dict: Tensors | None = None,
    seed_time_dict: Tensors | None = None,
    edge_weight_dict: Tensors | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Tensors, Tensors, Tensors, Tensors | None, Counts, Counts]:
    node_times, edge_times, weights = (
        node_time_dict or {},
        edge_time_dict or {},
        edge_weight_dict or {},
    )
    keys, relations = ["__".join(edge_type) for edge_type in edge_types], []
    for key, edge_type in zip(keys, edge_types, strict=True):
        first, _, last = edge_type
        source, target = (first, last) if csc else (last, first)
        graph = pattern_of("sample", rowptr_dict[key], col_dict[key], ANY_WIDTH)
        extras = edge_times.get(key), node_times.get(source), weights.get(key)
        ends = node_types.index(source), node_types.index(target)
        relations.append(Relation(*ends, graph, num_neighbors_dict[key], *extras))
    seeds = [
        (
            node_types.index(name),
            nodes,
            _seed_times(nodes, (seed_time_dict or {}).get(name), node_times.get(name)),
        )
        for name, nodes in seed_dict.items()
    ]
    found = sample(
        relations,
        seeds,
        len(node_types),
        replace=replace,
        disjoint=disjoint,
        most_recent=_is_last(temporal_strategy),
        induced=not directed,
    )
    like = next(iter(seed_dict.values())) if seed_dict else torch.arange(0, device="cpu")
    sources, targets, ids = (
        {key: cast(edges[part], like.dtype) for key, edges in zip(keys, found.edges, strict=True)}
        for part in range(3)
    )
    return (
        sources if csc else targets,
        targets if csc else sources,
        {name: _nodes(found, i, like) for i, name in enumerate(node_types)},
        ids if return_edge_id else None,
        dict(zip(node_types, found.nodes_per_hop, strict=True)),
        dict(zip(keys, found.edges_per_hop, strict=True)),
    )
