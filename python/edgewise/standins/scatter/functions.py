"""The functions in which torch_scatter differs from pyg_lib, or that it alone has."""

from torch import Tensor

from edgewise.standins import results
from edgewise.standins.groupings import ByIndex, ByPtr
from edgewise.standins.reductions import segment_csr
from edgewise.standins.registering import operator


@operator("edgewise::reductions_segment_sum_csr", "torch_scatter::segment_sum_csr")
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


@operator("edgewise::reductions_segment_min_csr", "torch_scatter::segment_min_csr")
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    result, arg = ByPtr("segment_csr", src, indptr).reduce_arg(src, "min")
    return results.written("segment_csr", out, result), arg


@operator("edgewise::reductions_segment_max_csr", "torch_scatter::segment_max_csr")
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    result, arg = ByPtr("segment_csr", src, indptr).reduce_arg(src, "max")
    return results.written("segment_csr", out, result), arg


@operator("edgewise::reductions_scatter_logsumexp")
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty group gives 0. What `out` holds is one more term of its group."""
    rows = ByIndex("scatter_logsumexp", src, index, dim, out, dim_size)
    if out is None:
        return results.logsumexp_or(src, rows, 0.0)
    return results.written(
        "scatter_logsumexp", out, rows.reduce(src, "logsumexp").logaddexp(out.clone())
    )


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`: a vector lies along `dim`, and anything else leads."""
    before = dim % other.dim() if src.dim() == 1 else 0
    after = other.dim() - before - src.dim()
    return src.view([1] * before + list(src.shape) + [1] * after).expand_as(other)
