"""Sparse algebra on a pattern and its values, which are [entries, ...] or None."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.dtypes import accumulator_dtype, cast, kernel_dtype
from edgewise.dispatch.host import on_cpu
from edgewise.dispatch.modes import is_eager_cpu, skips_dispatch
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Reduce
from edgewise.ops.reduce.scatter import gather
from edgewise.ops.sparse.combining import Multiply, Unite
from edgewise.ops.sparse.compressing import Merged, MergeEntries, Symmetrize, Transpose
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.product import ProductValues

Entries = tuple[Pattern, Tensor | None]


def values_at(values: Tensor | None, positions: Tensor) -> Tensor | None:
    return None if values is None else gather(values, positions)


def _payload_of(values: Tensor | None) -> Tensor | None:
    """Values that can travel through a sort with their entries, which saves gathering them."""
    if values is None or values.ndim != 1 or values.dtype != torch.float32:
        return None
    return values.detach().contiguous().view(torch.int32) if skips_dispatch(values) else None


def _moved(values: Tensor | None, payload: Tensor | None, moved: Tensor) -> Tensor | None:
    if payload is None:
        return values_at(values, moved)
    return cast(moved, torch.int32).view(torch.float32)


def _reduced(
    merged: Merged, width: int, values: Tensor | None, payload: Tensor | None, how: str
) -> Entries:
    ptr, columns, moved, runs = merged
    values = _moved(values, payload, moved)
    if values is not None and (runs.shape[0] > 0 if is_eager_cpu(runs) else True):
        # Traced code cannot ask whether there were runs.
        count = columns.shape[0]
        if not is_eager_cpu(runs):
            runs = torch.cat([runs, torch.arange(count + 1, device=runs.device)]).narrow(
                0, 0, count + 1
            )
        wide = cast(values, kernel_dtype(values.dtype))
        values = cast(Reduce(wide, Groups(runs, by_ptr=True), count, how).run(), values.dtype)
    return Pattern(ptr, columns, width), values


def merge_entries(
    op: str, rows: Tensor, columns: Tensor, shape: tuple[int, int], values: Tensor | None, how: str
) -> Entries:
    payload, (height, width) = _payload_of(values), shape
    merged = MergeEntries(op, rows, columns, height, width, payload).run()
    return _reduced(merged, width, values, payload, how)


def symmetric_matrix(
    op: str, rows: Tensor, columns: Tensor, size: int, values: Tensor | None, how: str
) -> Entries:
    """The entries merged with those of the transpose."""
    payload = _payload_of(values)
    merged = Symmetrize(op, rows, columns, size, "matrix", None, payload).run()
    return _reduced(merged, size, values, payload, how)


def undirected_graph(
    op: str, edge_index: Tensor, nodes: int, weights: Tensor | None = None
) -> Entries:
    """Without loops or weightless edges. Those of one pair become one, and add weights."""
    mask = None if weights is None else weights > 0
    merged = Symmetrize(op, edge_index[0], edge_index[1], nodes, "graph", mask, None).run()
    return _reduced(merged, nodes, weights, None, "sum")


def transpose(op: str, pattern: Pattern, values: Tensor | None) -> Entries:
    payload = _payload_of(values) if pattern.columns.dtype == torch.int32 else None
    ptr, columns, moved = Transpose(op, pattern, payload).run()
    return Pattern(ptr, columns, pattern.height), _moved(values, payload, moved)


def add(
    op: str, a: Pattern, a_values: Tensor | None, b: Pattern, b_values: Tensor | None
) -> Entries:
    ptr, columns, places = Unite(op, a, b).run()
    if a_values is None or b_values is None:
        return Pattern(ptr, columns, a.width), None
    both = torch.cat([a_values, b_values])
    sums = both.new_zeros(columns.shape[0], *both.shape[1:]).index_add(0, places, both)
    return Pattern(ptr, columns, a.width), sums


def multiply(
    op: str, a: Pattern, a_values: Tensor | None, b: Pattern, b_values: Tensor | None
) -> Entries:
    if a_values is None or b_values is None:
        ptr, columns = Multiply(op, a, b).run()
        return Pattern(ptr, columns, b.width), None
    dtype = torch.promote_types(a_values.dtype, b_values.dtype)
    wide = accumulator_dtype(kernel_dtype(dtype))
    ptr, columns, values = on_cpu(_product, op, a, b, cast(a_values, wide), cast(b_values, wide))
    return Pattern(ptr, columns, b.width), cast(values, dtype)


def _product(
    op: str, a: Pattern, b: Pattern, a_values: Tensor, b_values: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    indices = a.ptr, a.columns, b.ptr, b.columns
    if skips_dispatch(a_values) and skips_dispatch(b_values) and all(map(is_eager_cpu, indices)):
        ptr, columns, bits = _native.multiply(a, b, a_values, b_values)
        return ptr, columns, bits.view(a_values.dtype)
    ptr, columns = Multiply(op, a, b).run()
    return ptr, columns, ProductValues(a, b, ptr, columns, a_values, b_values).run()


def diagonal_pattern(height: int, width: int, offset: int, like: Tensor) -> Pattern:
    first, length = max(-offset, 0), diagonal_length(height, width, offset)
    ptr = (torch.arange(height + 1, device=like.device) - first).clamp(0, length)
    columns = torch.arange(length, dtype=like.dtype, device=like.device) + min(
        max(offset, 0), width
    )
    return Pattern(ptr, columns, width)


def diagonal_length(height: int, width: int, offset: int) -> int:
    return max(min(height - max(-offset, 0), width - max(offset, 0)), 0)
