"""The B-spline kernels of SplineCNN."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_index, as_integer, check_device, check_operand, check_values
from edgewise.dispatch.dtypes import accumulator_dtype, cast, full_precision, promoted
from edgewise.ops.spline.basis import Basis
from edgewise.ops.spline.weighting import Weighting


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    """The basis products that are not zero, and their control points: both [E, (degree + 1)^D].

    Args:
        pseudo: [E, D], in [0, 1]. Outside that the control points wrap around.
        kernel_size: [D], the number of control points along each dimension.
        is_open_spline: [D]; a closed spline is periodic.
        degree: 1, 2 or 3.
    """
    op = "spline_basis"
    check_operand(op, "pseudo", pseudo, (None, None), pseudo)
    sizes = as_index(op, "kernel_size", kernel_size, 1)
    check_values(op, "is_open_spline", is_open_spline)
    if not sizes.shape == is_open_spline.shape == pseudo.shape[1:]:
        raise ValueError(f"{op}: kernel_size and is_open_spline must be [{pseudo.shape[1]}]")
    if as_integer(op, "degree", degree) not in (1, 2, 3):
        raise ValueError(f"{op}: degree is {degree}, but it must be 1, 2 or 3")
    if (degree + 1) ** pseudo.shape[1] > 1 << 40:
        raise MemoryError(f"{op}: cannot allocate the products of {pseudo.shape[1]} dimensions")
    grid = sizes.to(pseudo.device, torch.int64), is_open_spline.to(pseudo.device, torch.bool)
    basis, index = Basis(full_precision(pseudo), *grid, int(degree)).run()
    return cast(basis, pseudo.dtype), index


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """For each edge, the sum over s of `basis[e, s] * x[e] @ weight[weight_index[e, s]]`."""
    op = "spline_weighting"
    check_operand(op, "x", x, (None, None), x)
    check_operand(op, "weight", weight, (None, x.shape[1], None), x)
    index = as_index(op, "weight_index", weight_index, 2)
    check_device(op, "weight_index", index, "x", x)
    check_operand(op, "basis", basis, (x.shape[0], index.shape[1]), x)
    if index.shape != basis.shape:
        raise ValueError(f"{op}: weight_index has {index.shape[0]} rows, but x has {x.shape[0]}")
    dtype = promoted(x.dtype, (weight, basis))
    x, weight, basis = (cast(operand, accumulator_dtype(dtype)) for operand in (x, weight, basis))
    return cast(Weighting(index, weight.shape[0], x, weight, basis).run(), dtype)
