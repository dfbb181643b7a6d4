"""Ops that have no derivative, and run on the CPU wherever their tensors are."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from edgewise.dispatch import modes
from edgewise.dispatch.checks import in_the_name_of

_REFUSALS = (IndexError, MemoryError, TypeError, ValueError)


def _tensors_in(args: Any) -> list[Tensor]:
    found = []
    for arg in args:
        if isinstance(arg, Tensor):
            found.append(arg)
        elif isinstance(arg, (list, tuple)):
            found += _tensors_in(arg)
    return found


def _are_plain(args: Any) -> bool:
    for arg in args:
        if isinstance(arg, Tensor):
            if not modes.has_plain_memory(arg):
                return False
        elif type(arg) is list and not _are_plain(arg):
            return False
    return True


def _mapped(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)([_mapped(function, item) for item in value])
    return function(value) if isinstance(value, Tensor) else value


def _device_of(args: Any) -> torch.device:
    devices = (tensor.device for tensor in _tensors_in(args))
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


def unknown_size() -> Any:
    """For a fake kernel: a size that depends on the data."""
    return torch.library.get_ctx().new_dynamic_size()


def integers(*shape: Any, dtype: torch.dtype = torch.int64) -> Tensor:
    """For a fake kernel."""
    return torch.empty(shape, dtype=dtype, device="cpu")


class HostOp:
    """It is called with the name that errors should carry, and then the arguments of `native`.

    `native` and `fake` return CPU tensors. The results go to the arguments' other device, if any.
    """

    def __init__(
        self, name: str, schema: str, native: Callable[..., Any], fake: Callable[..., Any]
    ) -> None:
        def run(op: str, *args: Any) -> Any:
            try:
                return native(*args)
            except _REFUSALS as error:
                raise in_the_name_of(op, error) from None

        def copied(op: str, *args: Any) -> Any:
            device = _device_of(args)
            return _mapped(lambda out: out.to(device), run(op, *_mapped(Tensor.cpu, args)))

        def faked(op: str, *args: Any) -> Any:
            device = _device_of(args)
            return _mapped(lambda out: out.to(device), fake(*args))

        self.run, self.copied = run, copied
        definition = torch.library.custom_op(
            f"edgewise::{name}", copied, mutates_args=(), schema=f"(str op, {schema[1:]}"
        )
        definition.register_fake(faked)
        self.registered = getattr(torch.ops.edgewise, name).default

    def __call__(self, op: str, *args: Any) -> Any:
        if not is_compiling() and not modes.is_intercepted():
            if _are_plain(args):
                return self.run(op, *args)
            if any(not tensor.is_cpu and modes.has_data(tensor) for tensor in _tensors_in(args)):
                return self.copied(op, *_mapped(Tensor.detach, args))
        return self.registered(op, *_mapped(Tensor.detach, args))


def on_cpu(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` on CPU copies, with gradients flowing through the copies."""
    device = _device_of(args)
    if device.type == "cpu":
        return function(*args)
    return _mapped(lambda out: out.to(device), function(*_mapped(Tensor.cpu, args)))
