"""torch_scatter's three ways of grouping rows, and what its `out` argument means."""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import as_dim, as_index, as_reduce, check_values, readable_range
from edgewise.dispatch.modes import is_eager_cpu, writable
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS, gather, scatter, segment

# It takes rows, and then the reduction and options of `scatter`.
Reducer = Callable[..., Any]


def aligned(op: str, src: Tensor, index: Tensor, dim: int) -> tuple[Tensor, int]:
    """The index in a form that `scatter` takes, and the dimension counted from the front."""
    if not isinstance(src, Tensor) or src.ndim == 0:
        check_values(op, "src", src)
    dim = as_dim(op, dim, src.ndim)
    index = as_index(op, "index", index)
    if index.ndim == 1:
        return (index.expand(src.shape[dim]) if index.shape[0] == 1 else index), dim
    return index[(..., *[None] * (dim + 1 - index.ndim))], dim


def by_index(
    op: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None
) -> Reducer:
    index, dim = aligned(op, src, index, dim)
    if out is not None:
        size = out.size(dim)
    return lambda rows, how, **options: scatter(rows, index, dim, size, how, **options)


def by_sorted_index(
    op: str, src: Tensor, index: Tensor, out: Tensor | None, size: int | None
) -> Reducer:
    index = as_index(op, "index", index)
    if not (index.ndim == 1 and is_eager_cpu(index) and _native.is_ascending(index)):
        steps, values = readable_range(index.diff()), readable_range(index)
        if steps is not None and values is not None and steps[0] < 0 <= values[0]:
            raise ValueError(f"{op}: index must be sorted along its last dimension")
    return by_index(op, src, index, index.ndim - 1, out, size)


def _checked_ptr(op: str, src: Tensor, ptr: Tensor) -> Tensor:
    check_values(op, "src", src)
    ptr = as_index(op, "indptr", ptr)
    if not 1 <= ptr.ndim <= src.ndim:
        raise ValueError(f"{op}: indptr has {ptr.ndim} dimensions, but src has {src.ndim}")
    return ptr if ptr.shape[-1] > 0 else ptr.new_zeros(*ptr.shape[:-1], 1)


def _end_to_end(op: str, ptr: Tensor, leading: torch.Size, length: int) -> Tensor:
    """Several ptrs as one. Each is followed by a group for the rows that it leaves out."""
    least, greatest = readable_range(ptr) or (0, 0)
    if least < 0 or greatest > length:
        raise ValueError(
            f"{op}: indptr runs from {least} to {greatest}, but there are {length} rows"
        )
    starts = torch.arange(prod(leading) + 1, device=ptr.device) * length
    return torch.cat([(ptr + starts[:-1].view(*leading, 1)).flatten(), starts[-1:]])


def by_ptr(op: str, src: Tensor, ptr: Tensor) -> Reducer:
    ptr = _checked_ptr(op, src, ptr)
    if ptr.ndim == 1:
        return lambda rows, how, **options: segment(rows, ptr, how, **options)
    dim = ptr.ndim - 1
    leading, length = src.shape[:dim], src.shape[dim]
    joined = _end_to_end(op, ptr, leading, length)

    def unfold(flat: Tensor) -> Tensor:
        groups = flat.view(*leading, ptr.shape[-1], *flat.shape[1:])
        return groups.narrow(dim, 0, ptr.shape[-1] - 1).contiguous()

    def reduce(rows: Tensor, how: str, return_arg: Any = False) -> Any:
        found: Any = segment(rows.flatten(0, dim), joined, how, return_arg=return_arg)
        if not return_arg:
            return unfold(found)
        arg = torch.where(found[1] == prod(leading) * length, length, found[1] % max(length, 1))
        return unfold(found[0]), unfold(arg)

    return reduce


def spread_by_ptr(op: str, src: Tensor, ptr: Tensor, length: int | None) -> Tensor:
    ptr = _checked_ptr(op, src, ptr)
    dim = ptr.ndim - 1
    if dim == 0:
        return gather(src, ptr=ptr, dim_size=length)
    if length is None:
        length = int(ptr.max()) if ptr.numel() else 0
    padded = torch.cat([src, src.new_zeros(*src.shape[:dim], 1, *src.shape[dim + 1 :])], dim)
    joined = _end_to_end(op, ptr, src.shape[:dim], length)
    flat = gather(padded.flatten(0, dim), ptr=joined, dim_size=prod(src.shape[:dim]) * length)
    return flat.view(*src.shape[:dim], length, *src.shape[dim + 1 :])


def check_out(op: str, out: Tensor, result: Tensor) -> None:
    if out.shape != result.shape:
        raise ValueError(f"{op}: out is {list(out.shape)}, but the result is {list(result.shape)}")
    if out.dtype != result.dtype:
        raise TypeError(f"{op}: out is {out.dtype}, but the result is {result.dtype}")


def written(op: str, out: Tensor | None, result: Tensor) -> Tensor:
    if out is None:
        return result
    check_out(op, out, result)
    return out.copy_(result)


def counted(reducer: Reducer, src: Tensor) -> Tensor:
    return reducer(torch.ones_like(src, dtype=torch.int64), "sum")


def truncated_mean(mean: Callable[[Tensor], Tensor], integers: Tensor) -> Tensor:
    """Rounded towards zero, given a `mean` that rounds down."""
    wide = integers.long()
    below = mean(wide)
    return torch.where(below < 0, -mean(-wide), below).to(integers.dtype)


def reduced(
    op: str, reducer: Reducer, src: Tensor, how: str, out: Tensor | None, rounding: str = "trunc"
) -> Tensor:
    """What `out` holds takes part in the reduction, though it does not count towards a mean.

    `rounding` is for a mean of integers.
    """
    how = as_reduce(op, how, BASIC_REDUCTIONS)
    if src.is_complex() and how in ("sum", "mean"):
        result = torch.complex(reducer(src.real, how), reducer(src.imag, how))
        return result if out is None else out.add_(result)
    if out is None:
        if how == "mean" and rounding == "trunc" and not src.is_floating_point():
            return truncated_mean(lambda rows: reducer(rows, how), src)
        # To share a tie's gradient we keep `src`, which the real packages' callers may overwrite.
        return reducer(writable(src) if how in ("min", "max") else src, how)
    if how in ("min", "max"):
        return extreme(op, reducer, src, how, out)[0]
    result = reducer(src, "mul" if how == "mul" else "sum")
    check_out(op, out, result)
    if how != "mean":
        return out.mul_(result) if how == "mul" else out.add_(result)
    mode = None if out.is_floating_point() else rounding
    return out.add_(result).div_(counted(reducer, src).clamp(min=1), rounding_mode=mode)


def extreme(
    op: str, reducer: Reducer, src: Tensor, how: str, out: Tensor | None, length: int | None = None
) -> tuple[Tensor, Tensor]:
    """With `out`, a row wins only if it is better; otherwise the argument is `length`."""
    result, arg = reducer(src, how, return_arg=True)
    if out is None:
        return result, arg
    check_out(op, out, result)
    is_better = (result < out if how == "min" else result > out) | (result != result)
    wins = is_better & (counted(reducer, src) > 0 if length is None else arg < length)
    return out.copy_(torch.where(wins, result, out)), arg if length is None else arg.masked_fill(
        ~wins, length
    )
