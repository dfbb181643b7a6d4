"""A SparseTensor's reductions, apart from the code that needs the builtins of these names."""

from torch import Tensor

from edgewise.standins.reductions import scatter, segment_csr
from edgewise.standins.sparse.tensor import SparseTensor


def reduction(src: SparseTensor, dim: int | None = None, reduce: str = "sum") -> Tensor:
    """Reduces the entries, where those without a value count as ones."""
    if reduce not in ["sum", "add", "mean", "min", "max"]:
        raise ValueError(f"reduce is {reduce}, but it must be sum, mean, min or max")
    value = src._values(src.dtype())
    along = 0 if dim is None else dim + src.dim() if dim < 0 else dim
    if not src.has_value() and reduce in ["mean", "min", "max"] and 0 <= along < 2:
        # The real package gives 1 for a row without entries too.
        shape: list[int] = [] if dim is None else [src.sparse_size(1 - along)]
        return value.new_ones(shape)
    if dim is not None and along == 0:
        return scatter(value, src.storage.col(), 0, None, src.sparse_size(1), reduce)
    if along == 1:
        return segment_csr(value, src.storage.rowptr(), None, reduce)
    if along < 0 or along >= src.dim():
        raise IndexError(f"dim is out of range for {src.dim()} dimensions")
    dims = list(range(value.dim())) if dim is None else [along - 1]
    if reduce == "min" or reduce == "max":
        return value.amin(dims) if reduce == "min" else value.amax(dims)
    return value.mean(dims) if reduce == "mean" else value.sum(dims)


def sum(src: SparseTensor, dim: int | None = None) -> Tensor:
    return reduction(src, dim, "sum")


def mean(src: SparseTensor, dim: int | None = None) -> Tensor:
    return reduction(src, dim, "mean")


def min(src: SparseTensor, dim: int | None = None) -> Tensor:
    return reduction(src, dim, "min")


def max(src: SparseTensor, dim: int | None = None) -> Tensor:
    return reduction(src, dim, "max")
