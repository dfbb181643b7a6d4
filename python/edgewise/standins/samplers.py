"""The neighbour samplers of pyg_lib and torch_sparse."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_choice, as_index, check_bounds
from edgewise.dispatch.dtypes import cast
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.sampling.drawing import SampleByBudget
from edgewise.ops.sampling.neighbors import ANY_WIDTH, Relation, Sample, sample
from edgewise.ops.sparse.compressing import Compress, SortEntries
from edgewise.ops.sparse.entries import values_at
from edgewise.ops.sparse.pattern import listed
from edgewise.standins.publishing import operator
from edgewise.standins.traversal import pattern_of

EdgeType = tuple[str, str, str]
Tensors = dict[str, Tensor]
Counts = dict[str, list[int]]
_HGT_ROW_LIMIT = 50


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


@operator("pyg::neighbor_sample")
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
    far, near, ids = (cast(part, seed.dtype) for part in found.edges[0])
    row, column = (far, near) if csc else (near, far)
    counts = found.nodes_per_hop[0], found.edges_per_hop[0]
    return row, column, _nodes(found, 0, seed), ids if return_edge_id else None, *counts


@operator("pyg::hetero_neighbor_sample")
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
        far, near = edge_type[::2] if csc else edge_type[::-2]
        graph = pattern_of("sample", rowptr_dict[key], col_dict[key], ANY_WIDTH)
        extras = edge_times.get(key), node_times.get(far), weights.get(key)
        ends = node_types.index(far), node_types.index(near)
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
    like = seeds[0][1] if seeds else torch.arange(0, device="cpu")
    fars, nears, ids = (
        {key: cast(edges[part], like.dtype) for key, edges in zip(keys, found.edges, strict=True)}
        for part in range(3)
    )
    return (
        fars if csc else nears,
        nears if csc else fars,
        {name: _nodes(found, i, like) for i, name in enumerate(node_types)},
        ids if return_edge_id else None,
        dict(zip(node_types, found.nodes_per_hop, strict=True)),
        dict(zip(keys, found.edges_per_hop, strict=True)),
    )


@operator("torch_sparse::neighbor_sample")
def sample_columns(
    colptr: Tensor,
    row: Tensor,
    input_node: Tensor,
    num_neighbors: list[int],
    replace: bool,
    directed: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    relation = Relation(0, 0, pattern_of("sample", colptr, row), num_neighbors)
    found = sample([relation], [(0, input_node, None)], 1, replace=replace, induced=not directed)
    sources, targets, ids = found.edges[0]
    return found.nodes[0], sources, targets, ids


@operator("torch_sparse::hetero_temporal_neighbor_sample")
def sample_typed_columns_in_time(
    node_types: list[str],
    edge_types: list[EdgeType],
    colptr_dict: Tensors,
    row_dict: Tensors,
    input_node_dict: Tensors,
    num_neighbors_dict: Counts,
    node_time_dict: Tensors,
    num_hops: int,
    replace: bool,
    directed: bool,
) -> tuple[Tensors, Tensors, Tensors, Tensors]:
    fanouts = {key: counts[:num_hops] for key, counts in num_neighbors_dict.items()}
    rows, columns, nodes, ids, *_ = hetero_neighbor_sample(
        node_types,
        edge_types,
        colptr_dict,
        row_dict,
        input_node_dict,
        fanouts,
        node_time_dict,
        csc=True,
        replace=replace,
        directed=directed,
        disjoint=bool(node_time_dict),
    )
    if node_time_dict:
        nodes = {name: pairs[:, 1].contiguous() for name, pairs in nodes.items()}
    return nodes, rows, columns, ids or {}


@operator("torch_sparse::hetero_neighbor_sample")
def sample_typed_columns(
    node_types: list[str],
    edge_types: list[EdgeType],
    colptr_dict: Tensors,
    row_dict: Tensors,
    input_node_dict: Tensors,
    num_neighbors_dict: Counts,
    num_hops: int,
    replace: bool,
    directed: bool,
) -> tuple[Tensors, Tensors, Tensors, Tensors]:
    graph = node_types, edge_types, colptr_dict, row_dict
    return sample_typed_columns_in_time(
        *graph, input_node_dict, num_neighbors_dict, {}, num_hops, replace, directed
    )


@operator("torch_sparse::hgt_sample")
def hgt_sample(
    colptr_dict: Tensors,
    row_dict: Tensors,
    input_node_dict: Tensors,
    num_samples_dict: Counts,
    num_hops: int,
) -> tuple[Tensors, Tensors, Tensors, Tensors]:
    op, names = "hgt_sample", list(num_samples_dict)
    graphs = [pattern_of(op, ptr, row_dict[key], ANY_WIDTH) for key, ptr in colptr_dict.items()]
    seeds = [
        as_index(op, "input_nodes", input_node_dict.get(name, torch.arange(0, device="cpu")), 1)
        for name in names
    ]
    counts = torch.tensor(
        [num_samples_dict[name][:num_hops] for name in names], dtype=torch.int64, device="cpu"
    )
    ends = [names.index(key.split("__")[end]) for key in colptr_dict for end in (0, -1)]
    found = SampleByBudget(
        op, seeds, counts, ends, listed(graphs), _HGT_ROW_LIMIT, draw_seed()
    ).run()
    rows, columns, ids = (
        dict(zip(colptr_dict, found[len(names) + i :: 3], strict=True)) for i in range(3)
    )
    return (
        {name: nodes for name, nodes in zip(names, found, strict=False) if len(nodes)},
        rows,
        columns,
        ids,
    )


def _one_hop(
    op: str, rowptr: Tensor, col: Tensor, idx: Tensor, count: int, replace: bool
) -> Sample:
    relation = Relation(0, 0, pattern_of(op, rowptr, col, ANY_WIDTH), [max(count, -1)])
    return sample([relation], [(0, idx, None)], 1, replace=replace)


@operator("torch_sparse::sample_adj")
def sample_adj(
    rowptr: Tensor, col: Tensor, idx: Tensor, num_neighbors: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    found = _one_hop("sample_adj", rowptr, col, idx, num_neighbors, replace)
    nodes, (columns, rows, ids) = found.nodes[0], found.edges[0]
    ptr, columns, order = SortEntries(
        "sample_adj", rows, columns, len(idx), len(nodes), is_wide=True
    ).run()
    return ptr, columns, nodes, ids[order]


@operator("torch_sparse::relabel_one_hop")
def relabel_one_hop(
    rowptr: Tensor, col: Tensor, value: Tensor | None, idx: Tensor, bipartite: bool
) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    found = _one_hop("relabel_one_hop", rowptr, col, idx, -1, False)
    nodes, (columns, rows, ids) = found.nodes[0], found.edges[0]
    ptr = Compress("relabel_one_hop", rows, len(idx if bipartite else nodes)).run()
    return ptr, columns, values_at(value, ids), nodes


@operator("torch_sparse::relabel")
def relabel(col: Tensor, idx: Tensor) -> tuple[Tensor, Tensor]:
    """Numbers `idx`, and then the rest of `col`: one hop from a node that has all of it."""
    whole = pattern_of("relabel", col.new_tensor([0, len(col)]), col, ANY_WIDTH)
    found = sample([Relation(0, 1, whole, [-1])], [(0, idx, None), (1, col.new_zeros(1), None)], 2)
    return found.edges[0][0], found.nodes[0]
