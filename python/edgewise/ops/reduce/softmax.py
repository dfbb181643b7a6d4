"""Softmax within groups of rows."""

from torch import Tensor

from edgewise.dispatch.checks import check_values, in_the_name_of
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.dispatch.modes import writable
from edgewise.ops.reduce.grouping import Grouping, rows_by_index, rows_by_ptr
from edgewise.ops.reduce.statistics import nonzero, shifted_totals


def _grouping(
    op: str, src: Tensor, index: Tensor | None, ptr: Tensor | None, size: int | None, dim: int
) -> Grouping:
    check_values(op, "src", src, floating=True)
    if ptr is not None:
        return rows_by_ptr(op, src, ptr, dim)
    if index is None:
        raise ValueError(f"{op}: give index or ptr")
    return rows_by_index(op, src, index, dim, size, "num_nodes")


def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor:
    """The softmax of `src` within each group. A group of only -inf gives zeros.

    Args:
        src: floats.
        index: the group of each row, as for `scatter`.
        ptr: the groups' boundaries, as for `segment`. If given, `index` is not read.
        num_nodes: the number of groups. By default, one more than the largest index.
        dim: the dimension that the rows lie along.
    """
    grouping = _grouping("softmax", src, index, ptr, num_nodes, dim)
    out = grouping.softmax(full_precision(src))
    return writable(out) if out.dtype == src.dtype else out.to(src.dtype)


def log_softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor:
    """The logarithm of `softmax`, which takes the same arguments, computed without underflow."""
    grouping = _grouping("log_softmax", src, index, ptr, num_nodes, dim)
    try:
        _, shifted, totals = shifted_totals(full_precision(src), grouping)
    except (IndexError, ValueError, MemoryError) as error:
        raise in_the_name_of("log_softmax", error) from None
    return cast(shifted - grouping.spread(nonzero(totals).log()), src.dtype)
