"""What a rewritten graph calls in place of a gather, its products and a scatter."""

from functools import reduce as fold

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.graph.edges import Edges
from edgewise.ops.reduce.rows import along
from edgewise.ops.spmm.degrees import in_degrees
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.spmm.wide_sum import WideSum


def row_index(index: Tensor) -> Tensor:
    while index.ndim > 1:
        index = index.select(1, 0)
    return index.to(torch.int64, copy=True)


def wrapped(index: Tensor, x: Tensor) -> Tensor:
    return torch.where(index < 0, index + x.shape[0], index)


def shaped_like(x: Tensor, messages: Tensor) -> Tensor:
    return x.reshape(x.shape[0], *messages.shape[1:])


def as_weight(factor: Tensor | float, dtype: torch.dtype) -> Tensor:
    if isinstance(factor, Tensor):
        is_number = all(type(size) is int and size == 1 for size in factor.shape)
        return (factor.reshape(()) if is_number else factor).to(dtype, copy=True)
    return torch.full((), factor, dtype=torch.float64, device="cpu").to(dtype)


def scaled_sources(x: Tensor, sources: Tensor, factor: Tensor) -> Tensor:
    """In float64. Rows that no edge reads are cleared, or a NaN there would reach the gradient."""
    count = x.shape[0]
    # The fused op reports an id that is out of range.
    is_read = x.new_zeros(count, dtype=torch.bool).index_fill(0, sources.clamp(0, count - 1), True)
    return torch.where(along(is_read, 0, x.ndim), x, 0).double() * factor


def _one_weight(weights: list[Tensor], edges: int) -> Tensor:
    weight = fold(torch.mul, weights)
    while weight.ndim > 1 and type(weight.shape[-1]) is int and weight.shape[-1] == 1:
        weight = weight.squeeze(-1)
    return weight.expand(edges, *weight.shape[1:])


def _reduced(graph: Edges, x: Tensor, weight: Tensor | None, reduce: str) -> Tensor:
    if weight is None or weight.dtype == x.dtype:
        return Spmm(graph, x, weight, reduce).run()
    total = WideSum(graph, weight.ndim, x, weight).run()
    if reduce == "sum":
        return total
    return total / along(in_degrees(graph).clamp(min=1), 0, x.ndim)


def _onto(
    base: Tensor, x: Tensor, weight: Tensor | None, edges: Tensor, reduce: str, include_self: bool
) -> Tensor:
    size = base.shape[0]
    if include_self and reduce != "sum":
        # Each row of the base is one more message. Ids of sources that do not exist must stay bad.
        own, (sources, targets) = torch.arange(size, device=edges.device), edges
        shifted = torch.where(sources < 0, sources, sources + size)
        edges = torch.stack([torch.cat([own, shifted]), torch.cat([own, targets])])
        with torch.autocast("cpu", enabled=False):  # It refuses to join the other half precision.
            x = torch.cat([base, x])
            if weight is not None:
                weight = torch.cat([weight.new_ones(size, *weight.shape[1:]), weight])
    graph = Edges(edges, x.shape[0], size)
    if include_self and reduce == "sum" and x.element_size() == 2:
        # The messages alone may add up to more than half precision holds.
        return Spmm(graph, x, weight, addend=base).run()
    out = _reduced(graph, x, weight, reduce)
    if include_self:
        return base + out if reduce == "sum" else out
    return torch.where(along(in_degrees(graph) > 0, 0, base.ndim), out, base)


def scattered(
    base: Tensor,
    x: Tensor,
    weights: list[Tensor],
    sources: Tensor,
    targets: Tensor,
    reduce: str,
    include_self: bool,
) -> Tensor:
    """The weights have the dtype of `x`, or else float64."""
    weight = _one_weight(weights, sources.shape[0]) if weights else None
    if weight is not None and weight.dtype != x.dtype:
        x = full_precision(x)
    edges = torch.stack([sources, targets])
    out = _onto(cast(shaped_like(base, x), x.dtype), x, weight, edges, reduce, include_self)
    return cast(out, base.dtype).reshape(base.shape).contiguous()
