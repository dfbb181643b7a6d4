"""The portable forms of reducing and gathering. Half precision is widened and rounded once."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import check_bounds, readable_range
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.rows import Rows, along, with_size


def _rows(op: str, groups: Groups, size: int, length: int) -> Rows:
    """With a ptr, one more group takes the rows outside its span."""
    # Only the CPU's values are checked: reading from another device would stall it.
    if not groups.by_ptr:
        if groups.tensor.is_cpu:
            check_bounds(op, "index", groups.tensor, size)
        return Rows(groups.tensor, groups.dim, size)
    ptr = groups.tensor
    if ptr.is_cpu:
        bounded = torch.cat([ptr.new_zeros(1), ptr, ptr.new_full((1,), length)])
        steps = readable_range(bounded[1:].long() - bounded[:-1])
        if steps is not None and steps[0] < 0:
            raise ValueError(f"{op}: ptr must ascend within [0, {length}], but it is {ptr}")
    starts = Rows(ptr, 0, length + 1).count(1)
    index = starts.cumsum(0)[:length] - 1
    return Rows(torch.where(index < 0, size, index), groups.dim, size + 1)


def _with_zero_row(values: Tensor, dim: int) -> Tensor:
    return torch.cat([values, values.new_zeros(with_size(values, dim, 1))], dim)


def _padded(values: Tensor, groups: Groups) -> Tensor:
    return _with_zero_row(values, groups.dim) if groups.by_ptr else values


def _masked(values: Tensor, rows: Rows, size: int, spare: float) -> Tensor:
    """With `spare` in the rows outside a ptr's span."""
    return torch.where(along(rows.index < size, rows.dim, values.ndim), values, spare)


def reduce(src: Tensor, groups: Groups, size: int, how: str) -> Tensor:
    rows = _rows(groups.op, groups, size, src.shape[groups.dim])
    if groups.by_ptr and how == "mul":  # The spare group's product must not reach any gradient.
        src = _masked(src, rows, size, 1)
    values = full_precision(src)
    if values is src and src.requires_grad and how in ("sum", "mean"):
        values = src.clone()  # index_add keeps its source, which the caller may overwrite.
    out = rows.reduce(values, how)
    return cast(out.narrow(groups.dim, 0, size).contiguous() if groups.by_ptr else out, src.dtype)


def reduce_arg(src: Tensor, groups: Groups, size: int, how: str) -> tuple[Tensor, Tensor]:
    dim, length = groups.dim, src.shape[groups.dim]
    rows, values = _rows(groups.op, groups, size, length), full_precision(src.detach())
    winners = rows.winners(values, rows.combine(values, f"a{how}", 0))
    positions = along(torch.arange(length, device=src.device), dim, src.ndim)
    arg = rows.combine(torch.where(winners, positions, length), "amin", length)
    arg = arg.narrow(dim, 0, size).contiguous()
    return _with_zero_row(src, dim).gather(dim, arg), arg


def extreme_backward(grad: Tensor, src: Tensor, result: Tensor, groups: Groups) -> Tensor:
    rows = _rows(groups.op, groups, result.shape[groups.dim], src.shape[groups.dim])
    grad = _padded(grad, groups)
    winners = rows.winners(src, _padded(result, groups))
    return torch.where(winners, rows.spread(grad / rows.ties(winners, src.dtype)), 0)


def gather(src: Tensor, groups: Groups, length: int) -> Tensor:
    rows = _rows("gather", groups, src.shape[groups.dim], length)
    # Widened for the backward pass, which is a sum.
    return cast(rows.spread(_padded(full_precision(src), groups)), src.dtype)


def softmax(src: Tensor, groups: Groups, size: int) -> Tensor:
    rows = _rows("softmax", groups, size, src.shape[groups.dim])
    return rows.softmax(_masked(src, rows, size, -torch.inf) if groups.by_ptr else src)


def softmax_backward(grad: Tensor, result: Tensor, groups: Groups, size: int) -> Tensor:
    rows = _rows("softmax", groups, size, grad.shape[groups.dim])
    grad = _masked(grad, rows, size, 0) if groups.by_ptr else grad
    return result * (grad - rows.spread(rows.sum(result * grad)))
