"""The reductions and softmaxes that pyg_lib has alone, or otherwise than torch_scatter."""

from torch import Tensor

from edgewise.dispatch.checks import as_dim, as_reduce
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.ops.reduce import softmax
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.normalizing import SoftmaxBackward
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS
from edgewise.standins import reductions, results
from edgewise.standins.gpu import products
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.groupings import ByIndex, ByPtr
from edgewise.standins.registering import operator


@operator("edgewise::library_ops_softmax_csr", "pyg::softmax_csr")
def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    ptr = ptr.flatten() if ptr.shape[:-1].numel() == 1 else ptr
    return softmax.softmax(src, ptr=ptr, dim=dim)


@operator("edgewise::library_ops_softmax_csr_backward", "pyg::softmax_csr_backward")
def softmax_csr_backward(out: Tensor, out_grad: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    groups = Groups(ptr, True, as_dim("softmax_csr", dim, out.ndim))
    return cast(
        SoftmaxBackward(
            full_precision(out_grad), full_precision(out), groups, ptr.shape[0] - 1
        ).run(),
        out.dtype,
    )


@operator("edgewise::library_ops_segment_csr")
@with_gpu_form(products.segment_csr, is_once_differentiable=True)
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Unlike torch_scatter's, it takes in what `out` holds, except for a mean."""
    if as_reduce("segment_csr", reduce, BASIC_REDUCTIONS[:4]) == "mean":
        return reductions.segment_mean_csr(src, indptr, out)
    return results.reduced("segment_csr", ByPtr("segment_csr", src, indptr), src, reduce, out)


@operator("edgewise::library_ops_segment_sum_csr", "pyg::segment_sum_csr")
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out)


@operator("edgewise::library_ops_segment_min_csr", "pyg::segment_min_csr")
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    rows = ByPtr("segment_csr", src, indptr)
    return results.extreme("segment_csr", rows, src, "min", out, src.shape[indptr.ndim - 1])


@operator("edgewise::library_ops_segment_max_csr", "pyg::segment_max_csr")
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    rows = ByPtr("segment_csr", src, indptr)
    return results.extreme("segment_csr", rows, src, "max", out, src.shape[indptr.ndim - 1])


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None, eps: float = 1e-12
) -> Tensor:
    return reductions.scatter_log_softmax(src, index, dim, eps, dim_size)


@operator("edgewise::library_ops_scatter_logsumexp")
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty group gives 0, or keeps what `out` holds."""
    rows = ByIndex("scatter_logsumexp", src, index, dim, out, dim_size)
    return results.written(
        "scatter_logsumexp", out, results.logsumexp_or(src, rows, 0.0 if out is None else out)
    )
