"""Reducing and gathering rows along `dim`. `groups` is an index, or a ptr if `by_ptr`."""

from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.dispatch.primitive import Primitive
from edgewise.dispatch.runtime import new_output
from edgewise.ops.cuda import groups as cuda
from edgewise.ops.portable import groups as portable
from edgewise.ops.portable.fused import pull_back
from edgewise.ops.portable.groups import along, with_size

_GROUPS = "Tensor groups, bool by_ptr, int dim"
_COUNTED_SERIALLY_BELOW = 1 << 16


def group_sizes(groups: Tensor, by_ptr: bool, size: int) -> Tensor:
    """For groups that an op has already checked."""
    if by_ptr:
        return groups[1:] - groups[:-1]
    if is_eager_cpu(groups) and groups.shape[0] < _COUNTED_SERIALLY_BELOW:
        return torch.bincount(groups, minlength=size)
    return reduce(torch.ones_like(groups, dtype=torch.int64), groups, False, 0, size, "sum")


def _allocate_reduce(src: Tensor, _: Tensor, by_ptr: bool, dim: int, size: int, how: str) -> Tensor:
    return new_output("segment" if by_ptr else "scatter", src, with_size(src, dim, size))


def _reduce(src: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int, how: str) -> Tensor:
    out = _allocate_reduce(src, groups, by_ptr, dim, size, how)
    _native.reduce(src, groups, by_ptr, dim, how, out, None)
    return out


def _save_reduce(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    src, groups, ctx.by_ptr, ctx.dim, _, ctx.how = inputs
    ctx.length = src.shape[ctx.dim]
    ctx.save_for_backward(groups, *(() if ctx.how in ("sum", "mean") else (src, output)))


def _reduce_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    groups, *forward_pass = ctx.saved_tensors
    if forward_pass:
        src, result = map(full_precision, forward_pass)
        grad_src = reduce_backward(
            full_precision(grad), src, result, groups, ctx.by_ptr, ctx.dim, ctx.how
        )
        return cast(grad_src, grad.dtype), *[None] * 5
    if ctx.how == "mean":
        sizes = group_sizes(groups, ctx.by_ptr, grad.shape[ctx.dim]).clamp(min=1)
        grad = cast(full_precision(grad) / along(sizes, ctx.dim, grad.ndim), grad.dtype)
    return gather(grad, groups, ctx.by_ptr, ctx.dim, ctx.length), *[None] * 5


reduce = Primitive(
    "reduce",
    f"(Tensor src, {_GROUPS}, SymInt size, str how) -> Tensor",
    native=_reduce,
    allocate=_allocate_reduce,
    portable=portable.reduce,
    cuda=(cuda.reduce, cuda.can_reduce),
    save=_save_reduce,
    backward=_reduce_derivative,
)


def _allocate_reduce_arg(*args: Any) -> tuple[Tensor, Tensor]:
    out = _allocate_reduce(*args)
    return out, torch.empty_like(out, dtype=torch.int64)


def _reduce_arg(
    src: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int, how: str
) -> tuple[Tensor, Tensor]:
    out, arg = _allocate_reduce_arg(src, groups, by_ptr, dim, size, how)
    _native.reduce(src, groups, by_ptr, dim, how, out, arg)
    return out, arg


def _save_reduce_arg(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.dim = inputs[3]
    ctx.length = inputs[0].shape[ctx.dim]
    ctx.save_for_backward(output[1])


def _reduce_arg_derivative(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    # The extra row takes the gradient of empty groups.
    rows = grad.new_zeros(with_size(grad, ctx.dim, ctx.length + 1))
    rows.scatter_(ctx.dim, ctx.saved_tensors[0], grad)
    return rows.narrow(ctx.dim, 0, ctx.length), *[None] * 5


reduce_arg = Primitive(
    "reduce_arg",
    f"(Tensor src, {_GROUPS}, SymInt size, str how) -> (Tensor, Tensor)",
    native=_reduce_arg,
    allocate=_allocate_reduce_arg,
    portable=portable.reduce_arg,
    cuda=(cuda.reduce_arg, cuda.can_reduce),
    save=_save_reduce_arg,
    backward=_reduce_arg_derivative,
)


def _reduce_backward(
    grad: Tensor, src: Tensor, result: Tensor, groups: Tensor, by_ptr: bool, dim: int, how: str
) -> Tensor:
    out = src.new_empty(src.shape)
    _native.reduce_backward(grad, src, result, groups, by_ptr, dim, how, out)
    return out


def _portable_backward(
    grad: Tensor, src: Tensor, result: Tensor, groups: Tensor, by_ptr: bool, dim: int, how: str
) -> Tensor:
    if how != "mul":
        return portable.extreme_backward(grad, src, result, groups, by_ptr, dim)
    layout = groups, by_ptr, dim, result.shape[dim]
    return pull_back(lambda rows: [portable.reduce(rows, *layout, how)], [src], [grad])[0]


reduce_backward = Primitive(
    "reduce_backward",
    f"(Tensor grad, Tensor src, Tensor result, {_GROUPS}, str how) -> Tensor",
    native=_reduce_backward,
    allocate=lambda grad, src, *_: src.new_empty(src.shape),
    portable=_portable_backward,
    cuda=(cuda.reduce_backward, cuda.can_share),
)


def _allocate_gather(src: Tensor, _: Tensor, by_ptr: bool, dim: int, length: int) -> Tensor:
    return new_output("gather", src, with_size(src, dim, length))


def _gather(src: Tensor, groups: Tensor, by_ptr: bool, dim: int, length: int) -> Tensor:
    out = _allocate_gather(src, groups, by_ptr, dim, length)
    _native.gather(src, groups, by_ptr, dim, out)
    return out


def _save_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    src, groups, ctx.by_ptr, ctx.dim, _ = inputs
    ctx.size = src.shape[ctx.dim]
    ctx.save_for_backward(groups)


def _gather_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return reduce(grad, ctx.saved_tensors[0], ctx.by_ptr, ctx.dim, ctx.size, "sum"), *[None] * 4


gather = Primitive(
    "gather",
    f"(Tensor src, {_GROUPS}, SymInt length) -> Tensor",
    native=_gather,
    allocate=_allocate_gather,
    portable=portable.gather,
    cuda=(cuda.gather, cuda.can_gather),
    save=_save_gather,
    backward=_gather_derivative,
)


def _allocate_like(src: Tensor, *_: Any) -> Tensor:
    return src.new_empty(src.shape)


def _softmax(src: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int) -> Tensor:
    out = _allocate_like(src)
    _native.softmax(src, groups, by_ptr, dim, size, out)
    return out


def _save_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, groups, *ctx.layout = inputs
    ctx.save_for_backward(output, groups)


def _softmax_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return softmax_backward(grad, *ctx.saved_tensors, *ctx.layout), *[None] * 4


softmax = Primitive(
    "softmax",
    f"(Tensor src, {_GROUPS}, SymInt size) -> Tensor",
    native=_softmax,
    allocate=_allocate_like,
    portable=portable.softmax,
    cuda=(cuda.softmax, cuda.can_reduce),
    save=_save_softmax,
    backward=_softmax_derivative,
)


def _softmax_backward(
    grad: Tensor, result: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int
) -> Tensor:
    out = _allocate_like(grad)
    _native.softmax_backward(grad, result, groups, by_ptr, dim, size, out)
    return out


softmax_backward = Primitive(
    "softmax_backward",
    f"(Tensor grad, Tensor result, {_GROUPS}, SymInt size) -> Tensor",
    native=_softmax_backward,
    allocate=_allocate_like,
    portable=portable.softmax_backward,
    cuda=(cuda.softmax_backward, cuda.can_centre),
)


def _allocate_flat_index(index: Tensor, size: int) -> Tensor:
    return index.new_empty(index.shape, dtype=torch.int64)


def _flatten_index(index: Tensor, size: int) -> Tensor:
    out = _allocate_flat_index(index, size)
    _native.flatten_index(index, size, out)
    return out


flatten_index = Primitive(
    "flatten_index",
    "(Tensor index, SymInt size) -> Tensor",
    native=_flatten_index,
    allocate=_allocate_flat_index,
    portable=portable.flatten_index,
)
