"""What the portable forms of message passing share. Unlike the kernels, they hold every message."""

from collections.abc import Mapping
from math import prod

import torch
from torch import Tensor

from edgewise.dispatch.checks import check_bounds
from edgewise.dispatch.chunks import slices
from edgewise.dispatch.dtypes import full_precision
from edgewise.graph.edges import Edges
from edgewise.ops.reduce.rows import Rows


def ends(op: str, edges: Edges) -> tuple[Rows, Rows]:
    """The edges, grouped by source and by target."""
    if edges.edge_index.is_cpu:
        check_bounds(op, "edge_index[0]", edges.edge_index[0], edges.num_rows)
        check_bounds(op, "edge_index[1]", edges.edge_index[1], edges.num_columns)
    return Rows(edges.sources, 0, edges.num_sources), Rows(edges.targets, 0, edges.num_targets)


def times(values: Tensor, factors: Tensor | None) -> Tensor:
    """Multiplies by factors that match the leading dimensions."""
    if factors is None:
        return values
    shape = (*factors.shape, *[1] * (values.ndim - factors.ndim))
    return values * full_precision(factors).reshape(shape)


def sum_after(values: Tensor, ndim: int) -> Tensor:
    return values if values.ndim == ndim else values.sum(list(range(ndim, values.ndim)))


def chunks_of(edges: Edges, rows: Tensor, least: int = 1) -> list[slice]:
    """Runs of edges whose messages, each like one of `rows`, can be held at once."""
    return slices(edges.num_edges, prod(rows.shape[1:]), least)


def is_large(edges: Edges, rows: Tensor) -> bool:
    return len(chunks_of(edges, rows)) > 1


def part_of(values: Tensor | None, chunk: slice) -> Tensor | None:
    return None if values is None else values[chunk]


def edge_rows(edge: Tensor, projection: Tensor | None, like: Tensor) -> Tensor:
    """The edges' features, projected if need be, in the shape of a row of `like`."""
    if projection is not None:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            edge = edge @ projection.flatten(1)
    return edge.reshape(edge.shape[0], *like.shape[1:])


def pull_projection(
    edge: Tensor, projection: Tensor, grad_rows: Tensor, gradients: Mapping[str, Tensor]
) -> None:
    """Writes those gradients of `edge_rows` that are asked for. Autocast leaves `out=` alone."""
    if "edge" in gradients:
        torch.mm(grad_rows, projection.flatten(1).t(), out=gradients["edge"])
    if "projection" in gradients:
        torch.mm(edge.t(), grad_rows, out=gradients["projection"].flatten(1))
