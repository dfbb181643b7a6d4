"""The packages' conventions for a reduction's result: `out`, rounding and empty groups."""

from math import inf

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_reduce
from edgewise.dispatch.modes import is_eager_cpu, writable
from edgewise.ops.reduce.rounding import truncated_mean
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS
from edgewise.standins.groupings import Reducer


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
    return reducer.reduce(torch.ones_like(src, dtype=torch.int64), "sum")


def reduced(
    op: str, reducer: Reducer, src: Tensor, how: str, out: Tensor | None, rounding: str = "trunc"
) -> Tensor:
    """What `out` holds takes part in the reduction, though it does not count towards a mean.

    `rounding` is for a mean of integers.
    """
    how = as_reduce(op, how, BASIC_REDUCTIONS)
    if src.is_complex() and how in ("sum", "mean"):
        result = torch.complex(reducer.reduce(src.real, how), reducer.reduce(src.imag, how))
        return result if out is None else out.add_(result)
    if out is None:
        if how == "mean" and rounding == "trunc" and not src.is_floating_point():
            return truncated_mean(lambda rows: reducer.reduce(rows, how), src)
        # To share a tie's gradient we keep `src`, which the real packages' callers may overwrite.
        return reducer.reduce(writable(src) if how in ("min", "max") else src, how)
    if how in ("min", "max"):
        best, _ = extreme(op, reducer, src, how, out)
        return best
    result = reducer.reduce(src, "mul" if how == "mul" else "sum")
    check_out(op, out, result)
    if how != "mean":
        return out.mul_(result) if how == "mul" else out.add_(result)
    mode = None if out.is_floating_point() else rounding
    return out.add_(result).div_(counted(reducer, src).clamp(min=1), rounding_mode=mode)


def extreme(
    op: str, reducer: Reducer, src: Tensor, how: str, out: Tensor | None, length: int | None = None
) -> tuple[Tensor, Tensor]:
    """With `out`, a row wins only if it is better; otherwise the argument is `length`."""
    result, arg = reducer.reduce_arg(src, how)
    if out is None:
        return result, arg
    check_out(op, out, result)
    is_better = (result < out if how == "min" else result > out) | (result != result)
    wins = is_better & (counted(reducer, src) > 0 if length is None else arg < length)
    out.copy_(torch.where(wins, result, out))
    return out, arg if length is None else arg.masked_fill(~wins, length)


def logsumexp_or(src: Tensor, reducer: Reducer, empty: Tensor | float) -> Tensor:
    """Tells empty groups from those of only -inf, which takes counting only if there are either."""
    result = reducer.reduce(src, "logsumexp")
    if is_eager_cpu(result) and not (result == -inf).any():
        return result
    return torch.where(counted(reducer, src) == 0, empty, result)
