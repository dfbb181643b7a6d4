"""pyg_lib's B-splines, and their gradients as operators."""

from torch import Tensor

from edgewise.dispatch.composite import parts_of
from edgewise.ops.spline import functions as spline
from edgewise.ops.spline.basis import Basis, BasisBackward
from edgewise.ops.spline.weighting import Weighting
from edgewise.standins.gpu import products
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.registering import operator


@operator("edgewise::library_ops_spline_basis", "pyg::spline_basis")
@with_gpu_form(products.spline_basis, is_once_differentiable=True)
def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    return spline.spline_basis(pseudo, kernel_size, is_open_spline, degree)


@operator("edgewise::library_ops_spline_basis_backward", "pyg::spline_basis_backward")
def spline_basis_backward(
    grad_basis: Tensor, pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> Tensor:
    (grad,) = parts_of(
        BasisBackward(Basis(pseudo, kernel_size, is_open_spline.bool(), degree), grad_basis).run()
    )
    return grad


@operator("edgewise::library_ops_spline_weighting", "pyg::spline_weighting")
@with_gpu_form(products.spline_weighting, is_once_differentiable=True)
def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    return spline.spline_weighting(x, weight, basis, weight_index)


@operator("edgewise::library_ops_spline_weighting_backward_x", "pyg::spline_weighting_backward_x")
def spline_weighting_backward_x(
    grad_out: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor
) -> Tensor:
    return Weighting(weight_index, weight.shape[0], None, weight, basis, grad_out).run()


@operator(
    "edgewise::library_ops_spline_weighting_backward_weight",
    "pyg::spline_weighting_backward_weight",
)
def spline_weighting_backward_weight(
    grad_out: Tensor, x: Tensor, basis: Tensor, weight_index: Tensor, kernel_size: int
) -> Tensor:
    return Weighting(weight_index, kernel_size, x, None, basis, grad_out).run()


@operator(
    "edgewise::library_ops_spline_weighting_backward_basis", "pyg::spline_weighting_backward_basis"
)
def spline_weighting_backward_basis(
    grad_out: Tensor, x: Tensor, weight: Tensor, weight_index: Tensor
) -> Tensor:
    return Weighting(weight_index, weight.shape[0], x, weight, None, grad_out).run()
