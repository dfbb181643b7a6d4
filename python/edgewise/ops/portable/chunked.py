"""Message passing a chunk of edges at a time, so that no message is held for every edge.

The forms of SpMM and SDDMM record no gradients: they run under those primitives' own derivatives.
"""

from collections.abc import Callable
from math import inf, prod
from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch import routes
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.ops.portable import edges as whole
from edgewise.ops.portable.edges import ends, finished, sum_after, times
from edgewise.ops.portable.fused import pull_back
from edgewise.ops.portable.groups import Rows

_CHUNK_ELEMENTS = 1 << 22
_TRIAL_CHUNK = 3


def slices(count: int, elements_each: int) -> list[slice]:
    size = 1 + _CHUNK_ELEMENTS // max(elements_each, 1)
    size = _TRIAL_CHUNK if getattr(routes.trial, "is_chunked", False) else size
    return [slice(begin, begin + size) for begin in range(0, count, size)]


def chunks(edges: Tensor, rows: Tensor) -> list[slice]:
    return slices(edges.shape[1], prod(rows.shape[1:]))


def is_large(edges: Tensor, rows: Tensor) -> bool:
    return len(chunks(edges, rows)) > 1


def _part(values: Tensor | None, chunk: slice) -> Tensor | None:
    return None if values is None else values[chunk]


def spmm(*args: Any) -> Tensor:
    edges, x, weight, reduce, source_scale = args[0], *args[4:8]
    senders, receivers = ends("spmm", *args[:4])
    values, is_linear = times(full_precision(x), source_scale), reduce in ("sum", "mean")
    if not values.is_floating_point():
        return whole.spmm(*args)
    start = {"min": inf, "max": -inf}.get(reduce, 0)
    out = values.new_full((receivers.size, *x.shape[1:]), start)
    for chunk in chunks(edges, x):
        messages = times(values.index_select(0, senders.index[chunk]), _part(weight, chunk))
        if is_linear:
            out.index_add_(0, receivers.index[chunk], messages)
        else:
            out = Rows(receivers.index[chunk], 0, receivers.size).fold(out, messages, f"a{reduce}")
    if reduce != "sum":
        counts = receivers.count(x.ndim)
        out = out / counts.clamp(min=1) if is_linear else torch.where(counts > 0, out, 0)
    return finished(out, x, *args[8:])


def spmm_extreme_backward(*args: Any) -> tuple[Tensor, Tensor]:
    edges, grad, x, weight, result, for_weight = args[0], *args[4:]
    senders, receivers = ends("spmm", *args[:4])

    def contest(chunk: slice) -> tuple[Tensor, Tensor]:
        sent = x.index_select(0, senders.index[chunk])
        rows = Rows(receivers.index[chunk], 0, receivers.size)
        return sent, rows.winners(times(sent, _part(weight, chunk)), result)

    ties, grad_x, parts = torch.zeros_like(result), torch.zeros_like(x), []
    for chunk in chunks(edges, x):
        ties.index_add_(0, receivers.index[chunk], contest(chunk)[1].to(x.dtype))
    shares = grad / ties.clamp(min=1)
    for chunk in chunks(edges, x):
        sent, winners = contest(chunk)
        won = torch.where(winners, shares.index_select(0, receivers.index[chunk]), 0)
        grad_x = grad_x.index_add_(0, senders.index[chunk], times(won, _part(weight, chunk)))
        if for_weight:
            parts.append(sum_after(torch.where(winners, won * sent, 0), weight.ndim))
    return grad_x, torch.cat(parts) if for_weight else x.new_empty(0)


def sddmm(*args: Any) -> Tensor:
    edges, a, b, op, ndim, source_scale, target_scale = args[0], *args[4:]
    left, right = times(full_precision(a), source_scale), times(full_precision(b), target_scale)
    rest: Any = *args[1:4], left, right, op, ndim, None, None
    return cast(
        torch.cat([whole.sddmm(edges[:, chunk], *rest) for chunk in chunks(edges, a)]), a.dtype
    )


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
        ctx.function = function
        ctx.save_for_backward(*tensors)
        return function(*tensors)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        found = pull_back(lambda *leaves: [ctx.function(*leaves)], ctx.saved_tensors, [grad])
        needs = zip(found, ctx.needs_input_grad[1:], strict=True)
        return None, *(gradient if is_needed else None for gradient, is_needed in needs)


def recomputed(function: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    """Like torch's checkpoint, which fails on some devices."""
    return _Recomputed.apply(function, *tensors)
