"""Attention over `edges`, in float32 or float64. `include/edgewise/attention.h` gives the scores.

Features are [nodes, heads, columns]. `factor` is the scale of "dot", or else the negative slope.
`report` names the weights to return: "applied", those of the "softmax" before dropout, or "none".
"""

from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Primitive
from edgewise.dispatch.runtime import new_output
from edgewise.graph.plans import plan_of
from edgewise.ops.portable import fused as portable
from edgewise.ops.primitives.composed import composed_attention
from edgewise.ops.primitives.edges import EDGES

_ARGUMENTS = (
    f"{EDGES}, Tensor query, Tensor key, Tensor value, Tensor? edge, Tensor? projection, "
    "Tensor? vector, str score, float factor, float dropout, Tensor? seed, str report"
)
_GRAPH, _OPERANDS, _SETTINGS = slice(0, 4), slice(4, 10), slice(10, 15)


def _native_arguments(args: tuple[Any, ...]) -> tuple[Any, ...]:
    score, factor, dropout, seed, report = args[_SETTINGS]
    settings = score, factor, dropout, 0 if seed is None else int(seed), report == "softmax"
    return plan_of(*args[:3]), args[3], *args[_OPERANDS], settings


def _allocate(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
    edges, query, value, report = args[0], args[4], args[6], args[14]
    targets, heads = query.shape[0], value.shape[1]
    return (
        new_output("attention", value, (targets, heads, value.shape[2])),
        value.new_empty(targets, 2, heads),
        value.new_empty(0) if report == "none" else value.new_empty(edges.shape[1], heads),
    )


def _attend(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
    out, normalizers, weights = _allocate(*args)
    wanted = None if args[14] == "none" else weights
    _native.attention(*_native_arguments(args), out, normalizers, wanted)
    return out, normalizers, weights


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    edges, *ctx.graph = inputs[_GRAPH]
    *ctx.settings, seed, ctx.report = inputs[_SETTINGS]
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(edges, *inputs[_OPERANDS], seed, *output)


def _derivative(ctx: Any, grad: Any, _: Any, grad_weights: Any) -> tuple[Tensor | None, ...]:
    edges, *operands, seed, out, normalizers, weights = ctx.saved_tensors
    needs = ctx.needs_input_grad[_OPERANDS]
    if ctx.report == "none" or grad_weights is None:
        weights = grad_weights = None
    gradients = attention_backward(
        *(edges, *ctx.graph, *operands, *ctx.settings, seed, ctx.report, out, normalizers, weights),
        *(torch.zeros_like(out) if grad is None else grad, grad_weights, needs[3], needs[4]),
    )
    kept = [gradient if need else None for gradient, need in zip(gradients, needs, strict=True)]
    return *[None] * 4, *kept, *[None] * 5


# Gives the output, what the backward pass recomputes the weights from, and the weights.
attention = Primitive(
    "attention",
    f"({_ARGUMENTS}) -> (Tensor, Tensor, Tensor)",
    native=_attend,
    allocate=_allocate,
    portable=portable.attention,
    on_device=composed_attention,
    save=_save,
    backward=_derivative,
)


def _wanted_gradients(args: tuple[Any, ...]) -> tuple[bool, ...]:
    return True, True, True, *args[-2:], args[9] is not None


def _allocate_gradients(*args: Any) -> tuple[Tensor, ...]:
    return tuple(
        args[4].new_empty(operand.shape if is_wanted else (0,))
        for operand, is_wanted in zip(args[_OPERANDS], _wanted_gradients(args), strict=True)
    )


def _attend_backward(*args: Any) -> tuple[Tensor, ...]:
    gradients = _allocate_gradients(*args)
    wanted = zip(gradients, _wanted_gradients(args), strict=True)
    outputs = [gradient if is_wanted else None for gradient, is_wanted in wanted]
    _native.attention_backward(*_native_arguments(args), *args[15:20], *outputs)
    return gradients


def _portable_backward(*args: Any) -> tuple[Tensor, ...]:
    def forward(*operands: Any) -> tuple[Tensor, ...]:
        return portable.attention(*args[_GRAPH], *operands, *args[_SETTINGS])

    return portable.pull_back(forward, args[_OPERANDS], (args[18], None, args[19]))


attention_backward = Primitive(
    "attention_backward",
    f"({_ARGUMENTS}, Tensor out, Tensor normalizers, Tensor? weights, Tensor grad, "
    f"Tensor? grad_weights, bool for_edge, bool for_projection) -> ({', '.join(['Tensor'] * 6)})",
    native=_attend_backward,
    allocate=_allocate_gradients,
    portable=_portable_backward,
)
