"""Putting a form before a function of the stand-ins, for eager calls on a GPU."""

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor
from torch.compiler import is_compiling

from edgewise.dispatch import modes, routes
from edgewise.dispatch.composite import parts_of, pull_back

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Form = Callable[..., object]

# They take data-dependent shapes and float64. ROCm's devices are called "cuda" too.
GPU_KINDS = {"cuda"}


class _WithHigherDerivatives(torch.autograd.Function):
    """A plain backward pass goes through `result`, and any other through `own(*tensors)`."""

    @staticmethod
    def forward(ctx: Any, own: Callable[..., Tensor], result: Tensor, *tensors: Tensor) -> Tensor:
        ctx.own = own
        ctx.save_for_backward(*tensors)
        return result.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad[2:]
        is_plain = modes.has_device_memory(grad) and torch._C._has_storage(grad)
        if is_plain and not torch.is_grad_enabled():
            return None, grad.contiguous(), *(None for _ in needs)
        found = zip(pull_back(ctx.own, ctx.saved_tensors, [grad]), needs, strict=True)
        return None, None, *(gradient if is_needed else None for gradient, is_needed in found)


def _with_derivatives_of(function: Form, arguments: Sequence[object], result: object) -> object:
    first, *rest = parts_of(result)
    if not first.requires_grad:
        return result
    places = [i for i, value in enumerate(arguments) if isinstance(value, Tensor)]
    others = [None if i in places else value for i, value in enumerate(arguments)]

    def own(*tensors: Tensor) -> object:
        given = dict(zip(places, tensors, strict=True))
        return function(*(given.get(i, value) for i, value in enumerate(others)))

    first = _WithHigherDerivatives.apply(own, first, *(arguments[i] for i in places))
    return (first, *rest) if rest else first


def _may_leave_the_cpu(args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    for value in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(value, Tensor):
            return not value.is_cpu
    return False


def _plain(value: object) -> object:
    """PyG's Index and EdgeIndex hold a plain tensor."""
    is_held = isinstance(value, Tensor) and hasattr(type(value), "as_tensor")
    return value.as_tensor() if is_held else value  # type: ignore[attr-defined]


def _are_for_a_form(arguments: Sequence[object]) -> bool:
    first, *rest = (value for value in arguments if isinstance(value, Tensor))
    kind = first.device.type
    return (
        kind in GPU_KINDS
        and routes._forced_route(kind, None) != "host"
        and all(
            x.layout == torch.strided
            and not x.is_nested
            and (modes.has_plain_memory(x) or (modes.has_device_memory(x) and not x.is_neg()))
            for x in (first, *rest)
        )
    )


def with_gpu_form(
    form: Form, *, is_once_differentiable: bool = False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """The form gets all of the function's arguments by position, and their device before them."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = functools.cache(lambda: inspect.signature(function))

        def attempt(args: Sequence[object], kwargs: Mapping[str, object]) -> object:
            bound = signature().bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = list(map(_plain, bound.args))
            if not _are_for_a_form(arguments):
                return None
            device = next(value.device for value in arguments if isinstance(value, Tensor))
            try:
                result = form(device, *arguments)
            except torch.cuda.OutOfMemoryError:  # Ours may need less, or work on the host.
                return None
            except RuntimeError as error:
                reason = str(error).strip().partition("\n")[0]
                warnings.warn(
                    f"edgewise: on {device}, {function.__name__} falls back to its own code, "
                    f"after: {reason}",
                    stacklevel=3,
                )
                return None
            if result is None or not is_once_differentiable:
                return result
            return _with_derivatives_of(function, arguments, result)

        @functools.wraps(function)
        def served(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            is_on_cpu = len(args) > 0 and isinstance(args[0], Tensor) and args[0].is_cpu
            if (
                not is_on_cpu  # The usual call pays for no more than this.
                and not is_compiling()
                and _may_leave_the_cpu(args, kwargs)
                and not modes.is_intercepted()
                and (result := attempt(args, kwargs)) is not None
            ):
                return cast(Result, result)
            return function(*args, **kwargs)

        return served

    return decorate
