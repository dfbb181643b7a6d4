"""Several reductions from one reading of the data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise.dispatch.checks import (
    as_dim,
    as_index,
    as_reduce,
    as_size,
    check_bounds,
    check_device,
    check_values,
    count_from,
)
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.dispatch.modes import writable
from edgewise.graph.arguments import edges_leaving
from edgewise.graph.edges import Edges, planned_edges
from edgewise.graph.graph import Graph, Size
from edgewise.ops.reduce.primitives import LINEAR
from edgewise.ops.reduce.rows import along
from edgewise.ops.reduce.statistics import root_of, variance_of
from edgewise.ops.spmm.degrees import in_degrees
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.summary.primitives import Summarize

SUMMARIES = ("sum", "mean", "min", "max", "var", "std")


def reduce_messages(
    edges: Edges, x: Tensor, reductions: Sequence[str], correction: float
) -> tuple[Tensor, ...]:
    rows = full_precision(x)
    if all(name in LINEAR for name in reductions):  # This backward pass reads no floats.
        total = Spmm(edges, rows).run()
        results = {"sum": total}
    else:
        total, squares, least, greatest, _, _ = Summarize(edges, rows).run()
        results = {"sum": total, "min": least, "max": greatest}
    counts = along(in_degrees(edges), 0, x.ndim).to(total.dtype)
    if "mean" in reductions:
        results["mean"] = total / counts.clamp(min=1)
    if "var" in reductions or "std" in reductions:
        results["var"] = variance_of(squares, counts, correction)
    if "std" in reductions:
        results["std"] = root_of(results["var"])
    return tuple(cast(results[name], x.dtype) for name in reductions)


def _as_reductions(op: str, reductions: Sequence[str]) -> list[str]:
    if not isinstance(reductions, (list, tuple)):
        raise TypeError(f"{op}: reductions is {reductions!r}, but it must be a list of names")
    return [as_reduce(op, name, SUMMARIES) for name in reductions]


def multi_spmm(
    graph: Graph | Tensor,
    x: Tensor,
    reductions: Sequence[str],
    *,
    size: Size | None = None,
    correction: float = 1,
) -> tuple[Tensor, ...]:
    """Reduces `x[source]` at each target in several ways, with one pass over the edges.

    `graph`, `x` and `size` are as for `spmm`.

    Args:
        reductions: any of "sum", "mean", "min", "max", "var" and "std". Each gives one result.
        correction: for var and std, what is subtracted from the number of edges.
    """
    reductions = _as_reductions("multi_spmm", reductions)
    check_values("multi_spmm", "x", x, floating=True)
    edges = edges_leaving("multi_spmm", graph, x, size)
    results = reduce_messages(edges, x, reductions, correction)
    return tuple(map(writable, results))


def multi_scatter(
    src: Tensor,
    index: Tensor,
    reductions: Sequence[str],
    *,
    dim: int = 0,
    dim_size: int | None = None,
    correction: float = 1,
) -> tuple[Tensor, ...]:
    """`scatter` with a 1-D index, for all the `reductions` that `multi_spmm` takes, in one pass."""
    op = "multi_scatter"
    reductions = _as_reductions(op, reductions)
    check_values(op, "src", src, floating=True)
    index, dim = as_index(op, "index", index, 1), as_dim(op, dim, src.ndim)
    check_device(op, "index", index, "src", src)
    rows = src.shape[dim]
    if index.shape[0] != rows:
        raise ValueError(
            f"{op}: index has {len(index)} entries, but src has {rows} along dim {dim}"
        )
    size = count_from(index) if dim_size is None else as_size(op, "dim_size", dim_size)
    if index.is_cpu:
        check_bounds(op, "index", index, size)
    edges = planned_edges(
        op, torch.stack([torch.arange(rows, device=index.device), index]), rows, size
    )
    results = reduce_messages(edges, src.movedim(dim, 0), reductions, correction)
    return tuple(writable(result.movedim(0, dim).contiguous()) for result in results)
