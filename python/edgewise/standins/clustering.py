"""The functions of torch_cluster."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, as_size, check_values, count_from
from edgewise.ops.sparse.compressing import sorted_pattern
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.spatial import downsampling, neighbors
from edgewise.standins import geometry, traversal
from edgewise.standins.publishing import operator


@operator()
def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The `k` nearest rows of `x` to each row of `y`. `batch_size` is accepted and not needed."""
    return neighbors.knn(x, y, k, batch_x, batch_y, cosine)


@operator()
def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    return neighbors.knn_graph(x, k, batch, loop, flow, cosine)


@operator()
def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    return geometry.radius_by_batch(x, y, r, batch_x, batch_y, max_num_neighbors, ignore_same_index)


@operator()
def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    return neighbors.radius_graph(x, r, batch, loop, max_num_neighbors, flow)


@operator()
def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    return neighbors.nearest(x, y, batch_x, batch_y)


@operator()
def _fps(
    src: Tensor, batch: Tensor | None, ratio: Tensor, random_start: bool, ptr: Tensor | None
) -> Tensor:
    batch = batch if ptr is None else geometry.batch_of("fps", ptr.to(src.device), src)
    return downsampling.fps(geometry.as_rows(src), batch, ratio, random_start)


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    """Farthest-point sampling of the share `ratio` of each cloud, by default half."""
    ratios = torch.tensor(0.5, device="cpu")
    if isinstance(ratio, Tensor):
        ratios = ratio
    elif ratio is not None:
        ratios = torch.tensor(ratio, dtype=torch.float64, device="cpu")
    if ptr is None:
        return _fps(src, batch, ratios, random_start, None)
    if isinstance(ptr, Tensor):
        return _fps(src, batch, ratios, random_start, ptr)
    return _fps(src, batch, ratios, random_start, torch.tensor(ptr, device=src.device))


def _rows(
    op: str, row: Tensor, col: Tensor, num_nodes: int | None, *others: Tensor
) -> tuple[Pattern, Tensor]:
    ends = [as_index(op, "an index", end, 1) for end in (row, col, *others)]
    nodes = max(map(count_from, ends)) if num_nodes is None else as_size(op, "num_nodes", num_nodes)
    return sorted_pattern(op, ends[0], ends[1], nodes, nodes)


@operator()
def graclus_cluster(
    row: Tensor, col: Tensor, weight: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    graph, ids = _rows("graclus", row, col, num_nodes)
    if weight is not None:
        check_values("graclus", "weight", weight)
        if weight.shape != row.shape:
            raise ValueError(
                f"graclus: weight is {list(weight.shape)}, but there are {len(row)} edges"
            )
    return traversal.graclus_cluster(
        graph.ptr, graph.columns, None if weight is None else weight[ids]
    )


@operator()
def _walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    length: int,
    p: float,
    q: float,
    sorts: bool,
    num_nodes: int | None,
    with_edges: bool,
) -> tuple[Tensor, Tensor]:
    graph, ids = _rows("random_walk", row, col, num_nodes, start)
    return traversal.walk_rows(graph, None if sorts else ids, start, length, p, q, with_edges)


def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1.0,
    q: float = 1.0,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """node2vec walks. With `coalesced`, edge indices refer to the edges in sorted order."""
    nodes, edges = _walk(
        row, col, start, walk_length, p, q, coalesced, num_nodes, return_edge_indices
    )
    if return_edge_indices:
        return nodes, edges
    return nodes


def neighbor_sampler(start: Tensor, rowptr: Tensor, size: float) -> Tensor:
    """Edges of each start: `size` of them, or if it is at most 1, that share."""
    if not size > 0:
        raise ValueError(f"neighbor_sampler: size is {size}, but it must be positive")
    return traversal.edge_sample(start, rowptr, int(size) if size > 1 else 0, float(size))
