"""torch_cluster's functions on point clouds."""

import torch
from torch import Tensor

from edgewise.standins import geometry, points
from edgewise.standins.registering import operator


@operator("edgewise::clustering_knn")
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
    return points.knn(x, y, k, batch_x, batch_y, cosine)


@operator("edgewise::clustering_knn_graph")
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
    return points.knn_graph(x, k, batch, loop, flow, cosine)


@operator("edgewise::clustering_radius")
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
    return points.radius(x, y, r, batch_x, batch_y, max_num_neighbors, ignore_same_index)


@operator("edgewise::clustering_radius_graph")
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
    return points.radius_graph(x, r, batch, loop, max_num_neighbors, flow)


@operator("edgewise::clustering_nearest")
def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    return points.nearest(x, y, batch_x, batch_y)


@operator("edgewise::clustering__fps")
def _fps(
    src: Tensor, batch: Tensor | None, ratio: Tensor, random_start: bool, ptr: Tensor | None
) -> Tensor:
    batch = batch if ptr is None else geometry.batch_of("fps", ptr.to(src.device), src)
    return points.fps(geometry.as_rows(src), batch, ratio, random_start)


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


@operator("edgewise::geometry_fps_by_ratios", "torch_cluster::fps")
def fps_by_ratios(src: Tensor, ptr: Tensor, ratio: Tensor, random_start: bool) -> Tensor:
    return points.fps(
        geometry.as_rows(src), geometry.batch_of("fps", ptr, src), ratio, random_start
    )
