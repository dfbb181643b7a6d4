"""The functions of pyg_lib.ops that no other package has in the same form."""

from collections.abc import Callable

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_choice, as_dim, as_reduce
from edgewise.dispatch.composite import parts_of
from edgewise.dispatch.dtypes import INDEX_DTYPES, cast, full_precision
from edgewise.ops.matmul import functions as matmul
from edgewise.ops.reduce import softmax
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.normalizing import SoftmaxBackward
from edgewise.ops.reduce.scatter import BASIC_REDUCTIONS, gather
from edgewise.ops.sorting import functions as sort
from edgewise.ops.spline import functions as spline
from edgewise.ops.spline.basis import Basis, BasisBackward
from edgewise.ops.spline.weighting import Weighting
from edgewise.standins import geometry, grouped, reductions
from edgewise.standins.publishing import operator

_SAMPLED: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
}


@operator("pyg::segment_matmul")
def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    return matmul.segment_matmul(inputs, ptr, other, bias)


@operator("pyg::grouped_matmul")
def grouped_matmul(
    inputs: list[Tensor], others: list[Tensor], biases: list[Tensor] | None = None
) -> list[Tensor]:
    return matmul.grouped_matmul(inputs, others, biases)


@operator("pyg::sampled_op")
def sampled_op(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None, op: str
) -> Tensor:
    left = left if left_index is None else gather(left, left_index)
    right = right if right_index is None else gather(right, right_index)
    if left.shape != right.shape:
        raise ValueError(
            f"sampled_{op}: the two sides are {list(left.shape)} and {list(right.shape)}"
        )
    return _SAMPLED[as_choice("sampled_op", "op", op, _SAMPLED)](left, right)


def sampled_add(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "add")


def sampled_sub(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "sub")


def sampled_mul(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "mul")


def sampled_div(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return sampled_op(left, right, left_index, right_index, "div")


@operator("pyg::index_sort")
def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """PyG calls it in place of `Tensor.sort`, so it takes and returns whatever that does."""
    if type(inputs) is Tensor and inputs.ndim == 1 and inputs.dtype in INDEX_DTYPES:
        return torch.return_types.sort(sort.index_sort(inputs))
    return torch.sort(inputs, stable=True)


@operator("pyg::softmax_csr")
def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    ptr = ptr.flatten() if ptr.shape[:-1].numel() == 1 else ptr
    return softmax.softmax(src, ptr=ptr, dim=dim)


@operator("pyg::softmax_csr_backward")
def softmax_csr_backward(out: Tensor, out_grad: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    groups = Groups(ptr, True, as_dim("softmax_csr", dim, out.ndim))
    return cast(
        SoftmaxBackward(
            full_precision(out_grad), full_precision(out), groups, ptr.shape[0] - 1
        ).run(),
        out.dtype,
    )


@operator()
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Unlike torch_scatter's, it takes in what `out` holds, except for a mean."""
    if as_reduce("segment_csr", reduce, BASIC_REDUCTIONS[:4]) == "mean":
        return reductions.segment_mean_csr(src, indptr, out)
    return grouped.reduced(
        "segment_csr", grouped.by_ptr("segment_csr", src, indptr), src, reduce, out
    )


@operator("pyg::segment_sum_csr")
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out)


@operator("pyg::segment_min_csr")
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    rows = grouped.by_ptr("segment_csr", src, indptr)
    return grouped.extreme("segment_csr", rows, src, "min", out, src.shape[indptr.ndim - 1])


@operator("pyg::segment_max_csr")
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    rows = grouped.by_ptr("segment_csr", src, indptr)
    return grouped.extreme("segment_csr", rows, src, "max", out, src.shape[indptr.ndim - 1])


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None, eps: float = 1e-12
) -> Tensor:
    return reductions.scatter_log_softmax(src, index, dim, eps, dim_size)


@operator()
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty group gives 0, or keeps what `out` holds."""
    rows = grouped.by_index("scatter_logsumexp", src, index, dim, out, dim_size)
    return grouped.written(
        "scatter_logsumexp", out, reductions.logsumexp_or(src, rows, 0.0 if out is None else out)
    )


@operator("pyg::spline_basis")
def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    return spline.spline_basis(pseudo, kernel_size, is_open_spline, degree)


@operator("pyg::spline_basis_backward")
def spline_basis_backward(
    grad_basis: Tensor, pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> Tensor:
    (grad,) = parts_of(
        BasisBackward(Basis(pseudo, kernel_size, is_open_spline.bool(), degree), grad_basis).run()
    )
    return grad


@operator("pyg::spline_weighting")
def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    return spline.spline_weighting(x, weight, basis, weight_index)


@operator("pyg::spline_weighting_backward_x")
def spline_weighting_backward_x(
    grad_out: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor
) -> Tensor:
    return Weighting(weight_index, weight.shape[0], None, weight, basis, grad_out).run()


@operator("pyg::spline_weighting_backward_weight")
def spline_weighting_backward_weight(
    grad_out: Tensor, x: Tensor, basis: Tensor, weight_index: Tensor, kernel_size: int
) -> Tensor:
    return Weighting(weight_index, kernel_size, x, None, basis, grad_out).run()


@operator("pyg::spline_weighting_backward_basis")
def spline_weighting_backward_basis(
    grad_out: Tensor, x: Tensor, weight: Tensor, weight_index: Tensor
) -> Tensor:
    return Weighting(weight_index, weight.shape[0], x, weight, None, grad_out).run()


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return geometry.knn(x, y, ptr_x, ptr_y, k, cosine)


def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    return geometry.radius(x, y, ptr_x, ptr_y, r, max_num_neighbors, num_workers, ignore_same_index)
