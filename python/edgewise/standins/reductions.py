"""The functions of torch_scatter that pyg_lib or torch_sparse needs too."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index
from edgewise.dispatch.modes import skips_dispatch
from edgewise.ops.reduce import scatter as ops
from edgewise.ops.reduce import softmax as softmaxes
from edgewise.ops.sorting.order import as_sorted_index
from edgewise.standins import results
from edgewise.standins.gpu import products
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.groupings import ByIndex, ByPtr, aligned, spread_by_ptr
from edgewise.standins.registering import operator

_LINEAR = ("sum", "mean")


def _both(name: str) -> tuple[str, str]:
    return f"torch_scatter::{name}", f"pyg::{name}"


@operator("edgewise::reductions_scatter")
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the entries of `src` that share an index along `dim`, into `out` if that is given."""
    may_fuse = type(src) is not Tensor and out is None and reduce in (*_LINEAR, "add")
    if may_fuse and (fused := ops.scatter_deferred(src, index, dim, dim_size, reduce)) is not None:
        return fused
    fits = skips_dispatch(src, index) and src.shape[dim : dim + 1 or None] == index.shape
    if out is None and reduce in _LINEAR and fits:
        return ops.scatter(src, index, dim % src.ndim, dim_size, reduce)
    rows = ByIndex("scatter", src, index, dim, out, dim_size)
    return results.reduced("scatter", rows, src, reduce, out, "floor")


@operator("edgewise::reductions_scatter_sum", *_both("scatter_sum"))
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "sum")


@operator("edgewise::reductions_scatter_mean", *_both("scatter_mean"))
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mean")


@operator("edgewise::reductions_scatter_mul", *_both("scatter_mul"))
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mul")


@operator("edgewise::reductions_scatter_min", *_both("scatter_min"))
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    rows = ByIndex("scatter_min", src, index, dim, out, dim_size)
    return results.extreme("scatter_min", rows, src, "min", out, src.shape[dim])


@operator("edgewise::reductions_scatter_max", *_both("scatter_max"))
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    rows = ByIndex("scatter_max", src, index, dim, out, dim_size)
    return results.extreme("scatter_max", rows, src, "max", out, src.shape[dim])


@operator("edgewise::reductions_segment_coo")
@with_gpu_form(products.segment_coo, is_once_differentiable=True)
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last dimension of a sorted `index`."""
    index = as_sorted_index("segment_coo", index)
    rows = ByIndex("segment_coo", src, index, index.ndim - 1, out, dim_size)
    return results.reduced("segment_coo", rows, src, reduce, out)


@operator("edgewise::reductions_segment_sum_coo", *_both("segment_sum_coo"))
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


@operator("edgewise::reductions_segment_mean_coo", *_both("segment_mean_coo"))
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


@operator("edgewise::reductions_segment_min_coo", *_both("segment_min_coo"))
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    index = as_sorted_index("segment_coo", index)
    rows = ByIndex("segment_coo", src, index, index.ndim - 1, out, dim_size)
    return results.extreme("segment_coo", rows, src, "min", out, src.shape[index.ndim - 1])


@operator("edgewise::reductions_segment_max_coo", *_both("segment_max_coo"))
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    index = as_sorted_index("segment_coo", index)
    rows = ByIndex("segment_coo", src, index, index.ndim - 1, out, dim_size)
    return results.extreme("segment_coo", rows, src, "max", out, src.shape[index.ndim - 1])


@operator("edgewise::reductions_gather_coo", *_both("gather_coo"))
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    dim = as_index("gather_coo", "index", index).ndim - 1
    return results.written("gather_coo", out, ops.gather(src, index, dim))


@operator("edgewise::reductions_segment_csr")
@with_gpu_form(products.segment_csr, is_once_differentiable=True)
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces the ranges that `indptr` describes along its last dimension. `out` is overwritten."""
    rows = ByPtr("segment_csr", src, indptr)
    return results.written(
        "segment_csr", out, results.reduced("segment_csr", rows, src, reduce, None)
    )


@operator("edgewise::reductions_segment_mean_csr", *_both("segment_mean_csr"))
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


@operator("edgewise::reductions_gather_csr", *_both("gather_csr"))
@with_gpu_form(products.gather_csr, is_once_differentiable=True)
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Rows of `out` that lie in no range keep what they hold."""
    if out is None:
        return spread_by_ptr("gather_csr", src, indptr, None)
    length = out.size(indptr.ndim - 1)
    spread = spread_by_ptr("gather_csr", src, indptr, length)
    results.check_out("gather_csr", out, spread)
    if indptr.numel() == 0:
        return out
    rows = torch.arange(length, device=indptr.device)
    is_covered = (rows >= indptr[..., :1]) & (rows < indptr[..., -1:])
    return out.copy_(
        torch.where(is_covered[(..., *[None] * (out.ndim - indptr.ndim))], spread, out)
    )


@operator("edgewise::reductions_scatter_std")
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    rows = ByIndex("scatter_std", src, index, dim, out, dim_size)
    floats = src.to(torch.result_type(src, 1.0))
    return results.written("scatter_std", out, rows.reduce(floats, "std", correction=int(unbiased)))


@operator("edgewise::reductions_scatter_softmax")
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    index, dim = aligned("scatter_softmax", src, index, dim)
    return softmaxes.softmax(src, index, None, dim_size, dim)


@operator("edgewise::reductions_scatter_log_softmax")
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    index, dim = aligned("scatter_log_softmax", src, index, dim)
    return softmaxes.log_softmax(src, index, None, dim_size, dim)
