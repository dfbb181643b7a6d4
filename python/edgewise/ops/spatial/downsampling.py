"""Fewer points, or fewer nodes. The arguments and results are those of torch_geometric.nn's."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, as_size
from edgewise.dispatch.runtime import draw_seed
from edgewise.graph.graph import Graph
from edgewise.ops.sparse.adjacency import Adjacency
from edgewise.ops.spatial.neighbors import as_points
from edgewise.ops.spatial.thinning import FarthestPoints, MatchGreedily, VoxelIds

Numbers = float | Sequence[float] | Tensor
_SIGNIFICANT_BITS = {torch.float32: 24, torch.float16: 11, torch.bfloat16: 8}


def _as_floats(op: str, name: str, value: Numbers, dtype: torch.dtype = torch.float64) -> Tensor:
    if isinstance(value, Tensor):
        return value.cpu() if value.is_floating_point() else value.cpu().double()
    try:
        return torch.tensor(value, dtype=dtype, device="cpu")
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{op}: {name} is {value!r}, but it must be numbers") from None


def fps(
    x: Tensor,
    batch: Tensor | None = None,
    ratio: Numbers | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    *,
    count: int | Tensor | None = None,
) -> Tensor:
    """Farthest-point sampling. Returns distinct rows of `x`, cloud by cloud, in the order picked.

    Args:
        ratio: the share of each cloud, rounded up; 0.5 by default. There may be one for each cloud.
        count: instead, how many of each cloud, or all that it has.
    """
    if count is None:
        amounts = _as_floats("fps", "ratio", 0.5 if ratio is None else ratio)
    elif ratio is not None:
        raise ValueError("fps: give either ratio or count")
    elif isinstance(count, Tensor):
        amounts = as_index("fps", "count", count).cpu()
    else:
        amounts = torch.tensor(as_size("fps", "count", count), device="cpu")
    cloud = as_points("fps", "x", x, batch)
    return FarthestPoints("fps", *cloud, amounts, draw_seed() if random_start else None).run()


def _dtype_of(value: Numbers | None, otherwise: torch.dtype) -> torch.dtype:
    return value.dtype if isinstance(value, Tensor) else otherwise


@cache
def _precisions(pos: torch.dtype, start: torch.dtype, size: torch.dtype) -> tuple[int, int]:
    """Rounding decides for a point on a cell's edge, so it is that of `(pos - start) / size`."""
    difference = torch.promote_types(pos, start)
    quotient = torch.promote_types(difference, size)
    return _SIGNIFICANT_BITS.get(difference, 53), _SIGNIFICANT_BITS.get(quotient, 53)


def voxel_grid(
    pos: Tensor,
    size: Numbers,
    batch: Tensor | None = None,
    start: Numbers | None = None,
    end: Numbers | None = None,
) -> Tensor:
    """The id of each point's grid cell. Distinct cells, and distinct clouds, never share one."""
    op = "voxel_grid"
    cloud = as_points(op, "pos", pos, batch)
    plain = pos.dtype if pos.is_floating_point() else torch.float64
    first, last = (
        None if v is None else _as_floats(op, "start or end", v, plain) for v in (start, end)
    )
    bits = _precisions(
        pos.dtype, _dtype_of(start, pos.dtype if start is None else plain), _dtype_of(size, plain)
    )
    return VoxelIds(op, *cloud, _as_floats(op, "size", size, plain), first, last, *bits).run()


def graclus(
    edge_index: Graph | Tensor, weight: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    """Pairs nodes, in random order, with their heaviest unmatched neighbour.

    Returns each node's label, which is the lesser node of its pair.
    """
    graph = Adjacency("graclus", edge_index, num_nodes)
    pattern, ids = graph.rows(outward=True)
    weights = None if weight is None else graph.per_edge("weight", weight)[ids]
    return MatchGreedily("graclus", pattern, weights, draw_seed()).run().to(graph.device)
