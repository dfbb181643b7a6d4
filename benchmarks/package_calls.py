"""One call of each function of the four packages, whichever of them `import` finds."""

from functools import lru_cache, partial

import pyg_lib
import torch
import torch_cluster
import torch_scatter
import torch_sparse
from case import random_values

WIDTH = 16
FANOUTS = [15, 10, 5]


def _reductions(graph):
    ptr, unsorted, index = graph.ptr, graph.edges[1], graph.by_target[1]
    rows, x = random_values(len(index), WIDTH), random_values(graph.nodes, WIDTH)
    calls = {"gather_coo": (x, index), "gather_csr": (x, ptr)}
    for how in ("sum", "mean", "mul", "min", "max", "std", "logsumexp", "softmax", "log_softmax"):
        calls[f"scatter_{how}"] = rows, unsorted, 0
    for how in ("sum", "mean", "min", "max"):
        calls |= {f"segment_{how}_coo": (rows, index), f"segment_{how}_csr": (rows, ptr)}
    return {name: partial(getattr(torch_scatter, name), *args) for name, args in calls.items()}


def _matrices(graph):
    nodes, edges = graph.nodes, graph.edges
    values, x = random_values(edges.shape[1]), random_values(nodes, WIDTH)
    a = torch_sparse.SparseTensor.from_edge_index(edges, values, (nodes, nodes)).coalesce()
    a.storage.rowptr()
    order, mask = torch.randperm(nodes), torch.rand(nodes) < 0.5
    some, block = order[:1024], a[: nodes // 50]
    return {
        "SparseTensor": partial(
            torch_sparse.SparseTensor.from_edge_index, edges, values, (nodes, nodes)
        ),
        "coalesce": partial(torch_sparse.coalesce, edges, values, nodes, nodes),
        "transpose": partial(torch_sparse.transpose, edges, values, nodes, nodes),
        "spmm": partial(torch_sparse.spmm, edges, values, nodes, nodes, x),
        **{f"matmul, {how}": partial(a.matmul, x, how) for how in ("sum", "mean", "max")},
        "spmm_max": partial(torch.ops.torch_sparse.spmm_max, *a.csr(), x),
        "matmul, sparse": partial(block.matmul, a),
        "t": lambda: a.clear_cache_().t(),
        "set_value": partial(a.set_value, None),
        "to_symmetric": a.to_symmetric,
        "add": partial(a.add, a),
        "mul": partial(a.mul, x[:, :1]),
        "sum, of rows": partial(a.sum, 1),
        "sum, of columns": partial(a.sum, 0),
        "fill_diag": partial(a.fill_diag, 1.0),
        "remove_diag": a.remove_diag,
        "get_diag": a.get_diag,
        "index_select": partial(a.index_select, 0, some),
        "masked_select": partial(a.masked_select, 1, mask),
        "masked_select_nnz": partial(a.masked_select_nnz, a.storage.value() > 0, "coo"),
        "narrow": partial(a.narrow, 0, 5, nodes // 2),
        "permute": partial(a.permute, order),
        "cat": partial(torch_sparse.cat, [a, a], (0, 1)),
        "ind2ptr": partial(torch.ops.torch_sparse.ind2ptr, a.storage.row(), nodes),
        "ptr2ind": partial(torch.ops.torch_sparse.ptr2ind, a.storage.rowptr(), a.nnz()),
        "sample_adj": partial(a.sample_adj, some, 10),
        "saint_subgraph": partial(a.saint_subgraph, order[: nodes // 10]),
        "reverse_cuthill_mckee": a.reverse_cuthill_mckee,
    }


def _graphs(graph):
    rows, seeds = (graph.ptr, graph.by_target[0]), torch.randperm(graph.nodes)[:1024]
    sparse, key = torch.ops.torch_sparse, "a__to__a"
    typed = {key: rows[0]}, {key: rows[1]}, {"a": seeds}
    weight, times = random_values(len(rows[1])).exp(), torch.arange(graph.nodes)
    sample = partial(pyg_lib.sampler.neighbor_sample, *rows, seeds, FANOUTS)
    return {
        "pyg_lib neighbor_sample": sample,
        "the same, weighted": partial(sample, edge_weight=weight),
        "the same, temporal": partial(sample, node_time=times, disjoint=True),
        "torch_sparse neighbor_sample": partial(
            sparse.neighbor_sample, *rows, seeds, FANOUTS, False, False
        ),
        "hgt_sample": partial(sparse.hgt_sample, *typed, {"a": [512] * 3}, 3),
        "ego_k_hop_sample_adj": partial(sparse.ego_k_hop_sample_adj, *rows, seeds, 2, 5, False),
        "subgraph": partial(pyg_lib.sampler.subgraph, *rows, seeds),
        "pyg_lib random_walk": partial(pyg_lib.sampler.random_walk, *rows, seeds, 40),
        "torch_cluster random_walk": partial(
            torch_cluster.random_walk, *graph.edges, seeds, 40, 0.5, 2
        ),
        "graclus_cluster": partial(torch_cluster.graclus_cluster, *graph.edges, weight),
        "neighbor_sampler": partial(torch_cluster.neighbor_sampler, seeds, rows[0], 10),
        "index_sort": partial(pyg_lib.ops.index_sort, graph.edges[1], graph.nodes),
        "softmax_csr": partial(pyg_lib.ops.softmax_csr, random_values(len(rows[1]), 4), rows[0]),
    }


def _dense(graph):
    nodes = graph.nodes
    points, x = torch.rand(nodes, 3), random_values(nodes, 64)
    ptr, weights = torch.linspace(0, nodes, 9).long(), random_values(8, 64, 64)
    return {
        "knn_graph": partial(torch_cluster.knn_graph, points, 16),
        "radius_graph": partial(torch_cluster.radius_graph, points, (4 / nodes) ** (1 / 3)),
        "nearest": partial(torch_cluster.nearest, points, points[:256]),
        "fps": partial(torch_cluster.fps, points, None, 256 / nodes),
        "grid_cluster": partial(torch_cluster.grid_cluster, points, torch.full((3,), 0.1)),
        "segment_matmul": partial(pyg_lib.ops.segment_matmul, x, ptr, weights),
        "grouped_matmul": partial(pyg_lib.ops.grouped_matmul, list(x.chunk(8)), list(weights)),
        "sampled_add": partial(
            pyg_lib.ops.sampled_add,
            x[:, :WIDTH].contiguous(),
            x[:, :WIDTH].contiguous(),
            *graph.edges,
        ),
    }


@lru_cache(maxsize=1)
def calls_on(graph):
    torch.manual_seed(0)
    return _reductions(graph) | _matrices(graph) | _graphs(graph) | _dense(graph)


def call_of(case):
    return calls_on(case.graph)[case.variant]
