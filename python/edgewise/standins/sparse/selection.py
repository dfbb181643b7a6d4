"""Parts of a SparseTensor, and its transpose."""

from torch import Tensor

from edgewise.standins.sparse import indices
from edgewise.standins.sparse.storage import SparseStorage, get_layout
from edgewise.standins.sparse.tensor import SparseTensor, from_csr


def as_dim(src: SparseTensor, dim: int) -> int:
    if not -src.dim() <= dim < src.dim():
        raise IndexError(f"dim is {dim}, but the SparseTensor has {src.dim()} dimensions")
    return dim % src.dim()


def _submatrix(src: SparseTensor, rows: Tensor | None, columns: Tensor | None) -> SparseTensor:
    rowptr, col, value = src.csr()
    width = src.sparse_size(1)
    rowptr, col, positions = indices.submatrix(rowptr, col, width, rows, columns)
    return from_csr(
        rowptr,
        col,
        indices.values_at(value, positions),
        width if columns is None else columns.size(0),
    )


def index_select(src: SparseTensor, dim: int, idx: Tensor) -> SparseTensor:
    dim = as_dim(src, dim)
    if dim < 2:
        return _submatrix(src, idx if dim == 0 else None, idx if dim == 1 else None)
    return src.set_value(src._values(None).index_select(dim - 1, idx), "coo")


def index_select_nnz(src: SparseTensor, idx: Tensor, layout: str | None = None) -> SparseTensor:
    positions = src.storage.csr2csc()[idx] if get_layout(layout) == "csc" else idx
    row, col, value = src.coo()
    height, width = src.sparse_sizes()
    chosen = None if value is None else value[positions]
    return SparseTensor(row[positions], None, col[positions], chosen, (height, width), False, True)


def masked_select(src: SparseTensor, dim: int, mask: Tensor) -> SparseTensor:
    if mask.dim() != 1 or mask.size(0) != src.size(as_dim(src, dim)):
        raise ValueError(f"masked_select: the mask must have {src.size(dim)} entries")
    return index_select(src, dim, mask.nonzero().view(-1))


def masked_select_nnz(src: SparseTensor, mask: Tensor, layout: str | None = None) -> SparseTensor:
    if get_layout(layout) == "csc":
        mask = mask[src.storage.csc2csr()]
    rowptr, col, value = src.csr()
    rowptr, col, positions = indices.masked(rowptr, col, mask)
    return from_csr(rowptr, col, indices.values_at(value, positions), src.sparse_size(1))


def narrow(src: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    dim = as_dim(src, dim)
    start = start + src.size(dim) if start < 0 else start
    if start < 0 or length < 0 or start + length > src.size(dim):
        raise IndexError(f"narrow: {length} from {start} do not fit a size of {src.size(dim)}")
    if dim > 1:
        return src.set_value(src._values(None).narrow(dim - 1, start, length), "coo")
    rowptr, col, value = src.csr()
    if dim == 1:
        rowptr, col, positions = indices.masked(
            rowptr, col, (col >= start) & (col < start + length)
        )
        return from_csr(rowptr, col - start, indices.values_at(value, positions), length)
    begin, end = int(rowptr[start]), int(rowptr[start + length])
    part = None if value is None else value[begin:end]
    return from_csr(
        rowptr[start : start + length + 1] - begin, col[begin:end], part, src.sparse_size(1)
    )


def narrow_diag(src: SparseTensor, start: tuple[int, int], length: tuple[int, int]) -> SparseTensor:
    """One block of a block-diagonal matrix."""
    top, left, height, width = start[0], start[1], length[0], length[1]
    rowptr, col, value = narrow(src, 0, top, height).csr()
    return from_csr(rowptr, col - int(left), value, int(width))


def select(src: SparseTensor, dim: int, idx: int) -> SparseTensor:
    return narrow(src, dim, idx, 1)


def permute(src: SparseTensor, perm: Tensor) -> SparseTensor:
    if not src.is_quadratic():
        raise ValueError("permute: the matrix must be square")
    return _submatrix(src, perm, perm)


def t(src: SparseTensor) -> SparseTensor:
    old = src.storage
    height, width = old.sparse_sizes()
    order = old._csr2csc
    if order is None:
        colptr, row, order = indices.transposed(old.rowptr(), old.col(), width)
        old._csr2csc, old._colptr = order, colptr
    else:
        colptr, row = old.colptr(), indices.rows_of(old.row(), order)
    value = indices.values_at(old.value(), order)
    return src.from_storage(
        SparseStorage(
            None,
            colptr,
            row,
            value,
            (width, height),
            old._colcount,
            old._rowptr,
            old._rowcount,
            old._csc2csr,
            order,
            True,
            True,
        )
    )
