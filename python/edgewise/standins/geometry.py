"""The point-cloud operators of torch_cluster and pyg_lib, which take clouds as a ptr."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index
from edgewise.dispatch.dtypes import cast
from edgewise.ops.sparse.compressing import Expand
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.spatial import downsampling, neighbors
from edgewise.standins.registering import operator


def batch_of(op: str, ptr: Tensor | None, points: Tensor) -> Tensor | None:
    """A `ptr` of one column is the batch itself, which unlike a ptr may be in any order."""
    if ptr is None:
        return None
    if ptr.shape[1:] == (1,):
        return ptr[:, 0] if ptr.is_floating_point() else cast(ptr[:, 0], torch.int64)
    ptr = cast(as_index(op, "ptr", ptr, 1), torch.int64)
    return Expand(op, Pattern(ptr, points.new_empty(points.shape[0], dtype=torch.int32), 0)).run()


def _clouds(
    op: str, x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    batch_x = batch_of(op, ptr_x, x)
    return batch_x, batch_x if y is x and ptr_y is ptr_x else batch_of(op, ptr_y, y)


@operator("edgewise::geometry_knn", "torch_cluster::knn", "pyg::knn")
def knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return neighbors.knn(x, y, k, *_clouds("knn", x, y, ptr_x, ptr_y), cosine)


def radius_by_batch(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    most: int,
    skips_same: bool,
) -> Tensor:
    if not skips_same:
        return neighbors.radius(x, y, r, batch_x, batch_y, most)
    return neighbors.others_within(x, y, r, batch_x, batch_y, most)


@operator("edgewise::geometry_radius", "torch_cluster::radius", "pyg::radius")
def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    clouds = _clouds("radius", x, y, ptr_x, ptr_y)
    return radius_by_batch(x, y, r, *clouds, max_num_neighbors, ignore_same_index)


@operator("edgewise::geometry_nearest", "torch_cluster::nearest", "pyg::nearest")
def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    return neighbors.nearest(x, y, *_clouds("nearest", x, y, ptr_x, ptr_y))


def as_rows(points: Tensor) -> Tensor:
    return points.flatten(1) if points.ndim > 2 else points


@operator("edgewise::geometry_grid_cluster", "torch_cluster::grid", "pyg::grid_cluster")
def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The id of each point's cell in a regular grid."""
    return downsampling.voxel_grid(as_rows(pos), size, None, start, end)
