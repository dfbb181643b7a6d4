"""The ops on points that torch_cluster and pyg_lib are built on, each with its form for a GPU."""

from torch import Tensor

from edgewise.ops.spatial import downsampling, neighbors
from edgewise.standins.gpu import searches, thinning
from edgewise.standins.gpu.serving import with_gpu_form

Batch = Tensor | None


@with_gpu_form(searches.knn)
def knn(x: Tensor, y: Tensor, k: int, batch_x: Batch, batch_y: Batch, cosine: bool) -> Tensor:
    return neighbors.knn(x, y, k, batch_x, batch_y, cosine)


@with_gpu_form(searches.radius)
def radius(
    x: Tensor, y: Tensor, r: float, batch_x: Batch, batch_y: Batch, most: int, skips_same: bool
) -> Tensor:
    if not skips_same:
        return neighbors.radius(x, y, r, batch_x, batch_y, most)
    return neighbors.others_within(x, y, r, batch_x, batch_y, most)


@with_gpu_form(searches.nearest)
def nearest(x: Tensor, y: Tensor, batch_x: Batch, batch_y: Batch) -> Tensor:
    return neighbors.nearest(x, y, batch_x, batch_y)


@with_gpu_form(searches.knn_graph)
def knn_graph(x: Tensor, k: int, batch: Batch, loop: bool, flow: str, cosine: bool) -> Tensor:
    return neighbors.knn_graph(x, k, batch, loop, flow, cosine)


@with_gpu_form(searches.radius_graph)
def radius_graph(x: Tensor, r: float, batch: Batch, loop: bool, most: int, flow: str) -> Tensor:
    return neighbors.radius_graph(x, r, batch, loop, most, flow)


@with_gpu_form(thinning.fps)
def fps(x: Tensor, batch: Batch, ratio: Tensor | float, random_start: bool) -> Tensor:
    return downsampling.fps(x, batch, ratio, random_start)


voxel_grid = with_gpu_form(thinning.voxel_grid)(downsampling.voxel_grid)
