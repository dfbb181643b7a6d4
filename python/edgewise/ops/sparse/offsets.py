"""Making and joining ptrs and indices. TorchScript compiles all but `ptr2ind`."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import as_index, as_size
from edgewise.dispatch.dtypes import cast
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.dispatch.runtime import new_output
from edgewise.ops.sparse.compressing import Expand
from edgewise.ops.sparse.pattern import Pattern


def ptr2ind(ptr: Tensor, count: int) -> Tensor:
    """The row of each of `count` entries."""
    rows = new_output("ptr2ind", ptr, [as_size("ptr2ind", "count", count)])
    if is_eager_cpu(ptr) and ptr.dtype == torch.int64 and ptr.ndim == 1:
        _native.expand_into(ptr, rows)
        return rows
    ptr = cast(as_index("ptr2ind", "rowptr", ptr, 1), torch.int64)
    return Expand("ptr2ind", Pattern(ptr, rows, 0)).run()


def counts_to_ptr(counts: Tensor) -> Tensor:
    return torch.cat([counts.new_zeros([1]), counts.cumsum(0)])


def end_to_end(parts: list[Tensor], shifts: list[int]) -> Tensor:
    """The parts in one tensor, each with its shift added."""
    out, begin = torch.cat(parts), 0
    for part, shift in zip(parts, shifts):  # noqa: B905  TorchScript has no `strict`.
        if shift != 0:
            out[begin : begin + part.size(0)].add_(shift)
        begin += part.size(0)
    return out


def joined_ptr(ptrs: list[Tensor], firsts: list[int]) -> Tensor:
    """`firsts` has the number of entries before each ptr's own."""
    return end_to_end([ptrs[i][min(i, 1) :] for i in range(len(ptrs))], firsts)
