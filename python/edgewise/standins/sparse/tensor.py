"""SparseTensor's own methods. `torch_sparse` attaches the functions of the other modules to it."""

import torch
from torch import Tensor

from edgewise.standins.publishing import script_class
from edgewise.standins.sparse import indices
from edgewise.standins.sparse.storage import SparseStorage


class SparseTensor:
    storage: SparseStorage

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        self.storage = SparseStorage(
            row,
            rowptr,
            col,
            value,
            sparse_sizes,
            None,
            None,
            None,
            None,
            None,
            is_sorted,
            trust_data,
        )

    @classmethod
    def from_storage(cls, storage: SparseStorage) -> "SparseTensor":
        if not torch.jit.is_scripting():
            blank = object.__new__(SparseTensor)
            blank.storage = storage.copy()
            return blank
        height, width = storage.sparse_sizes()
        out = SparseTensor(
            storage._row, storage._rowptr, storage._col, None, (height, width), True, True
        )
        out.storage = storage.copy()
        return out

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> "SparseTensor":
        return SparseTensor(
            edge_index[0], None, edge_index[1], edge_attr, sparse_sizes, is_sorted, trust_data
        )

    @classmethod
    def from_dense(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        index = (mat if mat.dim() == 2 else (mat != 0).flatten(2).any(2)).nonzero().t()
        row, col = index[0], index[1]
        value = mat[row, col] if has_value else None
        return SparseTensor(row, None, col, value, (mat.size(0), mat.size(1)), True, True)

    @classmethod
    def from_torch_sparse_coo_tensor(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        mat = mat.coalesce()
        index, value = mat.indices(), mat.values() if has_value else None
        return SparseTensor(index[0], None, index[1], value, (mat.size(0), mat.size(1)), True, True)

    @classmethod
    def from_torch_sparse_csr_tensor(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        value = mat.values() if has_value else None
        return SparseTensor(
            None,
            mat.crow_indices(),
            mat.col_indices(),
            value,
            (mat.size(0), mat.size(1)),
            True,
            True,
        )

    @classmethod
    def eye(
        cls,
        M: int,
        N: int | None = None,
        has_value: bool = True,
        dtype: torch.dtype | None = None,
        device: torch.device | None = None,
        fill_cache: bool = False,
    ) -> "SparseTensor":
        width = M if N is None else N
        count = min(M, width)
        index, rowptr = (
            torch.arange(count, device=device),
            torch.arange(M + 1, device=device).clamp(max=count),
        )
        value = torch.ones(count, dtype=dtype, device=device) if has_value else None
        out = SparseTensor(index, rowptr, index, value, (M, width), True, True)
        return out.fill_cache_() if fill_cache else out

    def copy(self) -> "SparseTensor":
        return self.from_storage(self.storage)

    def clone(self) -> "SparseTensor":
        return self.from_storage(self.storage.clone())

    def type(self, dtype: torch.dtype, non_blocking: bool = False) -> "SparseTensor":
        value = self.storage.value()
        if value is None or value.dtype == dtype:
            return self
        return self.from_storage(self.storage.type(dtype, non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseTensor":
        return self.type(tensor.dtype, non_blocking)

    def to_device(self, device: torch.device, non_blocking: bool = False) -> "SparseTensor":
        if device == self.device():
            return self
        return self.from_storage(self.storage.to_device(device, non_blocking))

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseTensor":
        return self.to_device(tensor.device, non_blocking)

    def coo(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.storage.row(), self.storage.col(), self.storage.value()

    def csr(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.storage.rowptr(), self.storage.col(), self.storage.value()

    def csc(self) -> tuple[Tensor, Tensor, Tensor | None]:
        order = self.storage.csr2csc()
        row = indices.rows_of(self.storage.row(), order)
        return self.storage.colptr(), row, indices.values_at(self.storage.value(), order)

    def has_value(self) -> bool:
        return self.storage.has_value()

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> "SparseTensor":
        self.storage.set_value_(value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> "SparseTensor":
        return self.copy().set_value_(value, layout)

    def sparse_sizes(self) -> tuple[int, int]:
        return self.storage.sparse_sizes()

    def sparse_size(self, dim: int) -> int:
        return self.storage.sparse_size(dim)

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> "SparseTensor":
        return self.from_storage(self.storage.sparse_resize(sparse_sizes))

    def sparse_reshape(self, num_rows: int, num_cols: int) -> "SparseTensor":
        return self.from_storage(self.storage.sparse_reshape(num_rows, num_cols))

    def is_coalesced(self) -> bool:
        return self.storage.is_coalesced()

    def coalesce(self, reduce: str = "sum") -> "SparseTensor":
        return self.from_storage(self.storage.coalesce(reduce))

    def fill_cache_(self) -> "SparseTensor":
        self.storage.fill_cache_()
        return self

    def clear_cache_(self) -> "SparseTensor":
        self.storage.clear_cache_()
        return self

    def __eq__(self, other: "SparseTensor") -> bool:  # type: ignore[override]
        if not isinstance(other, SparseTensor) or self.sizes() != other.sizes():
            return False
        rowptr, col, value = self.csr()
        other_rowptr, other_col, other_value = other.csr()
        if not (rowptr.equal(other_rowptr) and col.equal(other_col)):
            return False
        if value is None or other_value is None:
            return value is None and other_value is None
        return value.equal(other_value)

    def fill_value_(self, fill_value: float, dtype: torch.dtype | None = None) -> "SparseTensor":
        return self.set_value_(
            torch.full([self.nnz()], fill_value, dtype=dtype, device=self.device()), "coo"
        )

    def fill_value(self, fill_value: float, dtype: torch.dtype | None = None) -> "SparseTensor":
        return self.copy().fill_value_(fill_value, dtype)

    def sizes(self) -> list[int]:
        height, width = self.sparse_sizes()
        value = self.storage.value()
        return [height, width] if value is None else [height, width] + list(value.shape)[1:]  # noqa: RUF005

    def size(self, dim: int) -> int:
        return self.sizes()[dim]

    def dim(self) -> int:
        return len(self.sizes())

    def nnz(self) -> int:
        return self.storage.col().size(0)

    def numel(self) -> int:
        value = self.storage.value()
        return self.nnz() if value is None else value.numel()

    def density(self) -> float:
        return self.nnz() / max(self.sparse_size(0) * self.sparse_size(1), 1)

    def sparsity(self) -> float:
        return 1 - self.density()

    def avg_row_length(self) -> float:
        return self.nnz() / self.sparse_size(0)

    def avg_col_length(self) -> float:
        return self.nnz() / self.sparse_size(1)

    def _offsets(self) -> Tensor:
        return (self.storage.row() - self.storage.col()).abs()

    def bandwidth(self) -> int:
        return int(self._offsets().max()) if self.nnz() > 0 else 0

    def avg_bandwidth(self) -> float:
        return int(self._offsets().sum()) / max(self.nnz(), 1)

    def bandwidth_proportion(self, bandwidth: int) -> float:
        return int((self._offsets() <= bandwidth).sum()) / max(self.nnz(), 1)

    def is_quadratic(self) -> bool:
        return self.sparse_size(0) == self.sparse_size(1)

    def is_symmetric(self) -> bool:
        if not self.is_quadratic():
            return False
        merged = self
        if not self.is_coalesced():
            merged = self.set_value(self._values(None), "coo").coalesce("sum")
        colptr, row, value = merged.csc()
        size = self.sparse_size(0)
        return merged == SparseTensor(None, colptr, row, value, (size, size), True, True)

    def to_symmetric(self, reduce: str = "sum") -> "SparseTensor":
        size = max(self.sparse_size(0), self.sparse_size(1))
        row, col, value = self.coo()
        rowptr, columns, merged = indices.symmetric(row, col, value, size, reduce)
        return SparseTensor(None, rowptr, columns, merged, (size, size), True, True)

    def detach_(self) -> "SparseTensor":
        value = self.storage.value()
        if value is not None:
            value.detach_()
        return self

    def detach(self) -> "SparseTensor":
        value = self.storage.value()
        return self.set_value(None if value is None else value.detach(), "coo")

    def requires_grad(self) -> bool:
        value = self.storage.value()
        return value is not None and value.requires_grad

    def requires_grad_(
        self, requires_grad: bool = True, dtype: torch.dtype | None = None
    ) -> "SparseTensor":
        if requires_grad and not self.has_value():
            self.fill_value_(1.0, dtype)
        value = self.storage.value()
        if value is not None:
            value.requires_grad_(requires_grad)
        return self

    def pin_memory(self) -> "SparseTensor":
        return self.from_storage(self.storage.pin_memory())

    def is_pinned(self) -> bool:
        return self.storage.is_pinned()

    def device(self) -> torch.device:
        return self.storage.col().device

    def cpu(self) -> "SparseTensor":
        return self.to_device(torch.device("cpu"), False)

    def cuda(self) -> "SparseTensor":
        return self.from_storage(self.storage.cuda())

    def is_cuda(self) -> bool:
        return self.storage.col().is_cuda

    def dtype(self) -> torch.dtype:
        value = self.storage.value()
        return torch.float32 if value is None else value.dtype

    def is_floating_point(self) -> bool:
        value = self.storage.value()
        return value is None or value.is_floating_point()

    def _values(self, dtype: torch.dtype | None) -> Tensor:
        """An entry without a value counts as a one of that dtype."""
        value = self.storage.value()
        return torch.ones(self.nnz(), dtype=dtype, device=self.device()) if value is None else value

    def to_dense(self, dtype: torch.dtype | None = None) -> Tensor:
        """Repeated entries add up, as they do in a product."""
        height, width = self.sparse_sizes()
        indices.extent("col", self.storage.col(), width, False)
        positions = self.storage.row() * width + self.storage.col()
        return indices.added_up(self._values(dtype), positions, height * width).view(self.sizes())

    def to_torch_sparse_coo_tensor(self, dtype: torch.dtype | None = None) -> Tensor:
        index = torch.stack([self.storage.row(), self.storage.col()])
        return torch.sparse_coo_tensor(
            index, self._values(dtype), self.sizes(), device=self.device()
        )

    def to_torch_sparse_csr_tensor(self, dtype: torch.dtype | None = None) -> Tensor:
        return torch.sparse_csr_tensor(
            self.storage.rowptr(),
            self.storage.col(),
            self._values(dtype),
            self.sizes(),
            device=self.device(),
        )

    def to_torch_sparse_csc_tensor(self, dtype: torch.dtype | None = None) -> Tensor:
        colptr, row, value = self.csc()
        return torch.sparse_csc_tensor(
            colptr,
            row,
            self._values(dtype) if value is None else value,
            self.sizes(),
            device=self.device(),
        )

    def bfloat16(self) -> "SparseTensor":
        return self.type(torch.bfloat16, False)

    def byte(self) -> "SparseTensor":
        return self.type(torch.uint8, False)

    def char(self) -> "SparseTensor":
        return self.type(torch.int8, False)

    def half(self) -> "SparseTensor":
        return self.type(torch.float16, False)

    def double(self) -> "SparseTensor":
        return self.type(torch.float64, False)

    def short(self) -> "SparseTensor":
        return self.type(torch.int16, False)

    def long(self) -> "SparseTensor":
        return self.type(torch.int64, False)

    # These come last, since they hide the types of the same names.
    def bool(self) -> "SparseTensor":
        return self.type(torch.bool, False)

    def float(self) -> "SparseTensor":
        return self.type(torch.float32, False)

    def int(self) -> "SparseTensor":
        return self.type(torch.int32, False)


script_class(SparseTensor, "torch_sparse.tensor")


def from_csr(rowptr: Tensor, col: Tensor, value: Tensor | None, width: int) -> SparseTensor:
    return SparseTensor(None, rowptr, col, value, (rowptr.size(0) - 1, width), True, True)
