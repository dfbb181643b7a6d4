"""pyg_lib's products of many matrices at once."""

from torch import Tensor

from edgewise.ops.matmul import functions as matmul
from edgewise.standins.gpu import products
from edgewise.standins.gpu.serving import with_gpu_form
from edgewise.standins.registering import operator


@operator("edgewise::library_ops_segment_matmul", "pyg::segment_matmul")
@with_gpu_form(products.segment_matmul, is_once_differentiable=True)
def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    return matmul.segment_matmul(inputs, ptr, other, bias)


@operator("edgewise::library_ops_grouped_matmul", "pyg::grouped_matmul")
def grouped_matmul(
    inputs: list[Tensor], others: list[Tensor], biases: list[Tensor] | None = None
) -> list[Tensor]:
    return matmul.grouped_matmul(inputs, others, biases)
