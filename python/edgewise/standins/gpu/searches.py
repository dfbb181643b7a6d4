"""Forms of the neighbour searches. The real `knn` gives the nearest first, and ties by index."""

from math import inf

import torch
from torch import Tensor

from edgewise.standins.gpu.accepting import MOST_ELEMENTS
from edgewise.standins.gpu.borrowing import borrowed
from edgewise.standins.gpu.clouds import Cloud, prepared

Device = torch.device
Batch = Tensor | None

_MOST_NEAREST = 100  # the real kernel's limit
# How many times the wanted neighbours a search by radius makes room for, while memory allows.
_SPARE, _MOST_SPARE_PAIRS = 16, 1 << 24
_FLOWS = ("source_to_target", "target_to_source")


def _squared_distances(x: Cloud, y: Cloud, pairs: Tensor) -> Tensor:
    return (y.points[pairs[0]] - x.points[pairs[1]]).square().sum(1)


def _ranks(queries: Tensor) -> Tensor:
    """Each pair's place among those of its query."""
    queries = queries.contiguous()
    return torch.arange(len(queries), device=queries.device) - torch.searchsorted(queries, queries)


def _among_others(pairs: Tensor, most: int) -> Tensor:
    """Which of a query's `most + 1` nearest to keep. Coincident points may crowd it out."""
    is_other = pairs[0] != pairs[1]
    others_before = is_other.cumsum(0) - is_other.long()
    first = torch.arange(len(is_other), device=pairs.device) - _ranks(pairs[0])
    return is_other & (others_before - others_before[first] < most)


def _by_radius(x: Cloud, y: Cloud, r: float, room: int) -> Tensor | None:
    """The real `radius` stops at its cap, in the order of the rows, so it must not reach that."""
    kernel = borrowed("radius", x.points.device)
    cap = min(max(room, min(_SPARE * room, _MOST_SPARE_PAIRS // len(y.points))), len(x.points)) + 1
    if kernel is None or len(y.points) * cap >= MOST_ELEMENTS:
        return None
    pairs = kernel(x.points, y.points, x.ptr, y.ptr, r, cap)
    if pairs.numel() == 0:
        return pairs
    ranks = _ranks(pairs[0])
    fullest = int(ranks.max()) + 1
    if fullest == cap:
        return None
    pairs = pairs[:, _squared_distances(x, y, pairs).argsort(stable=True)]
    pairs = pairs[:, pairs[0].argsort(stable=True)]
    return pairs if fullest <= room else pairs[:, ranks < room]


def _by_knn(x: Cloud, y: Cloud, r: float, room: int, cosine: bool) -> Tensor | None:
    kernel = borrowed("knn", x.points.device)
    if kernel is None or room > _MOST_NEAREST or len(y.points) * room >= MOST_ELEMENTS:
        return None
    pairs = kernel(x.points, y.points, x.ptr, y.ptr, room, cosine)
    return pairs if r == inf else pairs[:, _squared_distances(x, y, pairs) < r * r]


def _search(
    device: Device,
    points: tuple[Tensor, Batch],
    queries: tuple[Tensor, Batch],
    most: int,
    r: float = inf,
    cosine: bool = False,
    skips_own: bool = False,
) -> Tensor | None:
    if not (type(most) is int and most > 0 and type(r) in (int, float) and r > 1e-100):
        return None
    if borrowed("knn", device) is None:
        return None
    clouds = prepared(device, points, queries, cosine=bool(cosine))
    if clouds is None:
        return None
    (x, y), r = clouds.sets, r * clouds.scale
    room = min(most + skips_own, len(x.points))
    if room > _MOST_NEAREST:
        room = min(room, int(x.ptr.diff().max()))
    # `knn` takes `room` steps for each pair of points, which only small clouds can afford.
    is_large = room > _MOST_NEAREST or len(x.points) > _MOST_NEAREST * (len(x.ptr) - 1)
    pairs = _by_radius(x, y, r, room) if r < inf and is_large else None
    if pairs is None:
        pairs = _by_knn(x, y, r, room, bool(cosine))
    if pairs is None:
        return None
    return (pairs[:, _among_others(pairs, most)] if skips_own else pairs).contiguous()


def knn(
    device: Device, x: Tensor, y: Tensor, k: int, batch_x: Batch, batch_y: Batch, cosine: bool
) -> Tensor | None:
    return _search(device, (x, batch_x), (y, batch_y), k, cosine=cosine)


def radius(
    device: Device,
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Batch,
    batch_y: Batch,
    most: int,
    skips_same: bool,
) -> Tensor | None:
    return _search(device, (x, batch_x), (y, batch_y), most, r, skips_own=bool(skips_same))


def nearest(device: Device, x: Tensor, y: Tensor, batch_x: Batch, batch_y: Batch) -> Tensor | None:
    pairs = _search(device, (y, batch_y), (x, batch_x), 1)
    return pairs[1].clone() if pairs is not None and pairs.shape[1] == len(x) else None


def _graph(pairs: Tensor | None, flow: str) -> Tensor | None:
    if pairs is None or flow not in _FLOWS:
        return None
    return pairs.flip(0) if flow == "source_to_target" else pairs


def knn_graph(
    device: Device, x: Tensor, k: int, batch: Batch, loop: bool, flow: str, cosine: bool
) -> Tensor | None:
    return _graph(_search(device, (x, batch), (x, batch), k, inf, cosine, not loop), flow)


def radius_graph(
    device: Device, x: Tensor, r: float, batch: Batch, loop: bool, most: int, flow: str
) -> Tensor | None:
    return _graph(_search(device, (x, batch), (x, batch), most, r, False, not loop), flow)
