"""torch_sparse's operators for sampling neighbours."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.sampling.drawing import SampleByBudget
from edgewise.ops.sampling.neighbors import ANY_WIDTH, Relation, Sample, sample
from edgewise.ops.sparse.compressing import Compress, SortEntries
from edgewise.ops.sparse.entries import values_at
from edgewise.ops.sparse.pattern import listed
from edgewise.standins.patterns import pattern_of
from edgewise.standins.registering import operator
from edgewise.standins.samplers import Counts, EdgeType, Tensors, hetero_neighbor_sample

_HGT_ROW_LIMIT = 50


@operator("edgewise::samplers_sample_columns", "torch_sparse::neighbor_sample")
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
    [nodes], [(sources, targets, ids)] = found.nodes, found.edges
    return nodes, sources, targets, ids


@operator(
    "edgewise::samplers_sample_typed_columns_in_time",
    "torch_sparse::hetero_temporal_neighbor_sample",
)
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


@operator("edgewise::samplers_sample_typed_columns", "torch_sparse::hetero_neighbor_sample")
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


@operator("edgewise::samplers_hgt_sample", "torch_sparse::hgt_sample")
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
    edges = found[len(names) :]
    sources, targets, ids = (dict(zip(colptr_dict, edges[i::3], strict=True)) for i in range(3))
    return (
        {name: nodes for name, nodes in zip(names, found, strict=False) if len(nodes)},
        sources,
        targets,
        ids,
    )


def _one_hop(
    op: str, rowptr: Tensor, col: Tensor, idx: Tensor, count: int, replace: bool
) -> Sample:
    relation = Relation(0, 0, pattern_of(op, rowptr, col, ANY_WIDTH), [max(count, -1)])
    return sample([relation], [(0, idx, None)], 1, replace=replace)


@operator("edgewise::samplers_sample_adj", "torch_sparse::sample_adj")
def sample_adj(
    rowptr: Tensor, col: Tensor, idx: Tensor, num_neighbors: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    found = _one_hop("sample_adj", rowptr, col, idx, num_neighbors, replace)
    [nodes], [(columns, rows, ids)] = found.nodes, found.edges
    ptr, columns, order = SortEntries(
        "sample_adj", rows, columns, len(idx), len(nodes), is_wide=True
    ).run()
    return ptr, columns, nodes, ids[order]


@operator("edgewise::samplers_relabel_one_hop", "torch_sparse::relabel_one_hop")
def relabel_one_hop(
    rowptr: Tensor, col: Tensor, value: Tensor | None, idx: Tensor, bipartite: bool
) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    found = _one_hop("relabel_one_hop", rowptr, col, idx, -1, False)
    [nodes], [(columns, rows, ids)] = found.nodes, found.edges
    ptr = Compress("relabel_one_hop", rows, len(idx if bipartite else nodes)).run()
    return ptr, columns, values_at(value, ids), nodes


@operator("edgewise::samplers_relabel", "torch_sparse::relabel")
def relabel(col: Tensor, idx: Tensor) -> tuple[Tensor, Tensor]:
    """Numbers `idx`, and then the rest of `col`: one hop from a node that has all of it."""
    whole = pattern_of("relabel", col.new_tensor([0, len(col)]), col, ANY_WIDTH)
    found = sample([Relation(0, 1, whole, [-1])], [(0, idx, None), (1, col.new_zeros(1), None)], 2)
    [(sources, _, _)], [nodes, _] = found.edges, found.nodes
    return sources, nodes
