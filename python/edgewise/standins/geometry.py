"""The point-cloud operators of torch_cluster and pyg_lib, which take clouds as a ptr."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index
from edgewise.dispatch.dtypes import cast
from edgewise.ops.sparse.compressing import Expand
from edgewise.ops.sparse.pattern import Pattern
from edgewise.standins import points
from edgewise.standins.gpu.clouds import expanded
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.registering import operator


@with_gpu_form(expanded)
def _expanded(ptr: Tensor, x: Tensor, op: str) -> Tensor:
    return Expand(op, Pattern(ptr, x.new_empty(x.shape[0], dtype=torch.int32), 0)).run()


def batch_of(op: str, ptr: Tensor | None, x: Tensor) -> Tensor | None:
    """A `ptr` of one column is the batch itself, which unlike a ptr may be in any order."""
    if ptr is None:
        return None
    if ptr.shape[1:] == (1,):
        return ptr[:, 0] if ptr.is_floating_point() else cast(ptr[:, 0], torch.int64)
    return _expanded(cast(as_index(op, "ptr", ptr, 1), torch.int64), x, op)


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
    return points.knn(x, y, k, *_clouds("knn", x, y, ptr_x, ptr_y), cosine)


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
    return points.radius(x, y, r, *clouds, max_num_neighbors, ignore_same_index)


@operator("edgewise::geometry_nearest", "torch_cluster::nearest", "pyg::nearest")
def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    return points.nearest(x, y, *_clouds("nearest", x, y, ptr_x, ptr_y))


def as_rows(x: Tensor) -> Tensor:
    return x.flatten(1) if x.ndim > 2 else x


@operator("edgewise::geometry_grid_cluster", "torch_cluster::grid", "pyg::grid_cluster")
def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The id of each point's cell in a regular grid."""
    return points.voxel_grid(as_rows(pos), size, None, start, end)
