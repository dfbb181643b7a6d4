"""Ops with a derivative and several forms, and the choice of one for each call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar, cast

import torch
from torch import Tensor
from torch.compiler import is_compiling
from typing_extensions import Self

from edgewise.dispatch import cuda, modes, routes
from edgewise.dispatch.composite import with_gradients_of
from edgewise.dispatch.op import Op
from edgewise.dispatch.operands import traced_values

Result = TypeVar("Result", covariant=True)
# The operands that need a gradient, with their shapes; and the gradients found. Both go by name.
Wanted = Mapping[str, torch.Size]
Gradients = Mapping[str, Tensor | None]


def _tensors_among(values: Sequence[object]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor)]


def _needs_grad(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


class Primitive(Op[Result]):
    """A subclass gives `allocate`, `native` and `portable`, and any others that it can better.

    Without `gradients`, they come from the portable form.
    """

    has_derivative: ClassVar[bool]
    _apply: ClassVar[Callable[..., Any]]
    _apply_plainly: ClassVar[Callable[..., Any]]

    def portable(self) -> Result:
        """In plain torch ops, for other devices, `torch.func` and tensor subclasses."""
        raise NotImplementedError

    def on_device(self) -> Result:
        """What replaces the portable form in eager calls off the CPU. It may work in chunks."""
        return self.portable()

    def fits_cuda(self) -> bool:
        """Whether the CUDA kernels take these operands."""
        return False

    def cuda(self) -> Result:
        raise NotImplementedError

    def unread(self) -> Sequence[str]:
        """The operands that `gradients` does not read. It finds None there."""
        return ()

    def kept(self, output: Any) -> Sequence[Tensor]:
        """What `gradients` reads of the output."""
        return ()

    def gradients(self, grad: Any, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        """`grad` has the form of the output. It must use differentiable ops."""
        raise NotImplementedError

    def run(self) -> Result:
        if is_compiling() or modes.is_intercepted():
            return self._run_intercepted()
        tensors, needs_grad = self.operands.tensors(self), False
        for tensor in tensors:
            if tensor is not None:
                if not modes.has_plain_memory(tensor):
                    if self._is_for_kernels(tensor, tensors):
                        return self._run_on_kernels(tensors)
                    return self._run_elsewhere(self.operands.flat(self), is_eager=True)
                needs_grad = needs_grad or tensor.requires_grad
        if not (needs_grad and torch.is_grad_enabled()):
            return self.native()
        if self.has_derivative:
            return self._apply_plainly(self, self.native, *tensors)
        # Most such ops are backward passes, whose values must not depend on `create_graph`.
        return with_gradients_of(self.portable(), self.native)

    def run_plainly(self, needs_grad: bool) -> Result:
        """`run`, for an op with `gradients`, where `is_eager_cpu` holds for every tensor."""
        if needs_grad and torch.is_grad_enabled():
            return self._apply_plainly(self, self.native, *self.operands.tensors(self))
        return self.native()

    def recorded(self, form: Callable[[], Result]) -> Result:
        """The results of a form that records no gradients, with those of `gradients`."""
        return self._apply(self, form, *self.operands.tensors(self))

    def _is_for_kernels(self, first: Tensor, tensors: Sequence[Tensor | None]) -> bool:
        """For an eager call. A small step on CUDA takes as long as its Python, so this is short."""
        device, is_constant = first.device, not self.has_derivative and torch.is_grad_enabled()
        for tensor in tensors:
            if tensor is not None and (
                not modes.has_device_memory(tensor)
                or tensor.device != device
                or (is_constant and tensor.requires_grad)
            ):
                return False
        return routes.is_native(self.owner, device) and self.fits_cuda()

    def _run_on_kernels(self, tensors: Sequence[Tensor | None]) -> Result:
        if modes.learns(*tensors):
            return self._apply_plainly(self, self.cuda, *tensors)
        return self.cuda()

    def _run_intercepted(self) -> Result:
        values = traced_values(self, self.paths)
        tensors = _tensors_among(values)
        is_rewritten = modes.is_transformed() or torch.jit.is_tracing()
        if not all(tensor.device.type == "cpu" for tensor in tensors):
            return self._run_elsewhere(values, is_eager=not (is_compiling() or is_rewritten))
        if is_rewritten or (_needs_grad(tensors) and not self.has_derivative):
            return self.portable()
        return self._call_registered(values)

    def _run_elsewhere(self, values: Sequence[object], is_eager: bool) -> Result:
        tensors = _tensors_among(values)
        found = [tensor for tensor in tensors if not tensor.is_cpu]
        if not found:
            return self.portable()
        device, needs_grad = found[0].device, _needs_grad(tensors)
        route = routes.route_for(self.owner, str(device)) if modes.has_data(found[0]) else ""
        if route == "host":
            return modes.moved(self.restored(*modes.mapped(Tensor.cpu, values)).run(), device)
        is_recorded = is_compiling() or modes.is_intercepted()
        if route == "native" and is_recorded and self._takes_cuda(needs_grad):
            return self._call_registered(values)
        return self.on_device() if is_eager else self.portable()

    def _takes_cuda(self, needs_grad: bool) -> bool:
        return (
            self.fits_cuda()
            and (self.has_derivative or not needs_grad)
            and not (modes.is_transformed() or torch.jit.is_tracing())
        )

    def _save(self, ctx: Any, tensors: Sequence[Tensor | None], output: object) -> None:
        """No tensor stays in `ctx` itself, where it would outlive the backward pass."""
        operands, saved, wanted = self.operands, [*tensors, *self.kept(output)], {}
        for name, place in operands.tensor_places.items():
            tensor = tensors[place]
            if tensor is not None and tensor.requires_grad:
                wanted[name] = tensor.shape
        for name in self.unread():
            saved[operands.tensor_places[name]] = None
        if isinstance(output, Tensor):  # An optimizer takes a step on zeros, but not on None.
            ctx.set_materialize_grads(False)
        ctx.call = operands.others(self), wanted
        ctx.save_for_backward(*saved)

    def __init_subclass__(cls, name: str | None = None, serves: str | None = None) -> None:
        cls.has_derivative = cls.gradients is not Primitive.gradients
        cls.is_chunked = cls.on_device is not Primitive.on_device
        if "routes" not in vars(cls):
            cls.routes = routes.ROUTES if cls.cuda is not Primitive.cuda else routes.ROUTES[1:]
        super().__init_subclass__(name, serves)
        if cls.has_derivative:
            function = cls._function()
            cls._apply = function.apply
            # What `apply` does first is only for transforms, and for tensors left over from them.
            cls._apply_plainly = super(torch.autograd.Function, function).apply  # type: ignore[misc]

    @classmethod
    def _backward(cls, inputs: Sequence[str]) -> Callable[..., tuple[Tensor | None, ...]]:
        """For a function that takes these operands. Any other name gets no gradient."""
        joined, count = cls.operands.joined, len(cls.operands.tensor_places)

        def backward(ctx: Any, grad: Tensor | None, *more: Tensor) -> tuple[Tensor | None, ...]:
            if grad is None and not more:
                return (None,) * len(inputs)
            saved, (others, wanted) = ctx.saved_tensors, ctx.call
            found = joined(saved, others).gradients(
                (grad, *more) if more else grad, wanted, saved[count:]
            )
            return tuple(map(found.get, inputs))

        return backward

    @classmethod
    def _function(cls) -> type[torch.autograd.Function]:
        """Eager calls use a plain Function, which costs a fraction of a registered op."""

        def forward(
            ctx: Any, call: Self, form: Callable[[], object], *tensors: Tensor | None
        ) -> object:
            output = form()
            call._save(ctx, tensors, output)
            return output

        backward = cls._backward(["", "", *cls.operands.tensor_places])
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        return cast(
            type[torch.autograd.Function], type(cls.__name__, (torch.autograd.Function,), methods)
        )

    @classmethod
    def _register(cls, schema: str) -> None:
        called = cls.restored

        def on_cuda(*arguments: object) -> object:
            call = called(*arguments)
            cuda.thread.is_in_registered_op = True
            try:
                return call.cuda() if call.fits_cuda() else call.portable()
            finally:
                cuda.thread.is_in_registered_op = False

        def save(ctx: Any, inputs: Sequence[object], output: object) -> None:
            call = called(*inputs)
            call._save(ctx, cls.operands.tensors(call), output)

        definition = torch.library.custom_op(
            f"edgewise::{cls.name}",
            lambda *arguments: called(*arguments).native(),
            mutates_args=(),
            device_types="cpu",
            schema=schema,
        )
        definition.register_fake(lambda *arguments: called(*arguments).allocate())
        if cls.has_derivative:
            definition.register_autograd(cls._backward(cls.operands.paths), setup_context=save)
        if cls.cuda is not Primitive.cuda:
            definition.register_kernel("cuda", on_cuda)
