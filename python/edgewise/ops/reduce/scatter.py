"""Reducing rows by group, and the inverse."""

from collections.abc import Callable
from typing import Literal, overload

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import as_reduce, as_size, check_values, count_from
from edgewise.dispatch.dtypes import cast, full_precision, kernel_dtype
from edgewise.dispatch.modes import skips_dispatch, writable
from edgewise.ops.reduce import statistics
from edgewise.ops.reduce.grouping import Grouping, groups_by_index, rows_by_index, rows_by_ptr
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import LINEAR, Gather, Reduce

_COMPOSED_REDUCTIONS = ("std", "logsumexp")
BASIC_REDUCTIONS = ("sum", "mean", "min", "max", "mul")
REDUCTIONS = (*BASIC_REDUCTIONS, *_COMPOSED_REDUCTIONS)

# Deferred tensors set this. It takes `scatter`'s first five arguments, and may give None.
scatter_deferred: Callable[..., Tensor | None] = lambda *_: None  # noqa: E731


def _check_reduce(op: str, src: Tensor, reduce: str, return_arg: bool) -> str:
    reduce = as_reduce(op, reduce, REDUCTIONS)
    check_values(op, "src", src, floating=reduce in _COMPOSED_REDUCTIONS)
    if return_arg and reduce not in ("min", "max"):
        raise ValueError(f"{op}: return_arg needs min or max, but reduce is {reduce!r}")
    return reduce


def _is_plain_call(src: Tensor, groups: Tensor, dim: int, reduce: str, return_arg: bool) -> bool:
    is_basic = type(dim) is int and dim == 0 and reduce in BASIC_REDUCTIONS and not return_arg
    return is_basic and groups is not None and skips_dispatch(src, groups)


def _reduce_directly(src: Tensor, groups: Tensor, by_ptr: bool, size: int, reduce: str) -> Tensor:
    """For a result no larger than `src`, whose size therefore needs no check."""
    _, *features = src.shape
    out = src.new_empty(size, *features)
    _native.reduce(src, groups, by_ptr, 0, reduce, out, None)
    return out


def scatter_plain_rows(src: Tensor, index: Tensor, size: int | None, reduce: str) -> Tensor:
    """`scatter` where `are_plain_rows`, for a basic reduction. The kernel checks the rest."""
    size = count_from(index) if size is None else size
    out = Reduce(src, Groups(index), size, reduce).run_plainly(src.requires_grad)
    return out if reduce in LINEAR else writable(out)


def gather_plain_rows(src: Tensor, index: Tensor) -> Tensor:
    return Gather(src, Groups(index), index.numel()).run_plainly(src.requires_grad)


def _reduce(
    src: Tensor, grouping: Grouping, reduce: str, return_arg: bool, correction: float
) -> Tensor | tuple[Tensor, Tensor]:
    rows = cast(src, kernel_dtype(src.dtype))
    if return_arg:
        out, arg = grouping.reduce_arg(rows, reduce)
        return cast(out, src.dtype), arg
    if reduce == "std":
        out = statistics.std(full_precision(rows), grouping, correction)
    elif reduce == "logsumexp":
        out = statistics.logsumexp(full_precision(rows), grouping)
    elif reduce in ("sum", "mean"):
        out = grouping.reduce(rows, reduce)
    else:
        out = writable(grouping.reduce(rows, reduce))
    return cast(out, src.dtype)


@overload
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = ...,
    dim_size: int | None = ...,
    reduce: str = ...,
    *,
    return_arg: Literal[False] = ...,
    correction: float = ...,
) -> Tensor: ...
@overload
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = ...,
    dim_size: int | None = ...,
    reduce: str = ...,
    *,
    return_arg: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = 0,
    dim_size: int | None = None,
    reduce: str = "sum",
    *,
    return_arg: bool = False,
    correction: float = 1,
) -> Tensor | tuple[Tensor, Tensor]:
    """Reduces the rows of `src` that share an index. Sorted input is noticed, and is faster.

    Args:
        src: floats or integers.
        index: int32 or int64. Either 1-D, with an entry for each row, or broadcastable to the first
            dimensions of `src`.
        dim: the dimension that the rows lie along.
        dim_size: the number of groups. By default, one more than the largest index.
        reduce: "sum", "mean", "min", "max", "mul", "std" or "logsumexp".
        return_arg: for min and max, also return the first row that attains each result, or
            `src.size(dim)` for an empty group. The gradient then goes to that row alone.
        correction: for std, what is subtracted from a group's size; 0 gives the population's.
    """
    may_fuse = type(src) is not Tensor and not return_arg
    if may_fuse and (out := scatter_deferred(src, index, dim, dim_size, reduce)) is not None:
        return out
    if type(dim_size) is int and _is_plain_call(src, index, dim, reduce, return_arg):
        shape = src.shape
        if shape and shape[0] == index.numel() and 0 <= dim_size <= shape[0]:
            return _reduce_directly(src, index, False, dim_size, reduce)
    reduce = _check_reduce("scatter", src, reduce, return_arg)
    grouping = rows_by_index("scatter", src, index, dim, dim_size)
    return _reduce(src, grouping, reduce, return_arg, correction)


@overload
def segment(
    src: Tensor,
    ptr: Tensor,
    reduce: str = ...,
    *,
    dim: int = ...,
    return_arg: Literal[False] = ...,
    correction: float = ...,
) -> Tensor: ...
@overload
def segment(
    src: Tensor, ptr: Tensor, reduce: str = ..., *, dim: int = ..., return_arg: Literal[True]
) -> tuple[Tensor, Tensor]: ...
def segment(
    src: Tensor,
    ptr: Tensor,
    reduce: str = "sum",
    *,
    dim: int = 0,
    return_arg: bool = False,
    correction: float = 1,
) -> Tensor | tuple[Tensor, Tensor]:
    """Reduces the rows from `ptr[g]` up to `ptr[g + 1]` for each group g.

    `ptr` is 1-D and ascending; rows outside its span are ignored. The rest is as for `scatter`.
    """
    if _is_plain_call(src, ptr, dim, reduce, return_arg):
        shape, groups = src.shape, ptr.numel() - 1
        if shape and 0 <= groups <= shape[0]:
            return _reduce_directly(src, ptr, True, groups, reduce)
    reduce = _check_reduce("segment", src, reduce, return_arg)
    return _reduce(src, rows_by_ptr("segment", src, ptr, dim), reduce, return_arg, correction)


def gather(
    src: Tensor,
    index: Tensor | None = None,
    dim: int = 0,
    *,
    ptr: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Gives each row its group's row of `src`: the inverse of `scatter` and `segment`.

    Args:
        src: one row for each group.
        index: the group of each row of the result, 1-D or broadcastable as for `scatter`.
        dim: the dimension that the rows lie along.
        ptr: instead of `index`, the groups' boundaries. Rows outside its span are 0.
        dim_size: with `ptr`, the number of rows of the result. By default, `ptr[-1]`.
    """
    check_values("gather", "src", src)
    if index is not None and ptr is None and dim_size is None:
        grouping = groups_by_index("gather", src, index, dim)
    elif ptr is not None and index is None:
        grouping = rows_by_ptr("gather", src, ptr, dim)
        if grouping.size != grouping.length:
            raise ValueError(
                f"gather: ptr describes {grouping.size} groups, but src has {grouping.length} rows"
            )
        if dim_size is None:
            grouping.length = count_from(grouping.groups.tensor[-1:].long() - 1)
        else:
            grouping.length = as_size("gather", "dim_size", dim_size)
    else:
        raise ValueError("gather: give either index, or ptr with an optional dim_size")
    return cast(grouping.spread(cast(src, kernel_dtype(src.dtype))), src.dtype)
