"""A matrix product for each run of rows. `ptr` runs from 0 to the number of rows."""

from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.primitive import Primitive, save_inputs
from edgewise.dispatch.runtime import new_output


def _sizes(ptr: Tensor, rows: int) -> list[int]:
    bounds = ptr.tolist()
    sizes = [end - begin for begin, end in pairwise(bounds)]
    if bounds[0] != 0 or bounds[-1] != rows or min(sizes, default=0) < 0:
        raise ValueError(f"segment_matmul: ptr must ascend from 0 to {rows}, but it is {ptr}")
    return sizes


def _allocate_products(x: Tensor, ptr: Tensor, weights: Tensor) -> Tensor:
    return new_output("segment_matmul", x, (x.shape[0], weights.shape[2]))


def _products(x: Tensor, ptr: Tensor, weights: Tensor) -> Tensor:
    sizes, out = _sizes(ptr, x.shape[0]), _allocate_products(x, ptr, weights)
    for rows, weight, place in zip(x.split(sizes), weights, out.split(sizes), strict=True):
        torch.mm(rows, weight, out=place)
    return out


def _masked_products(x: Tensor, ptr: Tensor, weights: Tensor) -> Tensor:
    """A whole product for each run, so that no shape depends on `ptr`."""
    rows = torch.arange(x.shape[0], device=x.device).unsqueeze(1)
    out = x.new_zeros(x.shape[0], weights.shape[2])
    for i in range(weights.shape[0]):
        is_inside = (ptr[i] <= rows) & (rows < ptr[i + 1])
        out = torch.where(is_inside, torch.where(is_inside, x, 0) @ weights[i], out)
    return out


def _portable_products(x: Tensor, ptr: Tensor, weights: Tensor) -> Tensor:
    if not (ptr.is_cpu or ptr.is_cuda):  # CUDA compiles nothing for a new shape.
        return _masked_products(x, ptr, weights)
    bounds = pairwise(accumulate(_sizes(ptr, x.shape[0]), initial=0))
    return torch.cat([x[begin:end] @ weights[i] for i, (begin, end) in enumerate(bounds)])


def _products_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (x, ptr, weights), needs = ctx.saved_tensors, ctx.needs_input_grad
    return (
        segment_matmul(grad, ptr, weights.transpose(1, 2)) if needs[0] else None,
        None,
        segment_outer(x, ptr, grad) if needs[2] else None,
    )


segment_matmul = Primitive(
    "segment_matmul",
    "(Tensor x, Tensor ptr, Tensor weights) -> Tensor",
    native=_products,
    allocate=_allocate_products,
    portable=_portable_products,
    save=save_inputs,
    backward=_products_derivative,
)


def _allocate_outer(x: Tensor, ptr: Tensor, y: Tensor) -> Tensor:
    return x.new_empty(ptr.shape[0] - 1, x.shape[1], y.shape[1])


def _outer(x: Tensor, ptr: Tensor, y: Tensor) -> Tensor:
    sizes, out = _sizes(ptr, x.shape[0]), _allocate_outer(x, ptr, y)
    for left, right, place in zip(x.T.split(sizes, 1), y.split(sizes), out, strict=True):
        torch.mm(left, right, out=place)
    return out


def _portable_outer(x: Tensor, ptr: Tensor, y: Tensor) -> Tensor:
    sizes = _sizes(ptr, x.shape[0])
    pairs = zip(x.split(sizes), y.split(sizes), strict=True)
    return torch.stack([left.t() @ right for left, right in pairs])


def _outer_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, ptr, y = ctx.saved_tensors
    return segment_matmul(y, ptr, grad.transpose(1, 2)), None, segment_matmul(x, ptr, grad)


# x[run].T @ y[run] for each run.
segment_outer = Primitive(
    "segment_outer",
    "(Tensor x, Tensor ptr, Tensor y) -> Tensor",
    native=_outer,
    allocate=_allocate_outer,
    portable=_portable_outer,
    save=save_inputs,
    backward=_outer_derivative,
)
