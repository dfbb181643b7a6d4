"""The functions of torch_scatter, most of which pyg_lib has too."""

from math import inf

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index
from edgewise.dispatch.modes import is_eager_cpu, skips_dispatch
from edgewise.ops.reduce import scatter as ops
from edgewise.ops.reduce import softmax as softmaxes
from edgewise.standins import grouped
from edgewise.standins.publishing import operator

_LINEAR = ("sum", "mean")


def _both(name: str) -> tuple[str, str]:
    return f"torch_scatter::{name}", f"pyg::{name}"


@operator()
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the entries of `src` that share an index along `dim`, into `out` if that is given."""
    fits = skips_dispatch(src, index) and src.shape[dim : dim + 1 or None] == index.shape
    if out is None and reduce in _LINEAR and fits:
        return ops.scatter(src, index, dim % src.ndim, dim_size, reduce)
    rows = grouped.by_index("scatter", src, index, dim, out, dim_size)
    return grouped.reduced("scatter", rows, src, reduce, out, "floor")


@operator(*_both("scatter_sum"))
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "sum")


@operator(*_both("scatter_mean"))
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mean")


@operator(*_both("scatter_mul"))
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mul")


@operator(*_both("scatter_min"))
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    rows = grouped.by_index("scatter_min", src, index, dim, out, dim_size)
    return grouped.extreme("scatter_min", rows, src, "min", out, src.shape[dim])


@operator(*_both("scatter_max"))
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    rows = grouped.by_index("scatter_max", src, index, dim, out, dim_size)
    return grouped.extreme("scatter_max", rows, src, "max", out, src.shape[dim])


@operator()
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last dimension of a sorted `index`."""
    rows = grouped.by_sorted_index("segment_coo", src, index, out, dim_size)
    return grouped.reduced("segment_coo", rows, src, reduce, out)


@operator(*_both("segment_sum_coo"))
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


@operator(*_both("segment_mean_coo"))
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


@operator(*_both("segment_min_coo"))
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    rows = grouped.by_sorted_index("segment_coo", src, index, out, dim_size)
    return grouped.extreme("segment_coo", rows, src, "min", out, src.shape[index.ndim - 1])


@operator(*_both("segment_max_coo"))
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    rows = grouped.by_sorted_index("segment_coo", src, index, out, dim_size)
    return grouped.extreme("segment_coo", rows, src, "max", out, src.shape[index.ndim - 1])


@operator(*_both("gather_coo"))
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    dim = as_index("gather_coo", "index", index).ndim - 1
    return grouped.written("gather_coo", out, ops.gather(src, index, dim))


@operator()
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces the ranges that `indptr` describes along its last dimension. `out` is overwritten."""
    rows = grouped.by_ptr("segment_csr", src, indptr)
    return grouped.written(
        "segment_csr", out, grouped.reduced("segment_csr", rows, src, reduce, None)
    )


@operator("torch_scatter::segment_sum_csr")
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


@operator(*_both("segment_mean_csr"))
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


@operator("torch_scatter::segment_min_csr")
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    result, arg = grouped.by_ptr("segment_csr", src, indptr)(src, "min", return_arg=True)
    return grouped.written("segment_csr", out, result), arg


@operator("torch_scatter::segment_max_csr")
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    result, arg = grouped.by_ptr("segment_csr", src, indptr)(src, "max", return_arg=True)
    return grouped.written("segment_csr", out, result), arg


@operator(*_both("gather_csr"))
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Rows of `out` that lie in no range keep what they hold."""
    if out is None:
        return grouped.spread_by_ptr("gather_csr", src, indptr, None)
    length = out.size(indptr.ndim - 1)
    spread = grouped.spread_by_ptr("gather_csr", src, indptr, length)
    grouped.check_out("gather_csr", out, spread)
    if indptr.numel() == 0:
        return out
    rows = torch.arange(length, device=indptr.device)
    is_covered = (rows >= indptr[..., :1]) & (rows < indptr[..., -1:])
    return out.copy_(
        torch.where(is_covered[(..., *[None] * (out.ndim - indptr.ndim))], spread, out)
    )


@operator()
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    rows = grouped.by_index("scatter_std", src, index, dim, out, dim_size)
    floats = src.to(torch.result_type(src, 1.0))
    return grouped.written("scatter_std", out, rows(floats, "std", correction=int(unbiased)))


def logsumexp_or(src: Tensor, rows: grouped.Reducer, empty: Tensor | float) -> Tensor:
    """Tells empty groups from those of only -inf, which takes counting only if there are either."""
    result = rows(src, "logsumexp")
    if is_eager_cpu(result) and not (result == -inf).any():
        return result
    return torch.where(grouped.counted(rows, src) == 0, empty, result)


@operator()
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty group gives 0. What `out` holds is one more term of its group."""
    rows = grouped.by_index("scatter_logsumexp", src, index, dim, out, dim_size)
    if out is None:
        return logsumexp_or(src, rows, 0.0)
    return grouped.written("scatter_logsumexp", out, rows(src, "logsumexp").logaddexp(out.clone()))


@operator()
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    index, dim = grouped.aligned("scatter_softmax", src, index, dim)
    return softmaxes.softmax(src, index, None, dim_size, dim)


@operator()
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    index, dim = grouped.aligned("scatter_log_softmax", src, index, dim)
    return softmaxes.log_softmax(src, index, None, dim_size, dim)
