"""Reducing and gathering on the CUDA kernels, which work along the first dimension."""

import torch
from torch import Tensor

from edgewise.dispatch.cuda import (
    DTYPES,
    PAIRINGS,
    REDUCTIONS,
    RULE,
    Finish,
    Ids,
    Segments,
    call,
    fits,
    ids,
    messages,
    width_of,
)
from edgewise.graph import device_plans
from edgewise.ops.reduce.groups import Groups


def can_reduce(src: Tensor, groups: Groups, size: int, how: str = "sum") -> bool:
    can_sort = groups.by_ptr or fits(groups.tensor.shape[0])
    return src.dtype in DTYPES and how in REDUCTIONS and fits(size) and can_sort


def _segments(groups: Groups, size: int, length: int) -> Segments:
    if groups.by_ptr:
        return Segments(groups.tensor.long(), size, length)
    return device_plans.segments_of(groups.tensor, size)


def _ends(groups: Groups, size: int) -> tuple[Ids, Tensor | None]:
    if groups.by_ptr:
        return Ids(None, bound=size), groups.tensor.long()
    return ids(groups.tensor, size), None


def _restored(rows: Tensor, dim: int) -> Tensor:
    # Not a view, which a caller could not change in place.
    return rows if dim == 0 else rows.movedim(0, dim).clone(memory_format=torch.contiguous_format)


def _reduced(
    rows: Tensor, groups: Groups, size: int, how: str, arg: Tensor | None, tile: tuple[bool, int]
) -> Tensor:
    out, length = rows.new_empty(size, *rows.shape[1:]), rows.shape[0]
    work = messages(rows), Finish(REDUCTIONS[how], out, arg)
    call("reduce", rows.device, _segments(groups, size, length), *work, tile)
    return out


def reduce(
    src: Tensor, groups: Groups, size: int, how: str, tile: tuple[bool, int] = RULE
) -> Tensor:
    return _restored(
        _reduced(src.movedim(groups.dim, 0), groups, size, how, None, tile), groups.dim
    )


def reduce_arg(src: Tensor, groups: Groups, size: int, how: str) -> tuple[Tensor, Tensor]:
    rows = src.movedim(groups.dim, 0)
    arg = rows.new_empty(size, *rows.shape[1:], dtype=torch.int64)
    out = _reduced(rows, groups, size, how, arg, RULE)
    return _restored(out, groups.dim), _restored(arg, groups.dim)


def gather(src: Tensor, groups: Groups, length: int) -> Tensor:
    rows = src.movedim(groups.dim, 0).contiguous()
    out = rows.new_empty(length, *rows.shape[1:])
    shape = length, width_of(rows), 1, DTYPES[rows.dtype]
    operand = rows, _ends(groups, rows.shape[0]), None
    call("sddmm", src.device, shape, PAIRINGS["copy"], operand, operand, out)
    return _restored(out, groups.dim)


def for_each_row(kernel: str, groups: Groups, size: int, like: Tensor, *inputs: Tensor) -> Tensor:
    """For the kernels that give a float32 row for each row of `like`."""
    out = like.new_empty(like.movedim(groups.dim, 0).shape, dtype=torch.float32)
    grouping = _segments(groups, size, out.shape[0]), _ends(groups, size)
    moved = (x.movedim(groups.dim, 0).float() for x in inputs)
    call(kernel, like.device, *grouping, width_of(out), *moved, out)
    return _restored(out, groups.dim).to(like.dtype)
