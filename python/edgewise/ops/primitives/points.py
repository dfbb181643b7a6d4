"""Neighbour search and downsampling. Points are [n, dimensions], in float32 or float64."""

from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import check_bounds, count_from
from edgewise.dispatch.host import HostOp, integers, unknown_size

_SEARCH = "SymInt most, float radius, bool cosine"
_POINTS = "Tensor x, Tensor? batch"
_METHOD = "automatic"


def _pairs(flat: Tensor) -> Tensor:
    return flat.view(2, flat.shape[0] // 2)


def _neighbors(*args: Any) -> Tensor:
    return _pairs(_native.find_neighbors(*args, _METHOD)[0])  # type: ignore[call-arg]


neighbors = HostOp(
    "neighbors",
    f"({_POINTS}, Tensor y, Tensor? batch_y, {_SEARCH}) -> Tensor",
    _neighbors,
    lambda *args: integers(2, unknown_size()),
)


def _nearest(
    x: Tensor, batch: Tensor | None, y: Tensor, batch_y: Tensor | None, cosine: bool
) -> Tensor:
    try:
        rows, found = _neighbors(y, batch_y, x, batch, 1, float("inf"), cosine)
    except ValueError as error:  # The search calls its points x and its queries y.
        names = {"x": "y", "y": "x"}
        raise ValueError(" ".join(names.get(word, word) for word in str(error).split())) from None
    if len(rows) < len(x):
        row = int((rows == torch.arange(len(rows), device="cpu")).sum())
        raise ValueError(f"nearest: the cloud of row {row} of x has no points in y")
    return found.clone()


nearest = HostOp(
    "nearest",
    f"({_POINTS}, Tensor y, Tensor? batch_y, bool cosine) -> Tensor",
    _nearest,
    lambda x, *args: integers(x.shape[0]),
)


def _graph(
    x: Tensor, batch: Tensor | None, most: int, radius: float, cosine: bool, *form: bool
) -> Tensor:
    loops, outward = form
    found = _native.neighbor_graph(
        x, batch, most, radius, cosine, _METHOD, loops, outward, None, None
    )
    return _pairs(found[0])


graph = HostOp(
    "neighbor_graph",
    f"({_POINTS}, {_SEARCH}, bool loops, bool outward) -> Tensor",
    _graph,
    lambda *args: integers(2, unknown_size()),
)


def _cloud_count(batch: Tensor | None) -> int:
    count = 1 if batch is None else max(count_from(batch), 1)
    _native.require_memory("clouds", 100.0 * count)
    return count


def _periodic_graph(
    x: Tensor,
    batch: Tensor | None,
    most: int,
    radius: float,
    loops: bool,
    outward: bool,
    cell: Tensor,
    periodic: Tensor,
) -> tuple[Tensor, Tensor]:
    cells = cell.double() if cell.ndim == 3 else cell.double().expand(_cloud_count(batch), -1, -1)
    flags = periodic.expand(cells.shape[:2])
    edges, shifts = _native.neighbor_graph(
        x, batch, most, radius, False, _METHOD, loops, outward, cells, flags
    )
    return _pairs(edges), shifts.view(-1, x.shape[1])


def _fake_periodic_graph(x: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    count = unknown_size()
    return integers(2, count), integers(count, x.shape[1])


periodic_graph = HostOp(
    "periodic_graph",
    f"({_POINTS}, SymInt most, float radius, bool loops, bool outward, Tensor cell, "
    "Tensor periodic) -> (Tensor, Tensor)",
    _periodic_graph,
    _fake_periodic_graph,
)


def _counts_by_ratio(ratio: Tensor, x: Tensor, batch: Tensor | None) -> Tensor:
    """Rounded up, unless only the ratio's own rounding keeps the product from being whole."""
    if batch is None:
        sizes = torch.tensor([len(x)], device="cpu")
    else:
        check_bounds("fps", "batch", batch, len(ratio))
        sizes = torch.bincount(batch, minlength=len(ratio))
    if not ((ratio >= 0) & (ratio <= 1)).all():
        raise ValueError(f"fps: ratio is {ratio.unique().tolist()}, but it must lie in [0, 1]")
    exact = ratio.double() * sizes
    # A Python float may have come from a float32.
    is_narrow = ratio.float() == ratio
    whole = exact.round()
    is_whole = (exact - whole).abs() <= exact * torch.where(is_narrow, 2.0**-23, 2.0**-50)
    return torch.where(is_whole, whole, exact.ceil()).long()


def _farthest(x: Tensor, batch: Tensor | None, amounts: Tensor, seed: Tensor | None) -> Tensor:
    clouds = _cloud_count(batch)
    if amounts.numel() == 1:
        amounts = amounts.reshape(1).expand(clouds)
    elif amounts.ndim != 1 or len(amounts) < clouds or batch is None:
        raise ValueError(f"fps: there are {clouds} clouds, but {amounts.numel()} ratios or counts")
    counts = _counts_by_ratio(amounts, x, batch) if amounts.is_floating_point() else amounts.long()
    return _native.farthest_points(x, batch, counts, None if seed is None else int(seed))[0]


# `amounts` are ratios if they are floats, and otherwise counts.
farthest = HostOp(
    "farthest_points",
    f"({_POINTS}, Tensor amounts, Tensor? seed) -> Tensor",
    _farthest,
    lambda *args: integers(unknown_size()),
)


def _voxels(
    x: Tensor,
    batch: Tensor | None,
    size: Tensor,
    start: Tensor | None,
    end: Tensor | None,
    difference_bits: int = 53,
    quotient_bits: int = 53,
) -> Tensor:
    def by_axis(values: Tensor) -> Tensor:
        return (values.reshape(1).expand(x.shape[1]) if values.numel() == 1 else values).double()

    start, end = (None if bound is None else by_axis(bound) for bound in (start, end))
    return _native.voxel_ids(x, batch, by_axis(size), start, end, difference_bits, quotient_bits)[0]


voxels = HostOp(
    "voxel_ids",
    f"({_POINTS}, Tensor size, Tensor? start, Tensor? end, int difference_bits=53, "
    "int quotient_bits=53) -> Tensor",
    _voxels,
    lambda x, *args: integers(x.shape[0]),
)
