"""Joining SparseTensors, with the caches that all of them have."""

import torch
from torch import Tensor

from edgewise.ops.sparse.offsets import end_to_end, joined_ptr
from edgewise.standins.sparse.selection import as_dim
from edgewise.standins.sparse.tensor import SparseTensor


def shared_caches(tensors: list[SparseTensor], wanted: list[str]) -> list[str]:
    for tensor in tensors:
        shared: list[str] = []
        for key in tensor.storage.cached_keys():
            if key in wanted:
                shared.append(key)
        wanted = shared
    return wanted


def _starts(sizes: list[int], stacks: bool) -> list[int]:
    """Where each part begins, and then the size of the whole."""
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size if stacks else 0)
    starts[-1] = starts[-1] if stacks else max(sizes)
    return starts


def _joined(tensors: list[SparseTensor], stacks_rows: bool, stacks_columns: bool) -> SparseTensor:
    parts = [tensor.storage for tensor in tensors]
    tops = _starts([part.sparse_size(0) for part in parts], stacks_rows)
    lefts = _starts([part.sparse_size(1) for part in parts], stacks_columns)
    firsts = _starts([part.col().size(0) for part in parts], True)[:-1]
    row: Tensor | None = None
    rowptr: Tensor | None = None
    value: Tensor | None = None
    if not stacks_rows or all([part.has_row() for part in parts]):  # noqa: C419
        row = end_to_end([part.row() for part in parts], tops[:-1])
    if stacks_rows:
        rowptr = joined_ptr([part.rowptr() for part in parts], firsts)
    if all([part.has_value() for part in parts]):  # noqa: C419
        value = torch.cat([tensor._values(None) for tensor in tensors])
    col = end_to_end([part.col() for part in parts], lefts[:-1])
    out = SparseTensor(row, rowptr, col, value, (tops[-1], lefts[-1]), stacks_rows, True)
    shared = shared_caches(tensors, ["rowcount", "colptr", "colcount", "csr2csc", "csc2csr"])
    storage = out.storage
    if stacks_rows and "rowcount" in shared:
        storage._rowcount = torch.cat([part.rowcount() for part in parts])
    if stacks_columns and "colcount" in shared:
        storage._colcount = torch.cat([part.colcount() for part in parts])
    if stacks_columns and "colptr" in shared:
        storage._colptr = joined_ptr([part.colptr() for part in parts], firsts)
    if stacks_rows and stacks_columns and "csr2csc" in shared:
        storage._csr2csc = end_to_end([part.csr2csc() for part in parts], firsts)
    if stacks_rows and stacks_columns and "csc2csr" in shared:
        storage._csc2csr = end_to_end([part.csc2csr() for part in parts], firsts)
    return out


def cat_first(tensors: list[SparseTensor]) -> SparseTensor:
    return _joined(tensors, True, False)


def cat_second(tensors: list[SparseTensor]) -> SparseTensor:
    return _joined(tensors, False, True)


def cat_diag(tensors: list[SparseTensor]) -> SparseTensor:
    return _joined(tensors, True, True)


def cat(tensors: list[SparseTensor], dim: int | tuple[int, int] | list[int]) -> SparseTensor:
    """Joins along a dimension, or with `dim=(0, 1)` along the diagonal."""
    if len(tensors) == 0:
        raise ValueError("cat: there are no tensors")
    if isinstance(dim, int):
        along = as_dim(tensors[0], dim)
        if along < 2:
            return _joined(tensors, along == 0, along == 1)
        return tensors[0].set_value(
            torch.cat([tensor._values(None) for tensor in tensors], along - 1), "coo"
        )
    both = dim if isinstance(dim, list) else [dim[0], dim[1]]
    if sorted(both) != [0, 1]:
        raise ValueError("cat: two dimensions must be 0 and 1")
    return cat_diag(tensors)
