"""`source[index]` and its derivative. The index has any shape, and may count from the end."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.dispatch.operands import Count
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.samples import TARGETS, constant, sample_of

_SAMPLE_INDEX = constant([3, 0, -1], [1, -4, 3])


def _span_of(rows: Tensor, count: int, width: int) -> tuple[Tensor, int]:
    """The memory that holds `count` rows, gaps included, and the distance between their starts."""
    if rows.is_contiguous():
        return rows, width
    rows = rows.reshape(count, width)
    stride, step = rows.stride()
    if step != 1 and width > 1:
        return rows.contiguous(), width
    return rows.as_strided(((count - 1) * stride + width,), (1,)), stride


class TakeRows(Primitive[Tensor], name="take_rows"):
    source: Tensor
    index: Tensor

    def allocate(self) -> Tensor:
        return self.source.new_empty(*self.index.shape, *self.source.shape[1:])

    def native(self) -> Tensor:
        (count, *features), out = self.source.shape, self.allocate()
        width = prod(features)
        span, stride = _span_of(self.source, count, width)
        _native.take_rows(span, count, width, stride, self.index, out)
        return out

    def portable(self) -> Tensor:
        return self.source[self.index.long()]

    def unread(self) -> Sequence[str]:
        return ("source",)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        sums = AddRows(full_precision(grad), self.index, wanted["source"][0]).run()
        return {"source": cast(sums, grad.dtype)}


class AddRows(Primitive[Tensor], name="add_rows", serves="take_rows"):
    """Row r of `size` is the sum of the float32 or float64 `rows` at which the index names it."""

    rows: Tensor
    index: Tensor
    size: Count

    def allocate(self) -> Tensor:
        return self.rows.new_empty(self.size, *self.rows.shape[self.index.ndim :])

    def native(self) -> Tensor:
        rows, index, out = self.rows, self.index, self.allocate()
        count, width = index.numel(), prod(rows.shape[index.ndim :])
        if width > 1 and not any(rows.stride()[index.ndim :]):
            # The gradient of a sum over the features repeats one column.
            column = rows.as_strided(index.shape, rows.stride()[: index.ndim])
            sums = AddRows(column, index, self.size).native()
            out.view(self.size, width).copy_(sums.unsqueeze(1))
        else:
            _native.add_rows(*_span_of(rows, count, width), index, out)
        return out

    def portable(self) -> Tensor:
        index, features = self.index.reshape(-1).long(), self.rows.shape[self.index.ndim :]
        index = torch.where(index < 0, index + self.size, index)
        rows = self.rows.reshape(index.shape[0], *features)
        return rows.new_zeros(self.size, *features).index_add(0, index, rows)

    def unread(self) -> Sequence[str]:
        return ("rows",)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        return {"rows": TakeRows(grad, self.index).run()}


@sample_of(TakeRows, _SAMPLE_INDEX, TARGETS)
def _sample(index: Tensor, source: Tensor) -> Tensor:
    return TakeRows(source, index).run()
