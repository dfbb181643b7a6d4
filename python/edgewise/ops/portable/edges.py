"""Message passing by gathering and scattering. Unlike the kernels, it holds every message."""

import operator

import torch
from torch import Tensor

from edgewise.dispatch.checks import check_bounds
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.ops.portable.groups import Rows

_ELEMENTWISE = {"add": operator.add, "sub": operator.sub, "div": operator.truediv}


def ends(op: str, edges: Tensor, sources: int, targets: int, reverse: bool) -> tuple[Rows, Rows]:
    if edges.is_cpu:
        check_bounds(op, "edge_index[0]", edges[0], sources)
        check_bounds(op, "edge_index[1]", edges[1], targets)
    first, second = Rows(edges[0], 0, sources), Rows(edges[1], 0, targets)
    return (second, first) if reverse else (first, second)


def times(values: Tensor, factors: Tensor | None) -> Tensor:
    """Multiplies by factors that match the leading dimensions."""
    if factors is None:
        return values
    shape = (*factors.shape, *[1] * (values.ndim - factors.ndim))
    return values * full_precision(factors).reshape(shape)


def sum_after(values: Tensor, ndim: int) -> Tensor:
    return values if values.ndim == ndim else values.sum(list(range(ndim, values.ndim)))


def spmm(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    source_scale: Tensor | None,
    target_scale: Tensor | None,
    self_scale: Tensor | None,
    addend: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    senders, receivers = ends("spmm", edges, sources, targets, reverse)
    messages = times(senders.spread(times(full_precision(x), source_scale)), weight)
    return finished(receivers.reduce(messages, reduce), x, target_scale, self_scale, addend, bias)


def finished(
    out: Tensor,
    x: Tensor,
    target_scale: Tensor | None,
    self_scale: Tensor | None,
    addend: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    out = times(out, target_scale)
    for term in (
        None if self_scale is None else times(full_precision(x), self_scale),
        addend,
        bias,
    ):
        if term is not None:
            out = out + term
    return cast(out, x.dtype)


def spmm_extreme_backward(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    result: Tensor,
    for_weight: bool,
) -> tuple[Tensor, Tensor]:
    senders, receivers = ends("spmm", edges, sources, targets, reverse)
    sent = senders.spread(x)
    winners = receivers.winners(times(sent, weight), result)
    shares = receivers.spread(grad / receivers.ties(winners, x.dtype))
    grad_x = senders.sum(times(torch.where(winners, shares, 0), weight))
    if weight is None or not for_weight:
        return grad_x, x.new_empty(0)
    return grad_x, sum_after(torch.where(winners, shares * sent, 0), weight.ndim)


def sddmm(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    a: Tensor,
    b: Tensor,
    op: str,
    ndim: int,
    source_scale: Tensor | None,
    target_scale: Tensor | None,
) -> Tensor:
    senders, receivers = ends("sddmm", edges, sources, targets, reverse)
    left = senders.spread(times(full_precision(a), source_scale))
    right = receivers.spread(times(full_precision(b), target_scale))
    out = sum_after(left * right, ndim) if op == "dot" else _ELEMENTWISE[op](left, right)
    return cast(out, a.dtype)


def count_incoming(edges: Tensor, sources: int, targets: int, reverse: bool) -> Tensor:
    senders, receivers = ends("Graph", edges, sources, targets, reverse)
    loops = receivers.sum((senders.index == receivers.index).long())
    return torch.stack([receivers.count(1), loops])
