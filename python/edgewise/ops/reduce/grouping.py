"""How a tensor's rows fall into groups: by a 1-D index, a broadcast index, or a ptr."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import (
    as_dim,
    as_index,
    as_size,
    check_bounds,
    check_device,
    count_from,
    in_the_name_of,
)
from edgewise.dispatch.operands import Count
from edgewise.dispatch.primitive import Primitive
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.normalizing import Softmax
from edgewise.ops.reduce.primitives import Gather, Reduce, ReduceArg, group_sizes
from edgewise.ops.reduce.rows import along, with_size


class FlattenIndex(Primitive[Tensor], name="flatten_index", serves="reduce"):
    """Gives each column of an index [rows, columns] groups of its own."""

    index: Tensor
    size: Count

    def allocate(self) -> Tensor:
        return self.index.new_empty(self.index.shape, dtype=torch.int64)

    def native(self) -> Tensor:
        out = self.allocate()
        _native.flatten_index(self.index, self.size, out)
        return out

    def portable(self) -> Tensor:
        index, columns = self.index, self.index.shape[1]
        if index.is_cpu:
            check_bounds("scatter", "index", index, self.size)
        return index.long() * columns + torch.arange(columns, device=index.device)


class Grouping:
    """`length` rows, in `size` groups."""

    def __init__(self, groups: Groups, length: int, size: int) -> None:
        self.groups, self.length, self.size = groups, length, size

    def reduce(self, rows: Tensor, how: str) -> Tensor:
        return Reduce(rows, self.groups, self.size, how).run()

    def reduce_arg(self, rows: Tensor, how: str) -> tuple[Tensor, Tensor]:
        return ReduceArg(rows, self.groups, self.size, how).run()

    def spread(self, values: Tensor) -> Tensor:
        """Each row's entry of `values`, which has one for each group."""
        return Gather(values, self.groups, self.length).run()

    def softmax(self, rows: Tensor) -> Tensor:
        return Softmax(rows, self.groups, self.size).run()

    def sizes(self, ndim: int) -> Tensor:
        return along(group_sizes(self.groups, self.size), self.groups.dim, ndim)

    def fill_ungrouped(self, rows: Tensor, value: float) -> Tensor:
        """Replaces the rows that lie outside a ptr's span."""
        if not self.groups.by_ptr:
            return rows
        positions, ptr = torch.arange(self.length, device=rows.device), self.groups.tensor
        outside = (positions < ptr[:1]) | (positions >= ptr[-1:])
        return rows.masked_fill(along(outside, self.groups.dim, rows.ndim), value)


class ElementGrouping(Grouping):
    """An index that varies along other dimensions too. They are folded into the rows."""

    def __init__(self, index: Tensor, dim: int, size: int) -> None:
        moved = index.movedim(dim, 0)
        self.dim, self.length, self.size = dim, moved.shape[0], size
        self.others, self.columns = moved.shape[1:], prod(moved.shape[1:])
        flat = FlattenIndex(moved.reshape(self.length, self.columns), size).run().flatten()
        self.flat = Grouping(Groups(flat), flat.shape[0], size * self.columns)

    def _fold(self, tensor: Tensor) -> Tensor:
        return tensor.movedim(self.dim, 0).flatten(0, len(self.others))

    def _unfold(self, tensor: Tensor, rows: int) -> Tensor:
        shape = (rows, *self.others, *tensor.shape[1:])
        return tensor.reshape(shape).movedim(0, self.dim).contiguous()

    def reduce(self, rows: Tensor, how: str) -> Tensor:
        return self._unfold(self.flat.reduce(self._fold(rows), how), self.size)

    def reduce_arg(self, rows: Tensor, how: str) -> tuple[Tensor, Tensor]:
        out, arg = self.flat.reduce_arg(self._fold(rows), how)
        return self._unfold(out, self.size), self._unfold(arg // self.columns, self.size)

    def spread(self, values: Tensor) -> Tensor:
        return self._unfold(self.flat.spread(self._fold(values)), self.length)

    def softmax(self, rows: Tensor) -> Tensor:
        return self._unfold(self.flat.softmax(self._fold(rows)), self.length)

    def sizes(self, ndim: int) -> Tensor:
        return self._unfold(self.flat.sizes(ndim - len(self.others)), self.size)

    def fill_ungrouped(self, rows: Tensor, value: float) -> Tensor:
        return rows


def _group_rows(op: str, shape: Sequence[int], index: Tensor, dim: int, size: int) -> Grouping:
    """Groups rows of the given shape by an index that broadcasts to it from the first dimension."""
    length = shape[dim]
    if index.ndim == 1:
        if index.shape[0] != length:
            raise ValueError(
                f"{op}: index has {index.shape[0]} entries, but src has {length} along dim {dim}"
            )
        return Grouping(Groups(index, False, dim), length, size)
    if not dim < index.ndim <= len(shape) or any(
        given != wanted and given != 1 for given, wanted in zip(index.shape, shape, strict=False)
    ):
        raise ValueError(
            f"{op}: index has the shape {list(index.shape)}, but it must be 1-D, or reach dim "
            f"{dim} and broadcast to the first dimensions of {list(shape)}"
        )
    index = index.expand(shape[: index.ndim])
    varying = [
        i
        for i in range(index.ndim)
        if i != dim and (shape[i] == 0 or (shape[i] > 1 and index.stride(i) != 0))
    ]
    kept = max([dim, *varying]) + 1
    if not varying:
        vector = index[tuple(slice(None) if i == dim else 0 for i in range(index.ndim))]
        return Grouping(Groups(vector, False, dim), length, size)
    try:
        return ElementGrouping(index[(slice(None),) * kept + (0,) * (index.ndim - kept)], dim, size)
    except (IndexError, MemoryError) as error:
        raise in_the_name_of(op, error) from None


def rows_by_index(
    op: str, src: Tensor, index: Tensor, dim: int, size: int | None, size_name: str = "dim_size"
) -> Grouping:
    """Groups the rows of `src`."""
    index = as_index(op, "index", index)
    check_device(op, "index", index, "src", src)
    dim = as_dim(op, dim, src.ndim)
    size = count_from(index) if size is None else as_size(op, size_name, size)
    return _group_rows(op, src.shape, index, dim, size)


def groups_by_index(op: str, src: Tensor, index: Tensor, dim: int) -> Grouping:
    """Takes the rows of `src` as the groups."""
    index = as_index(op, "index", index)
    check_device(op, "index", index, "src", src)
    dim = as_dim(op, dim, src.ndim)
    length = index.shape[dim] if index.ndim > max(dim, 1) else index.numel()
    return _group_rows(op, with_size(src, dim, length), index, dim, src.shape[dim])


def rows_by_ptr(op: str, src: Tensor, ptr: Tensor, dim: int) -> Grouping:
    ptr = as_index(op, "ptr", ptr, 1)
    check_device(op, "ptr", ptr, "src", src)
    if ptr.shape[0] == 0:
        raise ValueError(f"{op}: ptr is empty, but it needs at least one entry")
    dim = as_dim(op, dim, src.ndim)
    return Grouping(Groups(ptr, True, dim), src.shape[dim], ptr.shape[0] - 1)
