"""Walks, matchings, partitions and subgraphs of a graph given as `rowptr` and `col`."""

from torch import Tensor

from edgewise.dispatch.checks import as_index, as_number, as_size
from edgewise.dispatch.dtypes import cast
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.ordering import functions as ordering
from edgewise.ops.sampling.drawing import SampleEntries
from edgewise.ops.sampling.walking import RandomWalk, Walkers
from edgewise.ops.sparse.compressing import Expand, IsSorted, edge_index_of, sorted_pattern
from edgewise.ops.sparse.selecting import Submatrix
from edgewise.ops.spatial.thinning import MatchGreedily
from edgewise.standins.gpu import traversal as forms
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.patterns import pattern_of
from edgewise.standins.registering import operator


@with_gpu_form(forms.walk_rows)
def walk_rows(
    rowptr: Tensor,
    col: Tensor,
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
    return RandomWalk(
        op, pattern_of(op, rowptr, col), None, ids, *bias, Walkers(*walks, with_edges)
    ).run()


def walk(
    rowptr: Tensor, col: Tensor, start: Tensor, length: int, p: float, q: float, with_edges: bool
) -> tuple[Tensor, Tensor]:
    op, ids = "random_walk", None
    graph = pattern_of(op, rowptr, col)
    if (p != 1 or q != 1) and not IsSorted(op, graph, strictly=False).run():
        graph, ids = sorted_pattern(op, Expand(op, graph).run(), col, graph.width, graph.width)
    return walk_rows(graph.ptr, graph.columns, ids, start, length, p, q, with_edges)


@operator("edgewise::traversal_random_walk", "pyg::random_walk", "torch_sparse::random_walk")
def random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    """Walks from each seed, with node2vec's bias. Returns the nodes [seeds, walk_length + 1]."""
    nodes, _ = walk(rowptr, col, seed, walk_length, p, q, False)
    return cast(nodes, seed.dtype)


@operator("edgewise::traversal_graclus_cluster", "torch_cluster::graclus", "pyg::graclus_cluster")
@with_gpu_form(forms.graclus)
def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    weights = None if weight is None else weight.detach().double()
    return MatchGreedily("graclus", pattern_of("graclus", rowptr, col), weights, draw_seed()).run()


@operator("edgewise::traversal_edge_sample", "torch_cluster::neighbor_sampler", "pyg::edge_sample")
def edge_sample(start: Tensor, rowptr: Tensor, count: int = 0, factor: float = 1.0) -> Tensor:
    """The positions of `count` edges of each start, or if that is below 1, of a share of them."""
    graph = pattern_of("edge_sample", rowptr, start)
    return SampleEntries("edge_sample", graph.ptr, graph.columns, count, factor, draw_seed()).run()


@operator("edgewise::traversal_metis", "pyg::metis")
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
    edges = edge_index_of("partition", graph)
    return ordering.partition(
        edges,
        num_partitions,
        node_weight=node_weight,
        edge_weight=edge_weight,
        num_nodes=graph.width,
        recursive=recursive,
    )


def induced(op: str, rowptr: Tensor, col: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row keeps its entries' order, as these packages have it."""
    nodes = as_index(op, "nodes", nodes, 1)
    return Submatrix(op, pattern_of(op, rowptr, col), nodes, nodes, sorts=False).run()
