"""Reading and editing a SparseTensor's diagonals."""

import torch
from torch import Tensor

from edgewise.ops.sparse.entries import diagonal_length
from edgewise.standins.sparse import indices
from edgewise.standins.sparse.joining import shared_caches
from edgewise.standins.sparse.selection import masked_select_nnz
from edgewise.standins.sparse.tensor import SparseTensor


def _with_counts_of(src: SparseTensor, out: SparseTensor) -> SparseTensor:
    out.storage._fill(shared_caches([src], ["rowcount", "colcount"]))
    return out


def _off_diagonal(src: SparseTensor, k: int) -> SparseTensor:
    row = src.storage.row()
    return masked_select_nnz(src, src.storage.col() != (row if k == 0 else row + k), "coo")


def _length(src: SparseTensor, k: int) -> int:
    return diagonal_length(src.sparse_size(0), src.sparse_size(1), k)


def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    return _with_counts_of(src, _off_diagonal(src, k))


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    """Puts `values`, or ones, on diagonal k. With ones, a matrix without values stays so."""
    row, col, value = _off_diagonal(src, k).coo()
    if value is None and values is not None:
        value = values.new_ones([row.size(0)] + list(values.shape)[1:], device=row.device)  # noqa: RUF005
    line = torch.arange(_length(src, k), device=row.device) + max(-k, 0)
    if value is not None:
        added = value.new_ones([line.size(0)] + list(value.shape)[1:])  # noqa: RUF005
        value = torch.cat([value, added if values is None else added.copy_(values)])
    height, width = src.sparse_sizes()
    out = SparseTensor(
        torch.cat([row, line]),
        None,
        torch.cat([col, line + k]),
        value,
        (height, width),
        False,
        True,
    )
    return _with_counts_of(src, out)


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    value = src.storage.value()
    if value is not None:
        return set_diag(src, value.new_full([1], fill_value), k)
    if fill_value == 1:
        return set_diag(src, None, k)
    return set_diag(src, torch.full([1], float(fill_value), device=src.device()), k)


def get_diag(src: SparseTensor) -> Tensor:
    row, value = src.storage.row(), src._values(None)
    positions = (row == src.storage.col()).nonzero().view(-1)
    return indices.added_up(value[positions], row[positions], _length(src, 0))
