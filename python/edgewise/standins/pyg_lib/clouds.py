"""pyg_lib's functions on point clouds."""

from torch import Tensor

from edgewise.standins import geometry, points
from edgewise.standins.registering import operator


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return geometry.knn(x, y, ptr_x, ptr_y, k, cosine)


def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    return geometry.radius(x, y, ptr_x, ptr_y, r, max_num_neighbors, num_workers, ignore_same_index)


@operator("edgewise::geometry_fps", "pyg::fps")
def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    return points.fps(
        geometry.as_rows(src), geometry.batch_of("fps", ptr, src), ratio, random_start
    )
