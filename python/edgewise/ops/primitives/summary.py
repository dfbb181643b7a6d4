"""The sum, centred squares, min and max of each destination's messages, and the extremes' ties."""

from typing import Any

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Primitive
from edgewise.graph.plans import plan_of
from edgewise.ops.portable import fused as portable
from edgewise.ops.primitives.edges import EDGES, allocate_received


def _allocate(*args: Any) -> tuple[Tensor, ...]:
    return tuple(allocate_received(*args) for _ in range(6))


def _summarize(*args: Any) -> tuple[Tensor, ...]:
    parts = _allocate(*args)
    _native.summarize(plan_of(*args[:3]), *args[3:], *parts)
    return parts


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    edges, *ctx.graph, x = inputs
    ctx.mark_non_differentiable(*output[4:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(edges, x, output[0], *output[2:])


def _derivative(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    edges, *saved = ctx.saved_tensors
    return *[None] * 4, summarize_backward(edges, *ctx.graph, *saved, *grads[:4])


summarize = Primitive(
    "summarize",
    f"({EDGES}, Tensor x) -> ({', '.join(['Tensor'] * 6)})",
    native=_summarize,
    allocate=_allocate,
    portable=portable.summarize,
    save=_save,
    backward=_derivative,
)


def _allocate_gradient(*args: Any) -> Tensor:
    return args[4].new_empty(args[4].shape)


def _summarize_backward(*args: Any) -> Tensor:
    grad_x = _allocate_gradient(*args)
    _native.summarize_backward(plan_of(*args[:3]), *args[3:], grad_x)
    return grad_x


def _portable_backward(*args: Any) -> Tensor:
    return portable.pull_back(lambda x: portable.summarize(*args[:4], x), args[4:5], args[10:])[0]  # type: ignore[call-arg]


summarize_backward = Primitive(
    "summarize_backward",
    f"({EDGES}, Tensor x, Tensor sum, Tensor min, Tensor max, Tensor min_ties, Tensor max_ties, "
    "Tensor? grad_sum, Tensor? grad_squares, Tensor? grad_min, Tensor? grad_max) -> Tensor",
    native=_summarize_backward,
    allocate=_allocate_gradient,
    portable=_portable_backward,
)
