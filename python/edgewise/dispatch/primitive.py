"""Chooses, for each call, between the C++ kernel, its registered op and its portable form."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling

from edgewise.dispatch import modes, routes
from edgewise.dispatch.modes import has_data, is_intercepted, is_transformed

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def is_eager_on_kernels(op: str, tensor: Tensor) -> bool:
    """Whether the CUDA kernels may read the tensor now, for this op."""
    is_eager = not is_compiling() and not is_intercepted()
    return is_eager and modes.has_device_memory(tensor) and routes.is_native(op, tensor.device)


class _WithGradientsOf(torch.autograd.Function):
    """The results of `compute()`, whose gradients go to another form's results."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Result], *_: Tensor) -> Result:
        ctx.set_materialize_grads(False)
        return compute()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *grads


class Primitive(Generic[Arguments, Result]):
    """One op in all its forms, each taking the same arguments.

    `allocate` makes the outputs, and so is the fake kernel too. `save` and `backward` use
    differentiable ops. Without them, a gradient comes from the portable form.
    `on_device` replaces that form in eager calls off the CPU. `cuda` is the form on the CUDA
    kernels, and a test of whether they take these arguments.
    """

    def __init__(
        self,
        name: str,
        schema: str,
        *,
        native: Callable[Arguments, Result],
        allocate: Callable[..., Result],
        portable: Callable[..., Result],
        save: Callable[..., None] | None = None,
        backward: Callable[..., Any] | None = None,
        on_device: Callable[..., Result] | None = None,
        cuda: tuple[Callable[..., Result], Callable[..., bool]] | None = None,
    ) -> None:
        self.name, self.on_device = name, on_device or portable
        self.native: Callable[..., Result] = native
        self.portable = portable
        self.has_derivative = backward is not None
        definition = torch.library.custom_op(
            f"edgewise::{name}", native, mutates_args=(), device_types="cpu", schema=schema
        )
        definition.register_fake(allocate)
        self.registered = getattr(torch.ops.edgewise, name).default
        if save is not None and backward is not None:
            definition.register_autograd(backward, setup_context=save)
            self.differentiable = with_derivative(name, native, save, backward)
        self.cuda = cuda
        if cuda is not None:
            kernel, applies = cuda
            definition.register_kernel(
                "cuda", lambda *args: (kernel if applies(*args) else portable)(*args)
            )
            if save is not None and backward is not None:
                self.differentiable_on_cuda = with_derivative(name, kernel, save, backward)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_compiling() or is_intercepted():
            return self._call_intercepted(*args)
        needs_grad = False
        for arg in args:
            if isinstance(arg, Tensor):
                if not modes.has_plain_memory(arg):
                    return self._call_elsewhere(self.on_device, args)
                needs_grad = needs_grad or arg.requires_grad
        if not (needs_grad and torch.is_grad_enabled()):
            return self.native(*args)
        if self.has_derivative:
            return self.differentiable(*args)
        # Most such ops are backward passes, whose values must not depend on `create_graph`.
        form = self.portable(*args)
        parts = [form] if isinstance(form, Tensor) else form
        return _WithGradientsOf.apply(partial(self.native, *args), *parts)  # type: ignore

    def _call_intercepted(self, *args: Any) -> Result:
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        needs_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        if not all(tensor.device.type == "cpu" for tensor in tensors):
            is_eager = not (is_compiling() or is_transformed() or torch.jit.is_tracing())
            return self._call_elsewhere(self.on_device if is_eager else self.portable, args)
        if is_transformed() or torch.jit.is_tracing() or (needs_grad and not self.has_derivative):
            return self.portable(*args)
        return self.registered(*args)

    def _form_on_cuda(self, args: tuple[Any, ...]) -> Callable[..., Result] | None:
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        needs_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        if self.cuda is None or not self.cuda[1](*args) or (needs_grad and not self.has_derivative):
            return None
        if is_transformed() or torch.jit.is_tracing():
            return None
        if is_compiling() or is_intercepted():
            return self.registered
        if not all(modes.has_device_memory(x) and x.device == tensors[0].device for x in tensors):
            return None
        return self.differentiable_on_cuda if needs_grad else self.cuda[0]

    def _call_elsewhere(self, form: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        found = [arg for arg in args if isinstance(arg, Tensor) and not arg.is_cpu]
        if not found:
            return self.portable(*args)
        device = found[0].device
        route = routes.route_for(self.name, str(device)) if has_data(found[0]) else "portable"
        if route != "host":
            return (self._form_on_cuda(args) or form if route == "native" else form)(*args)
        out: Any = self(*[arg.cpu() if isinstance(arg, Tensor) else arg for arg in args])  # type: ignore[call-arg, arg-type]
        moved: Any = (
            out.to(device) if isinstance(out, Tensor) else tuple([x.to(device) for x in out])
        )
        return moved


def save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs)


def with_derivative(
    name: str, native: Callable[..., Any], save: Callable[..., None], backward: Callable[..., Any]
) -> Callable[..., Any]:
    """A plain Function, which costs a fraction of a registered op's dispatch."""

    def forward(ctx: Any, *args: Any) -> Any:
        output = native(*args)
        save(ctx, args, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name.title().replace("_", ""), (torch.autograd.Function,), methods)
    return function.apply
