"""Message passing over `edges`, a [2, E] tensor from `sources` to `targets` nodes.

With `reverse`, messages flow from the second row to the first. Scales are constants, one for each
node, in the accumulator's dtype.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.dtypes import accumulator_dtype, cast, full_precision
from edgewise.dispatch.primitive import Primitive, with_derivative
from edgewise.dispatch.runtime import new_output
from edgewise.graph.plans import derived, plan_of
from edgewise.ops.cuda import edges as cuda
from edgewise.ops.portable import chunked
from edgewise.ops.portable import edges as portable
from edgewise.ops.portable.groups import along
from edgewise.ops.primitives import groups

EDGES = "Tensor edges, SymInt sources, SymInt targets, bool reverse"
_SCALES = "Tensor? source_scale, Tensor? target_scale"
SPMM_SCHEMA = (
    f"({EDGES}, Tensor x, Tensor? weight, str reduce, {_SCALES}, "
    "Tensor? self_scale, Tensor? addend, Tensor? bias) -> Tensor"
)
_NO_EDGE_GRADIENTS = (None,) * 4
_NO_EXTRAS = (None,) * 5


def _if_large(in_chunks: Callable[..., Any], at_once: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (in_chunks if chunked.is_large(args[0], args[4]) else at_once)(*args)


def _allocate_counts(edges: Tensor, sources: int, targets: int, reverse: bool) -> Tensor:
    return edges.new_empty((2, sources if reverse else targets), dtype=torch.int64)


def _count_incoming(edges: Tensor, sources: int, targets: int, reverse: bool) -> Tensor:
    plan = plan_of(edges, sources, targets)
    out = _allocate_counts(edges, sources, targets, reverse)
    plan.count_incoming(reverse, out)
    return out


# For each receiving node: its edges, and how many of them are self-loops.
count_incoming = Primitive(
    "count_incoming",
    f"({EDGES}) -> Tensor",
    native=_count_incoming,
    allocate=_allocate_counts,
    portable=portable.count_incoming,
)


def _inverse_degrees(graph: tuple[Tensor, int, int, bool], dtype: torch.dtype) -> Tensor:
    def compute() -> Tensor:
        return count_incoming(*graph)[0].clamp(min=1).to(dtype).reciprocal()

    return derived(*graph[:3], ("inverse degrees", graph[3], dtype), compute)


def allocate_received(
    edges: Tensor, sources: int, targets: int, reverse: bool, x: Tensor, *_: Any
) -> Tensor:
    return new_output("spmm", x, (sources if reverse else targets, *x.shape[1:]))


def _spmm(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    *extras: Any,
) -> Tensor:
    plan = plan_of(edges, sources, targets)
    out = allocate_received(edges, sources, targets, reverse, x)
    _native.spmm(plan, reverse, x, weight, reduce, *extras, out)  # type: ignore[call-arg]
    return out


def save_spmm(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    edges, *ctx.graph, x, weight, ctx.reduce = inputs[:7]
    is_linear = ctx.reduce in ("sum", "mean")
    keeps_x = not is_linear or (weight is not None and weight.requires_grad)
    ctx.save_for_backward(
        edges, x if keeps_x else None, weight, None if is_linear else output, *inputs[7:10]
    )


def _extreme_gradients(
    graph: Any, grad: Tensor, x: Tensor, weight: Tensor | None, result: Tensor, ctx: Any
) -> tuple[Tensor, Tensor | None]:
    dtype, for_weight = x.dtype, ctx.needs_input_grad[5]
    grad, x, result = full_precision(grad), full_precision(x), full_precision(result.detach())
    if weight is not None and weight.dtype != x.dtype:
        # The rounded result no longer equals any product.
        weight = full_precision(weight)
        result = spmm(*graph, x.detach(), weight.detach(), ctx.reduce, *_NO_EXTRAS)
    grad_x, grad_weight = spmm_extreme_backward(*graph, grad, x, weight, result, for_weight)
    return cast(grad_x, dtype), cast(grad_weight, dtype) if for_weight else None


def spmm_derivative(
    ctx: Any, grad: Tensor, without_loops: Callable[..., Tensor] | None = None
) -> tuple[Tensor | None, ...]:
    """`without_loops` is the op that was called, if that left the self-loops out."""
    edges, x, weight, result, source_scale, target_scale, self_scale = ctx.saved_tensors
    sources, targets, reverse = ctx.graph
    graph = edges, sources, targets, reverse
    needs = ctx.needs_input_grad
    grad_x = grad_weight = grad_bias = None
    grad = grad.contiguous()
    if result is not None:
        grad_x, grad_weight = _extreme_gradients(graph, grad, x, weight, result, ctx)
    else:
        if ctx.reduce == "mean":
            inverse = _inverse_degrees(graph, accumulator_dtype(grad.dtype))
            target_scale = inverse if target_scale is None else inverse * target_scale
        if needs[4]:
            scales = target_scale, source_scale, self_scale
            backwards = *graph[:3], not reverse
            grad_x = (without_loops or spmm)(*backwards, grad, weight, "sum", *scales, None, None)
        if needs[5]:
            grad_weight = sddmm(*graph, x, grad, "dot", weight.ndim, source_scale, target_scale)
            if without_loops is not None:
                is_loop = along(edges[0] == edges[1], 0, weight.ndim)
                grad_weight = torch.where(is_loop, 0, grad_weight)
    if needs[11]:
        grad_bias = grad.sum(0)
    grad_addend = grad if needs[10] else None
    return *_NO_EDGE_GRADIENTS, grad_x, grad_weight, None, None, None, None, grad_addend, grad_bias


# target_scale * reduce(weight * source_scale * x) + self_scale * x + addend + bias.
# `weight` matches the first feature dimensions of x. Only sum and mean take the last five terms.
spmm = Primitive(
    "spmm",
    SPMM_SCHEMA,
    native=_spmm,
    allocate=allocate_received,
    portable=portable.spmm,
    cuda=(cuda.spmm, cuda.can_pass),
    on_device=_if_large(
        with_derivative("spmm", chunked.spmm, save_spmm, spmm_derivative), portable.spmm
    ),
    save=save_spmm,
    backward=spmm_derivative,
)


def _allocate_extreme_gradients(*args: Any) -> tuple[Tensor, Tensor]:
    x, weight, _, for_weight = args[5:]
    return x.new_empty(x.shape), x.new_empty(weight.shape if for_weight else (0,))


def _spmm_extreme_backward(*args: Any) -> tuple[Tensor, Tensor]:
    edges, sources, targets, reverse, grad, x, weight, result, for_weight = args
    grad_x, grad_weight = _allocate_extreme_gradients(*args)
    plan, wanted = plan_of(edges, sources, targets), grad_weight if for_weight else None
    _native.spmm_extreme_backward(plan, reverse, grad, x, weight, result, grad_x, wanted)
    return grad_x, grad_weight


spmm_extreme_backward = Primitive(
    "spmm_extreme_backward",
    f"({EDGES}, Tensor grad, Tensor x, Tensor? weight, Tensor result, bool for_weight) "
    "-> (Tensor, Tensor)",
    native=_spmm_extreme_backward,
    allocate=_allocate_extreme_gradients,
    portable=portable.spmm_extreme_backward,
    cuda=(cuda.spmm_extreme_backward, cuda.can_pass),
    on_device=_if_large(chunked.spmm_extreme_backward, portable.spmm_extreme_backward),
)


def _allocate_sddmm(*args: Any) -> Tensor:
    edges, a, ndim = args[0], args[4], args[7]
    return new_output("sddmm", a, (edges.shape[1], *a.shape[1:ndim]))


def _sddmm(*args: Any) -> Tensor:
    edges, sources, targets, reverse, a, b, op, _, source_scale, target_scale = args
    plan = plan_of(edges, sources, targets)
    out = _allocate_sddmm(*args)
    _native.sddmm(plan, reverse, a, b, op, source_scale, target_scale, out)
    return out


def _save_sddmm(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    edges, *ctx.graph, a, b, ctx.op, _, source_scale, target_scale = inputs
    operands = (None, None) if ctx.op in ("add", "sub") else (a, b)
    ctx.save_for_backward(edges, *operands, source_scale, target_scale)


def _sddmm_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    edges, a, b, source_scale, target_scale = ctx.saved_tensors
    sources, targets, reverse = ctx.graph
    grad = grad.contiguous()

    def collect(backwards: bool, other: Tensor | None, *scales: Tensor | None) -> Tensor:
        """Sums grad, times the other end's row, at the first row of edges or else the second."""
        if other is None:
            end, size = (edges[0], sources) if backwards else (edges[1], targets)
            return groups.reduce(grad, end, False, 0, size, "sum")
        return spmm(
            edges, sources, targets, backwards, other, grad, "sum", *scales, None, None, None
        )

    if ctx.op == "div":
        # A zero that no edge divides by must not turn into a NaN gradient.
        is_unused = count_incoming(edges, sources, targets, reverse)[0] == 0
        b = torch.where(along(is_unused, 0, b.ndim), 1, b).reciprocal()
    grad_a = grad_b = None
    if ctx.needs_input_grad[4]:
        grad_a = collect(not reverse, b, target_scale, source_scale)
    if ctx.needs_input_grad[5]:
        grad_b = collect(reverse, a, source_scale, target_scale)
        if ctx.op in ("sub", "div"):
            grad_b = -grad_b if b is None else -grad_b * b * b
    return *_NO_EDGE_GRADIENTS, grad_a, grad_b, None, None, None, None


# op(a[source], b[target]) with `ndim` dimensions; "dot" sums the product over any beyond those.
sddmm = Primitive(
    "sddmm",
    f"({EDGES}, Tensor a, Tensor b, str op, int ndim, {_SCALES}) -> Tensor",
    native=_sddmm,
    allocate=_allocate_sddmm,
    portable=portable.sddmm,
    cuda=(cuda.sddmm, cuda.can_pass),
    on_device=_if_large(
        with_derivative("sddmm", chunked.sddmm, _save_sddmm, _sddmm_derivative), portable.sddmm
    ),
    save=_save_sddmm,
    backward=_sddmm_derivative,
)
