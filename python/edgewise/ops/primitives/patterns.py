"""Where a sparse matrix has entries. Ops return a ptr, columns, and the entries' origins."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size

PATTERN = "Tensor ptr, Tensor columns, SymInt width"
OTHER_PATTERN = "Tensor other_ptr, Tensor other_columns, SymInt other_width"
_ENTRIES = "Tensor rows, Tensor columns, SymInt height, SymInt width, Tensor? payload"
_THREE = "(Tensor, Tensor, Tensor)"
_MOST_NARROW = 2**31 - 1


class Pattern(NamedTuple):
    ptr: Tensor
    columns: Tensor
    width: int

    @property
    def height(self) -> int:
        return self.ptr.shape[0] - 1


def _index_dtype(*sizes: Any) -> torch.dtype:
    """A size that depends on the data is taken to be narrow."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return (
        torch.int64 if any(statically_known_true(n > _MOST_NARROW) for n in sizes) else torch.int32
    )


def _fake_sort(
    rows: Tensor, columns: Tensor, height: int, width: int, *args: Any
) -> tuple[Tensor, ...]:
    dtype = torch.int64 if args[1] else _index_dtype(height, width, rows.shape[0])
    return integers(height + 1), *(integers(rows.shape[0], dtype=dtype) for _ in range(2))


# The third result is each entry's 32-bit payload, or without one its old position.
sort = HostOp(
    "sort_entries",
    f"({_ENTRIES}, bool is_wide) -> {_THREE}",
    lambda *args: tuple(_native.sort_entries(*args[:5], False, args[5])[:3]),  # type: ignore[call-arg]
    _fake_sort,
)


def _merge(*args: Any) -> tuple[Tensor, ...]:
    return tuple(_native.sort_entries(*args, True, False))  # type: ignore[call-arg]


def _fake_merge(*args: Any) -> tuple[Tensor, ...]:
    ptr, _, moved = _fake_sort(*args, False)
    return ptr, integers(unknown_size(), dtype=moved.dtype), moved, integers(unknown_size())


# Likewise, and then the ptr of the runs of equal entries, which is empty if all are distinct.
merge = HostOp(
    "merge_entries", f"({_ENTRIES}) -> (Tensor, Tensor, Tensor, Tensor)", _merge, _fake_merge
)


def _fake_transpose(ptr: Tensor, columns: Tensor, width: int, _: Any) -> tuple[Tensor, ...]:
    is_wide = columns.dtype == torch.int64
    return _fake_sort(columns, columns, width, ptr.shape[0] - 1, None, is_wide)


transpose = HostOp(
    "transpose_pattern",
    f"({PATTERN}, Tensor? payload) -> {_THREE}",
    lambda *args: tuple(_native.transpose(args[:3], args[3])),
    _fake_transpose,
)


def _expand(ptr: Tensor, columns: Tensor, width: int, with_columns: bool) -> Tensor:
    flat = _native.expand_pattern((ptr, columns, width), with_columns)[0]
    return flat.view(2, columns.shape[0]) if with_columns else flat


# Each entry's row, or with its column an `edge_index`.
expand = HostOp(
    "expand_pattern",
    f"({PATTERN}, bool with_columns) -> Tensor",
    _expand,
    lambda ptr, columns, width, both: integers(*[2][: int(both)], columns.shape[0]),
)


def _compress(index: Tensor, size: int) -> Tensor:
    ptr = _native.compress(index, size)[0]
    if ptr is None:
        raise ValueError("compress: the index must be sorted")
    return ptr


# The ptr of a sorted index.
compress = HostOp(
    "compress_index",
    "(Tensor index, SymInt size) -> Tensor",
    _compress,
    lambda _, size: integers(size + 1),
)


def _fake_subset(ptr: Tensor, columns: Tensor, rows: Tensor | None = None) -> tuple[Tensor, ...]:
    count = unknown_size()
    new_ptr = integers(ptr.shape[0] if rows is None else rows.shape[0] + 1)
    return new_ptr, integers(count, dtype=columns.dtype), integers(count)


submatrix = HostOp(
    "submatrix",
    f"({PATTERN}, Tensor? chosen_rows, Tensor? chosen_columns, bool sorts) -> {_THREE}",
    lambda *args: tuple(_native.submatrix(args[:3], args[3], args[4], args[5])),
    lambda ptr, columns, width, rows, *_: _fake_subset(ptr, columns, rows),
)

select = HostOp(
    "select_entries",
    f"({PATTERN}, Tensor mask) -> {_THREE}",
    lambda *args: tuple(_native.select_entries(args[:3], args[3])),
    lambda ptr, columns, *args: _fake_subset(ptr, columns),
)

# For each row, the position of its entry on that diagonal, or -1.
diagonal = HostOp(
    "find_diagonal",
    f"({PATTERN}, SymInt offset) -> Tensor",
    lambda *args: _native.find_diagonal(args[:3], args[3])[0],
    lambda ptr, *args: integers(ptr.shape[0] - 1),
)


def _fake_union(*args: Any) -> tuple[Tensor, ...]:
    columns = integers(unknown_size(), dtype=torch.promote_types(args[1].dtype, args[4].dtype))
    return integers(args[0].shape[0]), columns, integers(args[1].shape[0] + args[4].shape[0])


# The third result is the new position of each entry of the one, and then of the other.
unite = HostOp(
    "unite_patterns",
    f"({PATTERN}, {OTHER_PATTERN}) -> {_THREE}",
    lambda *args: tuple(_native.unite(args[:3], args[3:])),
    _fake_union,
)

multiply = HostOp(
    "multiply_patterns",
    f"({PATTERN}, {OTHER_PATTERN}) -> (Tensor, Tensor)",
    lambda *args: tuple(_native.multiply(args[:3], args[3:], None, None)[:2]),
    lambda *args: _fake_subset(args[0], args[4])[:2],
)

# Throws unless the pattern is well formed, and says whether each row's columns ascend.
is_sorted = HostOp(
    "is_sorted_pattern",
    f"({PATTERN}, bool strictly) -> Tensor",
    lambda *args: torch.tensor(_native.check_pattern(args[:3], args[3]), device="cpu"),
    lambda *args: integers(dtype=torch.bool),
)
