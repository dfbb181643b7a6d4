"""Exact neighbours among points. The arguments and results are those of torch_geometric.nn's.

Neighbours come nearest first, and ties go to the lower index. A batch need not be sorted.
`num_workers` and `batch_size` are accepted and not needed.
"""

from collections.abc import Sequence
from math import inf
from typing import overload

import torch
from torch import Tensor

from edgewise.dispatch.checks import (
    as_index,
    as_integer,
    as_number,
    check_device,
    check_values,
    is_outward,
)
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.ops.spatial.searches import (
    Nearest,
    NeighborGraph,
    Neighbors,
    OtherNeighbors,
    PeriodicGraph,
)

_UNLIMITED = 1 << 62


def as_points(op: str, name: str, x: Tensor, batch: Tensor | None) -> tuple[Tensor, Tensor | None]:
    check_values(op, name, x)
    if x.ndim > 2:
        raise ValueError(f"{op}: {name} has {x.ndim} dimensions, but it must have 1 or 2")
    if batch is not None:
        batch = as_index(op, "batch", batch, 1)
        check_device(op, "batch", batch, name, x)
    x = full_precision(x) if x.is_floating_point() else cast(x, torch.float64)
    return (x if x.ndim == 2 else x.unsqueeze(1)).contiguous(), batch


def _two_sets(
    op: str, x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor, Tensor | None]:
    first = as_points(op, "x", x, batch_x)
    # The core builds one tree for both if it sees the same memory.
    second = first if y is x and batch_y is batch_x else as_points(op, "y", y, batch_y)
    check_device(op, "y", y, "x", x)
    return *first, *second


def _as_limit(op: str, name: str, value: int | None) -> int:
    limit = _UNLIMITED if value is None else as_integer(op, name, value)
    if limit < 0:
        raise ValueError(f"{op}: {name} is {limit}, but it must not be negative")
    return min(limit, _UNLIMITED)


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
    """The `k` nearest rows of `x` to each row of `y`, as pairs [2, E]: first y's row, then x's."""
    sets = _two_sets("knn", x, y, batch_x, batch_y)
    k = _as_limit("knn", "k", as_integer("knn", "k", k))
    return Neighbors("knn", *sets, k, inf, bool(cosine)).run()


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int | None = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    *,
    cosine: bool = False,
) -> Tensor:
    """Like `knn`, for rows strictly within `r`. A cap keeps the nearest; None lifts it."""
    sets = _two_sets("radius", x, y, batch_x, batch_y)
    most = _as_limit("radius", "max_num_neighbors", max_num_neighbors)
    return Neighbors("radius", *sets, most, as_number("radius", "r", r), bool(cosine)).run()


def others_within(
    x: Tensor, y: Tensor, r: float, batch_x: Tensor | None, batch_y: Tensor | None, most: int
) -> Tensor:
    """Like `radius`, but row i of `y` never finds row i of `x`."""
    sets = _two_sets("radius", x, y, batch_x, batch_y)
    most = _as_limit("radius", "max_num_neighbors", most)
    return OtherNeighbors("radius", *sets, most, as_number("radius", "r", r), False).run()


def nearest(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    *,
    cosine: bool = False,
) -> Tensor:
    """For each row of `x`, the nearest row of `y`."""
    return Nearest("nearest", *_two_sets("nearest", x, y, batch_x, batch_y), bool(cosine)).run()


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
    """An `edge_index` into each point from its `k` nearest. With `loop`, it may be its own."""
    op = "knn_graph"
    cloud, k = as_points(op, "x", x, batch), _as_limit(op, "k", as_integer(op, "k", k))
    return NeighborGraph(op, *cloud, k, inf, bool(cosine), bool(loop), is_outward(op, flow)).run()


def _lattice(
    op: str, x: Tensor, cell: Tensor, pbc: bool | Sequence[bool] | Tensor
) -> tuple[Tensor, Tensor]:
    dims = x.shape[1]
    check_values(op, "cell", cell)
    if cell.ndim > 3 or cell.shape[-2:] != (dims, dims):
        raise ValueError(
            f"{op}: cell has the shape {list(cell.shape)}, but it must be [{dims}, {dims}], or one "
            "of those for each cloud"
        )
    flags = torch.as_tensor(pbc, device="cpu").bool()
    if flags.shape not in ((), (dims,), cell.shape[:-1]):
        raise ValueError(
            f"{op}: pbc has the shape {list(flags.shape)}, but it needs a flag for each cell vector"
        )
    return cell.to(x.device), flags


@overload
def radius_graph(
    x: Tensor, r: float, *args: object, cell: None = None, **options: object
) -> Tensor: ...
@overload
def radius_graph(
    x: Tensor, r: float, *args: object, cell: Tensor, **options: object
) -> tuple[Tensor, Tensor]: ...
def radius_graph(  # type: ignore[misc]
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
    *,
    cosine: bool = False,
    cell: Tensor | None = None,
    pbc: bool | Sequence[bool] | Tensor = True,
) -> Tensor | tuple[Tensor, Tensor]:
    """An `edge_index` into each point from those strictly within `r`. A cap keeps the nearest.

    Args:
        cell: lattice vectors as rows, [D, D] or [clouds, D, D], for D up to 3. The result is then
            `(edge_index, shifts)`, with integer shifts [E, D], and an edge spans
            `x[source] + shift @ cell - x[target]`.
        pbc: which of the vectors repeat.
    """
    op = "radius_graph"
    x, batch = as_points(op, "x", x, batch)
    search = _as_limit(op, "max_num_neighbors", max_num_neighbors), as_number(op, "r", r)
    form = bool(loop), is_outward(op, flow)
    if cell is None:
        return NeighborGraph(op, x, batch, *search, bool(cosine), *form).run()
    if cosine:
        raise ValueError(f"{op}: a cell needs Euclidean distances, not cosine")
    return PeriodicGraph(op, x, batch, *search, *form, *_lattice(op, x, cell, pbc)).run()
