"""torch_sparse's operators for partitions and subgraphs."""

from torch import Tensor

from edgewise.dispatch.checks import as_index
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.sampling.drawing import DrawEgoNetworks
from edgewise.ops.sparse.compressing import Expand
from edgewise.ops.sparse.pattern import Pattern
from edgewise.standins import traversal
from edgewise.standins.patterns import pattern_of
from edgewise.standins.registering import operator


@operator("edgewise::traversal_partition", "torch_sparse::partition")
def partition(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_parts: int, recursive: bool
) -> Tensor:
    return traversal.metis(rowptr, col, num_parts, None, value, recursive)


@operator(
    "edgewise::traversal_weighted_partition",
    "torch_sparse::partition2",
    "torch_sparse::mt_partition",
)
def weighted_partition(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    num_parts: int,
    recursive: bool,
    num_workers: int = 0,
) -> Tensor:
    return traversal.metis(rowptr, col, num_parts, node_weight, value, recursive)


@operator("edgewise::traversal_saint_subgraph", "torch_sparse::saint_subgraph")
def saint_subgraph(
    idx: Tensor, rowptr: Tensor, row: Tensor, col: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    ptr, columns, positions = traversal.induced("saint_subgraph", rowptr, col, idx)
    return Expand("saint_subgraph", Pattern(ptr, columns, idx.shape[0])).run(), columns, positions


@operator("edgewise::traversal_ego_networks", "torch_sparse::ego_k_hop_sample_adj")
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
