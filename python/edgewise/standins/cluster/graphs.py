"""torch_cluster's functions on graphs: matchings, walks and samples."""

from torch import Tensor

from edgewise.dispatch.checks import as_index, as_size, check_values, count_from
from edgewise.ops.sparse.compressing import Sorted, SortEntries
from edgewise.standins import traversal
from edgewise.standins.gpu import structure
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.registering import operator


@with_gpu_form(structure.sorted_rows)
def _sorted_rows(row: Tensor, col: Tensor, nodes: int, op: str) -> Sorted:
    return SortEntries(op, row, col, nodes, nodes).run()


def _rows(op: str, row: Tensor, col: Tensor, num_nodes: int | None, *others: Tensor) -> Sorted:
    ends = [as_index(op, "an index", end, 1) for end in (row, col, *others)]
    row, col, *_ = ends
    nodes = max(map(count_from, ends)) if num_nodes is None else as_size(op, "num_nodes", num_nodes)
    return _sorted_rows(row, col, nodes, op)


@operator("edgewise::clustering_graclus_cluster")
def graclus_cluster(
    row: Tensor, col: Tensor, weight: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    rowptr, columns, ids = _rows("graclus", row, col, num_nodes)
    if weight is not None:
        check_values("graclus", "weight", weight)
        if weight.shape != row.shape:
            raise ValueError(
                f"graclus: weight is {list(weight.shape)}, but there are {len(row)} edges"
            )
    return traversal.graclus_cluster(rowptr, columns, None if weight is None else weight[ids])


@operator("edgewise::clustering__walk")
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
    rowptr, columns, ids = _rows("random_walk", row, col, num_nodes, start)
    return traversal.walk_rows(
        rowptr, columns, None if sorts else ids, start, length, p, q, with_edges
    )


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


@operator("edgewise::traversal_walk_with_edges", "torch_cluster::random_walk")
def walk_with_edges(
    rowptr: Tensor, col: Tensor, start: Tensor, walk_length: int, p: float, q: float
) -> tuple[Tensor, Tensor]:
    return traversal.walk(rowptr, col, start, walk_length, p, q, True)
