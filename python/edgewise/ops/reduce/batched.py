"""Segments by a ptr [..., groups + 1], which has bounds for each of the rows' leading indices."""

from math import prod

import torch
from torch import Tensor

from edgewise.dispatch.checks import readable_range
from edgewise.ops.reduce.scatter import gather, segment


class BatchedSegments:
    """Of rows [*leading, length, ...]. The ptrs are laid end to end, so one call serves all."""

    def __init__(self, op: str, ptr: Tensor, leading: torch.Size, length: int) -> None:
        least, greatest = readable_range(ptr) or (0, 0)
        if least < 0 or greatest > length:
            raise ValueError(
                f"{op}: indptr runs from {least} to {greatest}, but there are {length} rows"
            )
        self._leading, self._length, self._groups = leading, length, ptr.shape[-1] - 1
        self._dim, self._rows = len(leading), prod(leading) * length
        starts = torch.arange(prod(leading) + 1, device=ptr.device) * length
        # Each ptr is followed by a spare group, for the rows that it leaves out.
        self._joined = torch.cat([(ptr + starts[:-1].view(*leading, 1)).flatten(), starts[-1:]])

    def _unfold(self, flat: Tensor) -> Tensor:
        groups = flat.view(*self._leading, self._groups + 1, *flat.shape[1:])
        return groups.narrow(self._dim, 0, self._groups).contiguous()

    def reduce(self, rows: Tensor, how: str) -> Tensor:
        return self._unfold(segment(rows.flatten(0, self._dim), self._joined, how))

    def reduce_arg(self, rows: Tensor, how: str) -> tuple[Tensor, Tensor]:
        """The argument of an empty group is `length`."""
        out, arg = segment(rows.flatten(0, self._dim), self._joined, how, return_arg=True)
        arg = torch.where(arg == self._rows, self._length, arg % max(self._length, 1))
        return self._unfold(out), self._unfold(arg)

    def spread(self, values: Tensor) -> Tensor:
        """Each row's entry of `values`, or 0 if it is in no group."""
        features = values.shape[self._dim + 1 :]
        padded = torch.cat([values, values.new_zeros(*self._leading, 1, *features)], self._dim)
        flat = gather(padded.flatten(0, self._dim), ptr=self._joined, dim_size=self._rows)
        return flat.view(*self._leading, self._length, *features)
