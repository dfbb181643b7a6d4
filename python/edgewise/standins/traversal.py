"""Walks, matchings, partitions and subgraphs of a graph given as `rowptr` and `col`."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, as_number, as_size, check_device
from edgewise.dispatch.dtypes import cast
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.ordering import functions as ordering
from edgewise.ops.sampling.drawing import DrawEgoNetworks, SampleEntries
from edgewise.ops.sampling.walking import RandomWalk, Walkers
from edgewise.ops.sparse.compressing import Expand, IsSorted, edge_index_of, sorted_pattern
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import Submatrix
from edgewise.ops.spatial.thinning import MatchGreedily
from edgewise.standins.publishing import operator


def pattern_of(op: str, rowptr: Tensor, col: Tensor, width: int | None = None) -> Pattern:
    """By default it is square."""
    rowptr, col = as_index(op, "rowptr", rowptr, 1), as_index(op, "col", col, 1)
    check_device(op, "rowptr", rowptr, "col", col)
    return Pattern(cast(rowptr, torch.int64), col, rowptr.shape[0] - 1 if width is None else width)


def walk_rows(
    graph: Pattern,
    ids: Tensor | None,
    start: Tensor,
    length: int,
    p: float,
    q: float,
    with_edges: bool,
) -> tuple[Tensor, Tensor]:
    """With p or q, the rows must be sorted."""
    op = "random_walk"
    bias = as_number(op, "p", p), as_number(op, "q", q)
    walks = as_index(op, "start", start, 1), as_size(op, "walk_length", length), draw_seed()
    return RandomWalk(op, graph, None, ids, *bias, Walkers(*walks, with_edges)).run()


def _walk(
    rowptr: Tensor, col: Tensor, start: Tensor, length: int, p: float, q: float, with_edges: bool
) -> tuple[Tensor, Tensor]:
    op, ids = "random_walk", None
    graph = pattern_of(op, rowptr, col)
    if (p != 1 or q != 1) and not IsSorted(op, graph, strictly=False).run():
        graph, ids = sorted_pattern(op, Expand(op, graph).run(), col, graph.width, graph.width)
    return walk_rows(graph, ids, start, length, p, q, with_edges)


@operator("torch_cluster::random_walk")
def walk_with_edges(
    rowptr: Tensor, col: Tensor, start: Tensor, walk_length: int, p: float, q: float
) -> tuple[Tensor, Tensor]:
    return _walk(rowptr, col, start, walk_length, p, q, True)


@operator("pyg::random_walk", "torch_sparse::random_walk")
def random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    """Walks from each seed, with node2vec's bias. Returns the nodes [seeds, walk_length + 1]."""
    return cast(_walk(rowptr, col, seed, walk_length, p, q, False)[0], seed.dtype)


@operator("torch_cluster::graclus", "pyg::graclus_cluster")
def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    weights = None if weight is None else weight.detach().double()
    return MatchGreedily("graclus", pattern_of("graclus", rowptr, col), weights, draw_seed()).run()


@operator("torch_cluster::neighbor_sampler", "pyg::edge_sample")
def edge_sample(start: Tensor, rowptr: Tensor, count: int = 0, factor: float = 1.0) -> Tensor:
    """The positions of `count` edges of each start, or if that is below 1, of a share of them."""
    graph = pattern_of("edge_sample", rowptr, start)
    return SampleEntries("edge_sample", graph.ptr, graph.columns, count, factor, draw_seed()).run()


@operator("pyg::metis")
def metis(
    rowptr: Tensor,
    col: Tensor,
    num_partitions: int,
    node_weight: Tensor | None = None,
    edge_weight: Tensor | None = None,
    recursive: bool = False,
) -> Tensor:
    """Each node's part."""
    graph = pattern_of("partition", rowptr, col)
    options = {"node_weight": node_weight, "edge_weight": edge_weight}
    edges = edge_index_of("partition", graph)
    return ordering.partition(
        edges, num_partitions, num_nodes=graph.width, recursive=recursive, **options
    )  # type: ignore[arg-type]


@operator("torch_sparse::partition")
def partition(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_parts: int, recursive: bool
) -> Tensor:
    return metis(rowptr, col, num_parts, None, value, recursive)


@operator("torch_sparse::partition2", "torch_sparse::mt_partition")
def weighted_partition(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    num_parts: int,
    recursive: bool,
    num_workers: int = 0,
) -> Tensor:
    return metis(rowptr, col, num_parts, node_weight, value, recursive)


def _induced(op: str, rowptr: Tensor, col: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row keeps its entries' order, as these packages have it."""
    nodes = as_index(op, "nodes", nodes, 1)
    return Submatrix(op, pattern_of(op, rowptr, col), nodes, nodes, sorts=False).run()


@operator("pyg::subgraph")
def subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool = True
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The rowptr, col and edge ids of the subgraph that `nodes` induce."""
    ptr, columns, positions = _induced("subgraph", rowptr, col, nodes)
    return cast(ptr, rowptr.dtype), columns, cast(positions, col.dtype) if return_edge_id else None


@operator("torch_sparse::saint_subgraph")
def saint_subgraph(
    idx: Tensor, rowptr: Tensor, row: Tensor, col: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    ptr, columns, positions = _induced("saint_subgraph", rowptr, col, idx)
    return Expand("saint_subgraph", Pattern(ptr, columns, idx.shape[0])).run(), columns, positions


@operator("torch_sparse::ego_k_hop_sample_adj")
def ego_networks(
    rowptr: Tensor, col: Tensor, idx: Tensor, depth: int, num_neighbors: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    op = "ego_k_hop_sample_adj"
    nodes, ptr, roots, offsets, columns, positions = DrawEgoNetworks(
        op,
        pattern_of(op, rowptr, col),
        as_index(op, "idx", idx, 1),
        depth,
        num_neighbors,
        replace,
        draw_seed(),
    ).run()
    return offsets, columns, nodes, positions, ptr, roots
