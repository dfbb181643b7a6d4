"""Reducing and gathering rows. The kernels work along the first dimension."""

from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.cuda import (
    DTYPES,
    NO_IDS,
    PAIRINGS,
    REDUCTIONS,
    call,
    fits,
    ids,
    messages,
    width_of,
)
from edgewise.graph import device_plans as plans

RULE = (False, 0)  # A tile shape of no steps leaves the choice to the rule.


def can_reduce(src: Tensor, _: Tensor, by_ptr: bool, dim: int, size: int, how: str = "sum") -> bool:
    return src.dtype in DTYPES and how in REDUCTIONS and fits(size)


def can_share(grad: Tensor, src: Tensor, result: Tensor, *rest: Any) -> bool:
    return can_reduce(src, *rest[:3], result.shape[rest[2]], rest[3])  # type: ignore[call-arg]


def can_centre(grad: Tensor, _: Tensor, *grouping: Any) -> bool:
    return can_reduce(grad, *grouping)


def can_gather(src: Tensor, *_: Any) -> bool:
    return src.dtype in DTYPES


def _segments(groups: Tensor, by_ptr: bool, size: int, length: int) -> Any:
    if by_ptr:
        return groups.long(), size, length, None, NO_IDS
    return (plans.known(groups, size) or plans.Plan(groups, size)).segments


def _ends(groups: Tensor, by_ptr: bool, size: int) -> Any:
    return ((None, False, size), groups.long()) if by_ptr else (ids(groups, size), None)


def _restored(rows: Tensor, dim: int) -> Tensor:
    # Not a view, which a caller could not change in place.
    return rows if dim == 0 else rows.movedim(0, dim).clone(memory_format=torch.contiguous_format)


def _reduced(
    rows: Tensor, groups: Tensor, by_ptr: bool, size: int, how: str, arg: Tensor | None, shape: Any
) -> Tensor:
    out, length = rows.new_empty(size, *rows.shape[1:]), rows.shape[0]
    work = messages(rows), (REDUCTIONS[how], out, arg, None, None, None, None)
    if not by_ptr and plans.takes_atomics(groups, size, how, width_of(rows)):
        call("scatter", rows.device, ids(groups, size), NO_IDS, length, *work)
    else:
        call("reduce", rows.device, _segments(groups, by_ptr, size, length), *work, shape)
    return out


def reduce(
    src: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int, how: str, shape: Any = RULE
) -> Tensor:
    return _restored(_reduced(src.movedim(dim, 0), groups, by_ptr, size, how, None, shape), dim)


def reduce_arg(
    src: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int, how: str
) -> tuple[Tensor, Tensor]:
    rows = src.movedim(dim, 0)
    arg = rows.new_empty(size, *rows.shape[1:], dtype=torch.int64)
    out = _reduced(rows, groups, by_ptr, size, how, arg, RULE)
    return _restored(out, dim), _restored(arg, dim)


def gather(src: Tensor, groups: Tensor, by_ptr: bool, dim: int, length: int) -> Tensor:
    rows = src.movedim(dim, 0).contiguous()
    out = rows.new_empty(length, *rows.shape[1:])
    shape = length, width_of(rows), 1, DTYPES[rows.dtype]
    operand = rows, _ends(groups, by_ptr, rows.shape[0]), None
    call("sddmm", src.device, shape, PAIRINGS["copy"], operand, operand, out)
    return _restored(out, dim)


def _for_each_row(
    name: str, groups: Tensor, by_ptr: bool, dim: int, size: int, like: Tensor, *inputs: Tensor
) -> Tensor:
    out = like.new_empty(like.movedim(dim, 0).shape, dtype=torch.float32)
    grouping = _segments(groups, by_ptr, size, out.shape[0]), _ends(groups, by_ptr, size)
    moved = (x.movedim(dim, 0).float() for x in inputs)
    call(name, like.device, *grouping, width_of(out), *moved, out)
    return _restored(out, dim).to(like.dtype)


def reduce_backward(
    grad: Tensor, src: Tensor, result: Tensor, groups: Tensor, by_ptr: bool, dim: int, how: str
) -> Tensor:
    size = result.shape[dim]
    return _for_each_row("extreme_backward", groups, by_ptr, dim, size, src, grad, src, result)


def softmax(src: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int) -> Tensor:
    return _for_each_row("softmax", groups, by_ptr, dim, size, src, src)


def softmax_backward(
    grad: Tensor, result: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int
) -> Tensor:
    return _for_each_row("softmax_backward", groups, by_ptr, dim, size, grad, grad, result)
