"""B-spline kernels, in float32 or float64."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Primitive
from edgewise.dispatch.runtime import new_output
from edgewise.ops.portable import chunked
from edgewise.ops.portable import spline as portable
from edgewise.ops.portable.fused import pull_back
from edgewise.ops.primitives.multilinear import multilinear

_GRID = "Tensor pseudo, Tensor sizes, Tensor is_open, int degree"


def _allocate_basis(pseudo: Tensor, sizes: Tensor, _: Tensor, degree: int) -> tuple[Tensor, Tensor]:
    shape = pseudo.shape[0], (degree + 1) ** int(pseudo.shape[1])
    return new_output("spline_basis", pseudo, shape), new_output("spline_basis", sizes, shape)


def _basis(pseudo: Tensor, sizes: Tensor, is_open: Tensor, degree: int) -> tuple[Tensor, Tensor]:
    values, index = _allocate_basis(pseudo, sizes, is_open, degree)
    _native.spline_basis(pseudo, sizes, is_open, degree, None, values, index)
    return values, index


def _save_basis(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.degree = inputs[3]
    ctx.save_for_backward(*inputs[:3])


basis = Primitive(
    "spline_basis",
    f"({_GRID}) -> (Tensor, Tensor)",
    native=_basis,
    allocate=_allocate_basis,
    portable=portable.basis,
    save=_save_basis,
    backward=lambda ctx, grad, _: (
        basis_backward(*ctx.saved_tensors, ctx.degree, grad),
        *[None] * 3,
    ),
)


def _basis_backward(
    pseudo: Tensor, sizes: Tensor, is_open: Tensor, degree: int, grad: Tensor
) -> Tensor:
    out = pseudo.new_empty(pseudo.shape)
    _native.spline_basis(pseudo, sizes, is_open, degree, grad, out, None)
    return out


def _portable_backward(pseudo: Tensor, *args: Any) -> Tensor:
    return pull_back(lambda x: portable.basis(x, *args[:3])[:1], [pseudo], args[3:])[0]


basis_backward: Primitive[..., Tensor] = Primitive(
    "spline_basis_backward",
    f"({_GRID}, Tensor grad) -> Tensor",
    native=_basis_backward,
    allocate=lambda pseudo, *args: pseudo.new_empty(pseudo.shape),
    portable=_portable_backward,
)


def _allocate_weighting(
    index: Tensor, matrices: int, x: Any, weight: Any, basis: Any, out: Any
) -> Tensor:
    if weight is None:
        return x.new_empty(matrices, x.shape[1], out.shape[1])
    width = index.shape[1] if basis is None else weight.shape[1 if x is None else 2]
    return weight.new_empty(index.shape[0], width)


def _weighting(index: Tensor, matrices: int, x: Any, weight: Any, basis: Any, out: Any) -> Tensor:
    result = _allocate_weighting(index, matrices, x, weight, basis, out)
    if x is None:
        x, weight, out = out, torch.transpose(weight, 1, 2), None
    _native.spline_weighting(index, x, weight, basis, out, result)
    return result


def _weighting_in_chunks(
    index: Tensor, matrices: int, x: Tensor, weight: Tensor, basis: Tensor, _: None
) -> Tensor:
    """The portable form gathers a matrix for each product, so few edges go at a time."""

    def part(chunk: slice, *operands: Any) -> Tensor:
        return portable.weighting(index[chunk], matrices, *operands, None)  # type: ignore[call-arg]

    chunks = chunked.slices(index.shape[0], index.shape[1] * weight[:1].numel()) or [slice(0)]
    return torch.cat([chunked.recomputed(partial(part, c), x[c], weight, basis[c]) for c in chunks])


weighting = multilinear(
    "spline_weighting",
    "Tensor index, SymInt matrices",
    ("x", "weight", "basis", "out"),
    native=_weighting,
    allocate=_allocate_weighting,
    portable=portable.weighting,
    on_device=_weighting_in_chunks,
)
