"""What the CUDA forms of message passing share."""

import torch
from torch import Tensor

from edgewise.dispatch.cuda import DTYPES, Argument, Ids, Segments, as_floats, driver, fits, ids
from edgewise.dispatch.routes import is_eager_on_kernels
from edgewise.graph import device_plans
from edgewise.graph.edges import Edges


def _side(edges: Edges) -> int:
    return 0 if edges.reverse else 1


def can_sort(edges: Edges) -> bool:
    return fits(edges.num_edges + edges.num_rows + edges.num_columns)


def can_pass(edges: Edges, x: Tensor) -> bool:
    return x.dtype in DTYPES and can_sort(edges)


def is_sorted_by_kernels(op: str, edges: Edges) -> bool:
    """Whether an eager call of `op` would have the kernels sort these edges."""
    return is_eager_on_kernels(op, edges.edge_index) and can_sort(edges)


def is_on_kernels(op: str, edges: Edges, x: Tensor) -> bool:
    """Whether an eager call of `op` on these would run the kernels."""
    return not x.is_cpu and x.dtype in DTYPES and is_sorted_by_kernels(op, edges)


def planned(op: str, edges: Edges, x: Tensor) -> Edges:
    """For the kernels, a private copy that all of a call's steps can share. Or else as they are."""
    if not is_on_kernels(op, edges, x):
        return edges
    sizes = edges.num_rows, edges.num_columns
    return edges.replaced(device_plans.planned(edges.edge_index, sizes, _side(edges)))


def with_loops(edges: Edges, count: int) -> Edges:
    """Planned. So many loops follow the edges, whose own lead into one more target."""
    sizes, side = (edges.num_rows, edges.num_columns), _side(edges)
    looped = device_plans.planned_with_loops(edges.edge_index, sizes, side, count)
    return Edges(looped, sizes[0] + (side == 0), sizes[1] + (side == 1), edges.reverse)


def _copy(edges: Edges) -> device_plans.Copy:
    return device_plans.copy_of(edges.edge_index, (edges.num_rows, edges.num_columns), _side(edges))


def incoming(edges: Edges) -> Segments:
    return _copy(edges).plan(_side(edges)).from_sources


def both_ways(edges: Edges) -> tuple[Segments, Segments]:
    """Sorted by target, and by source."""
    copy, side = _copy(edges), _side(edges)
    return copy.plan(side).from_sources, copy.plan(1 - side).from_sources


def inverse_degrees(edges: Edges) -> Tensor:
    return _copy(edges).inverse_degrees(_side(edges))


def degree_scales(edges: Edges, replaces_loops: bool) -> tuple[Tensor, Tensor]:
    """For each target, 1 / degree and its square root, or 0."""
    return _copy(edges).scales(_side(edges), replaces_loops)


def ends(edges: Edges) -> tuple[Ids, Ids]:
    """The sources, and the targets."""
    index, side = edges.edge_index, _side(edges)
    return ids(index, edges.num_sources, 1 - side), ids(index, edges.num_targets, side)


def operand(values: Tensor, end: Ids, scale: Tensor | None = None) -> Argument:
    return values, (end, None), as_floats(scale)


def sum_by_cusparse(edges: Edges, x: Tensor, weight: Tensor | None) -> Tensor:
    ptr, _, count, order, _, sources = incoming(edges)
    assert order is not None
    assert sources is not None
    values = x.new_ones(count) if weight is None else weight.index_select(0, order)
    with torch.autocast("cuda", enabled=False):
        return driver.multiply(ptr.int(), sources, values, x)
