"""The indices and values of a SparseTensor. Pickles of the real class name these fields."""

import warnings
from typing import TypeVar

import torch
from torch import Tensor

from edgewise.ops.sorting.order import inverse_permutation
from edgewise.ops.sparse.offsets import counts_to_ptr
from edgewise.standins.publishing import script_class
from edgewise.standins.sparse import indices

Copied = TypeVar("Copied")

layouts = ["coo", "csr", "csc"]


def get_layout(layout: str | None = None) -> str:
    if layout is None:
        warnings.warn('`layout` is not given, so "coo" is assumed', stacklevel=2)
        return "coo"
    if layout not in ["coo", "csr", "csc"]:
        raise ValueError(f"layout is {layout}, but it must be coo, csr or csc")
    return layout


def _index(name: str, index: Tensor, length: int, col: Tensor) -> Tensor:
    if index.dtype != torch.int64 and index.dtype != torch.int32:
        raise TypeError(f"SparseTensor: {name} must be int64 or int32")
    if index.dim() != 1 or index.size(0) != length or index.device != col.device:
        raise ValueError(f"SparseTensor: {name} must have {length} entries, on the device of col")
    return index.contiguous().long()


def _value(value: Tensor | None, col: Tensor) -> Tensor | None:
    if value is None:
        return None
    if value.dim() == 0 or value.size(0) != col.size(0) or value.device != col.device:
        raise ValueError(f"SparseTensor: value must have {col.size(0)} rows, on the device of col")
    return value.contiguous()


def _moved(
    tensor: Tensor | None, how: str, device: torch.device, non_blocking: bool
) -> Tensor | None:
    if tensor is None:
        return None
    if how == "clone":
        return tensor.clone()
    if how == "pin":
        return tensor.pin_memory()
    return tensor.to(device, non_blocking=non_blocking)


def _resized(index: Tensor | None, length: int, fill: int) -> Tensor | None:
    if index is None:
        return None
    return torch.cat([index[:length], index.new_full([max(length - index.size(0), 0)], fill)])


def shallow_copy(original: Copied) -> Copied:
    """Several times as quick as the constructor, or as `copy.copy`."""
    copy = object.__new__(type(original))
    vars(copy).update(vars(original))
    return copy


class SparseStorage:
    _row: Tensor | None
    _rowptr: Tensor | None
    _col: Tensor
    _value: Tensor | None
    _sparse_sizes: tuple[int, int]
    _rowcount: Tensor | None
    _colptr: Tensor | None
    _colcount: Tensor | None
    _csr2csc: Tensor | None
    _csc2csr: Tensor | None

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        rowcount: Tensor | None = None,
        colptr: Tensor | None = None,
        colcount: Tensor | None = None,
        csr2csc: Tensor | None = None,
        csc2csr: Tensor | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        if col is None or (row is None and rowptr is None):
            raise ValueError("SparseTensor: it needs col, and row or rowptr")
        given_height: int | None = None
        given_width: int | None = None
        if sparse_sizes is not None:
            given_height, given_width = sparse_sizes
        if given_height is None and rowptr is not None:
            given_height = rowptr.numel() - 1
        width = indices.extent("col", col, given_width, trust_data)
        height = 0 if given_height is None else given_height
        if row is not None:
            height = indices.extent("row", row, given_height, trust_data)
        count = col.size(0)
        self._row = None if row is None else _index("row", row, count, col)
        self._rowptr = None if rowptr is None else _index("rowptr", rowptr, height + 1, col)
        self._col = col.contiguous().long()
        self._value = _value(value, col)
        self._sparse_sizes = (height, width)
        self._rowcount = None if rowcount is None else _index("rowcount", rowcount, height, col)
        self._colptr = None if colptr is None else _index("colptr", colptr, width + 1, col)
        self._colcount = None if colcount is None else _index("colcount", colcount, width, col)
        self._csr2csc = None if csr2csc is None else _index("csr2csc", csr2csc, count, col)
        self._csc2csr = None if csc2csr is None else _index("csc2csr", csc2csr, count, col)
        if not is_sorted:
            rows, columns, values = indices.sort(self.row(), self._col, self._value, height, width)
            if columns is not self._col:
                self._row, self._col, self._value = rows, columns, values
                self._csr2csc, self._csc2csr = None, None

    @classmethod
    def empty(cls) -> "SparseStorage":
        none = torch.empty([0], dtype=torch.int64, device="cpu")
        return SparseStorage(
            none, None, none, None, (0, 0), None, None, None, None, None, True, True
        )

    def _with(self, value: Tensor | None) -> "SparseStorage":
        height, width = self._sparse_sizes
        return SparseStorage(
            self._row,
            self._rowptr,
            self._col,
            value,
            (height, width),
            self._rowcount,
            self._colptr,
            self._colcount,
            self._csr2csc,
            self._csc2csr,
            True,
            True,
        )

    def _moved(self, how: str, device: torch.device, non_blocking: bool) -> "SparseStorage":
        height, width = self._sparse_sizes
        return SparseStorage(
            _moved(self._row, how, device, non_blocking),
            _moved(self._rowptr, how, device, non_blocking),
            _moved(self._col, how, device, non_blocking),
            _moved(self._value, how, device, non_blocking),
            (height, width),
            _moved(self._rowcount, how, device, non_blocking),
            _moved(self._colptr, how, device, non_blocking),
            _moved(self._colcount, how, device, non_blocking),
            _moved(self._csr2csc, how, device, non_blocking),
            _moved(self._csc2csr, how, device, non_blocking),
            True,
            True,
        )

    def has_row(self) -> bool:
        return self._row is not None

    def row(self) -> Tensor:
        row = self._row
        if row is None:
            rowptr = self._rowptr
            assert rowptr is not None
            row = indices.ptr2ind(rowptr, self._col.size(0))
            self._row = row
        return row

    def has_rowptr(self) -> bool:
        return self._rowptr is not None

    def rowptr(self) -> Tensor:
        rowptr = self._rowptr
        if rowptr is None:
            rowptr = indices.ind2ptr(self.row(), self._sparse_sizes[0])
            self._rowptr = rowptr
        return rowptr

    def col(self) -> Tensor:
        return self._col

    def has_value(self) -> bool:
        return self._value is not None

    def value(self) -> Tensor | None:
        return self._value

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> "SparseStorage":
        value = _value(value, self._col)
        if value is not None and get_layout(layout) == "csc":
            value = indices.values_at(value, self.csc2csr())
        self._value = value
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> "SparseStorage":
        return self.copy().set_value_(value, layout)

    def sparse_sizes(self) -> tuple[int, int]:
        return self._sparse_sizes

    def sparse_size(self, dim: int) -> int:
        return self._sparse_sizes[dim]

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> "SparseStorage":
        height, width = sparse_sizes
        count = self._col.size(0)
        old_height, old_width = self._sparse_sizes
        shrinks = height < old_height or width < old_width
        return SparseStorage(
            self.row() if shrinks else self._row,
            _resized(self._rowptr, height + 1, count),
            self._col,
            self._value,
            (height, width),
            _resized(self._rowcount, height, 0),
            _resized(self._colptr, width + 1, count),
            _resized(self._colcount, width, 0),
            self._csr2csc,
            self._csc2csr,
            True,
            not shrinks,
        )

    def sparse_reshape(self, num_rows: int, num_cols: int) -> "SparseStorage":
        old_height, old_width = self._sparse_sizes
        total = old_height * old_width
        height = total // max(num_cols, 1) if num_rows == -1 else num_rows
        width = total // max(num_rows, 1) if num_cols == -1 else num_cols
        if height * width != total or min(height, width) < 0:
            raise ValueError(
                f"sparse_reshape: {total} elements do not make {num_rows} x {num_cols}"
            )
        flat = self.row() * old_width + self._col
        row = flat.div(width, rounding_mode="floor")
        return SparseStorage(
            row,
            None,
            flat - row * width,
            self._value,
            (height, width),
            None,
            None,
            None,
            None,
            None,
            True,
            True,
        )

    def has_rowcount(self) -> bool:
        return self._rowcount is not None

    def rowcount(self) -> Tensor:
        rowcount = self._rowcount
        if rowcount is None:
            rowcount = self.rowptr().diff()
            self._rowcount = rowcount
        return rowcount

    def has_colptr(self) -> bool:
        return self._colptr is not None

    def colptr(self) -> Tensor:
        colptr = self._colptr
        if colptr is None:
            colptr = counts_to_ptr(self.colcount())
            self._colptr = colptr
        return colptr

    def has_colcount(self) -> bool:
        return self._colcount is not None

    def colcount(self) -> Tensor:
        colcount = self._colcount
        if colcount is None:
            colptr = self._colptr
            colcount = (
                indices.count(self._col, self._sparse_sizes[1]) if colptr is None else colptr.diff()
            )
            self._colcount = colcount
        return colcount

    def has_csr2csc(self) -> bool:
        return self._csr2csc is not None

    def csr2csc(self) -> Tensor:
        order = self._csr2csc
        if order is None:
            order = indices.order_of(self._col)
            self._csr2csc = order
        return order

    def has_csc2csr(self) -> bool:
        return self._csc2csr is not None

    def csc2csr(self) -> Tensor:
        places = self._csc2csr
        if places is None:
            places = inverse_permutation(self.csr2csc())
            self._csc2csr = places
        return places

    def is_coalesced(self) -> bool:
        return indices.is_ordered(self.rowptr(), self._col, self._sparse_sizes[1], True)

    def coalesce(self, reduce: str = "add") -> "SparseStorage":
        if self.is_coalesced():
            return self
        height, width = self._sparse_sizes
        rowptr, col, value = indices.merge(
            self.row(), self._col, self._value, height, width, reduce
        )
        return SparseStorage(
            None, rowptr, col, value, (height, width), None, None, None, None, None, True, True
        )

    def _fill(self, keys: list[str]) -> "SparseStorage":
        if "rowcount" in keys:
            self.rowcount()
        if "colcount" in keys:
            self.colcount()
        if "colptr" in keys:
            self.colptr()
        if "csr2csc" in keys:
            self.csr2csc()
        if "csc2csr" in keys:
            self.csc2csr()
        return self

    def fill_cache_(self) -> "SparseStorage":
        self.row()
        self.rowptr()
        return self._fill(["rowcount", "colptr", "colcount", "csr2csc", "csc2csr"])

    def clear_cache_(self) -> "SparseStorage":
        self._rowcount, self._colptr, self._colcount = None, None, None
        self._csr2csc, self._csc2csr = None, None
        return self

    def cached_keys(self) -> list[str]:
        names = ["rowcount", "colptr", "colcount", "csr2csc", "csc2csr"]
        fields = [self._rowcount, self._colptr, self._colcount, self._csr2csc, self._csc2csr]
        keys: list[str] = []
        for i, name in enumerate(names):
            if fields[i] is not None:
                keys.append(name)
        return keys

    def num_cached_keys(self) -> int:
        return len(self.cached_keys())

    def copy(self) -> "SparseStorage":
        if not torch.jit.is_scripting():
            return shallow_copy(self)
        return self._with(self._value)

    def clone(self) -> "SparseStorage":
        return self._moved("clone", self._col.device, False)

    def type(self, dtype: torch.dtype, non_blocking: bool = False) -> "SparseStorage":
        value = self._value
        if value is None or value.dtype == dtype:
            return self
        return self._with(value.to(dtype, non_blocking=non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseStorage":
        return self.type(tensor.dtype, non_blocking)

    def to_device(self, device: torch.device, non_blocking: bool = False) -> "SparseStorage":
        return self if device == self._col.device else self._moved("to", device, non_blocking)

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseStorage":
        return self.to_device(tensor.device, non_blocking)

    def cuda(self) -> "SparseStorage":
        return self if self._col.is_cuda else self.to_device(torch.device("cuda"), False)

    def pin_memory(self) -> "SparseStorage":
        return self._moved("pin", self._col.device, False)

    def is_pinned(self) -> bool:
        value = self._value
        return self._col.is_pinned() and (value is None or value.is_pinned())


script_class(SparseStorage, "torch_sparse.storage")
