"""The sum of relu(x[source] + edge @ projection) at each destination, in float32 or float64."""

from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Primitive
from edgewise.graph.plans import plan_of
from edgewise.ops.portable import chunked
from edgewise.ops.portable import fused as portable
from edgewise.ops.primitives.edges import EDGES, allocate_received

_ARGUMENTS = f"{EDGES}, Tensor x, Tensor edge, Tensor? projection"


def _rectified_sum(*args: Any) -> Tensor:
    out = allocate_received(*args)
    _native.rectified_sum(plan_of(*args[:3]), *args[3:], out)
    return out


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    edges, *ctx.graph = inputs[:4]
    ctx.save_for_backward(edges, *inputs[4:])


def _derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    edges, *operands = ctx.saved_tensors
    for_edge, for_projection = ctx.needs_input_grad[5:]
    grad_x, grad_edge, grad_projection = rectified_sum_backward(
        edges, *ctx.graph, *operands, grad, for_edge, for_projection
    )
    wanted = grad_edge if for_edge else None, grad_projection if for_projection else None
    return *[None] * 4, grad_x, *wanted


def _in_chunks(*args: Any) -> Tensor:
    edges, x, edge, projection = args[0], *args[4:]
    if not chunked.is_large(edges, x):
        return portable.rectified_sum(*args)
    parts = (
        chunked.recomputed(
            partial(portable.rectified_sum, edges[:, chunk], *args[1:4]), x, edge[chunk], projection
        )
        for chunk in chunked.chunks(edges, x)
    )
    return reduce(torch.add, parts)


rectified_sum = Primitive(
    "rectified_sum",
    f"({_ARGUMENTS}) -> Tensor",
    native=_rectified_sum,
    allocate=allocate_received,
    portable=portable.rectified_sum,
    on_device=_in_chunks,
    save=_save,
    backward=_derivative,
)


def _allocate_gradients(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
    x, edge, projection, _, for_edge, for_projection = args[4:]
    return (
        x.new_empty(x.shape),
        x.new_empty(edge.shape if for_edge else (0,)),
        x.new_empty(projection.shape if for_projection else (0,)),
    )


def _rectified_sum_backward(*args: Any) -> tuple[Tensor, ...]:
    grad_x, grad_edge, grad_projection = _allocate_gradients(*args)
    wanted = grad_edge if args[8] else None, grad_projection if args[9] else None
    _native.rectified_sum_backward(plan_of(*args[:3]), *args[3:8], grad_x, *wanted)
    return grad_x, grad_edge, grad_projection


def _portable_backward(*args: Any) -> tuple[Tensor, ...]:
    def forward(*operands: Any) -> list[Tensor]:
        return [portable.rectified_sum(*args[:4], *operands)]

    return portable.pull_back(forward, args[4:7], args[7:8])


rectified_sum_backward = Primitive(
    "rectified_sum_backward",
    f"({_ARGUMENTS}, Tensor grad, bool for_edge, bool for_projection) -> (Tensor, Tensor, Tensor)",
    native=_rectified_sum_backward,
    allocate=_allocate_gradients,
    portable=_portable_backward,
)
