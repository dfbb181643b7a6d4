"""Ops that have no derivative, and run on the CPU wherever their tensors are."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling

from edgewise.dispatch import modes
from edgewise.dispatch.checks import in_the_name_of
from edgewise.dispatch.modes import mapped, moved
from edgewise.dispatch.op import Op
from edgewise.dispatch.operands import traced_values

Result = TypeVar("Result", covariant=True)
Found = TypeVar("Found")

_REFUSALS = (IndexError, MemoryError, TypeError, ValueError)


def _tensors_in(values: Iterable[object]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += _tensors_in(value)
    return found


def _are_plain(values: Iterable[object]) -> bool:
    for value in values:
        if isinstance(value, Tensor):
            if not modes.has_plain_memory(value):
                return False
        elif type(value) is list and not _are_plain(value):
            return False
    return True


def _device_of(values: Iterable[object]) -> torch.device:
    devices = (tensor.device for tensor in _tensors_in(values))
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


def unknown_size() -> int:
    """For a fake kernel: a size that depends on the data."""
    return torch.library.get_ctx().new_dynamic_size()  # type: ignore[return-value]


def integers(*shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    """For a fake kernel."""
    return torch.empty(shape, dtype=dtype, device="cpu")


class HostOp(Op[Result]):
    """`native` and `allocate` give CPU tensors. They go to the operands' other device, if any."""

    op: str  # the name that errors carry

    def run(self) -> Result:
        if not is_compiling() and not modes.is_intercepted():
            values = self.operands.flat(self)
            if _are_plain(values):
                return self._checked()
            if any(not x.is_cpu and modes.has_data(x) for x in _tensors_in(values)):
                return self._on_copies(*mapped(Tensor.detach, values))
        return self._call_registered(mapped(Tensor.detach, traced_values(self, self.paths)))

    def _checked(self) -> Result:
        try:
            return self.native()
        except _REFUSALS as error:
            raise in_the_name_of(self.op, error) from None

    @classmethod
    def _on_copies(cls, *values: object) -> Result:
        call = cls.restored(*mapped(Tensor.cpu, values))
        return moved(call._checked(), _device_of(values))

    @classmethod
    def _register(cls, schema: str) -> None:
        def fake(*values: object) -> object:
            return moved(cls.restored(*values).allocate(), _device_of(values))

        # Not `custom_op`, whose autograd wrapper fails under `torch.func` in torch 2.4.
        name = f"edgewise::{cls.name}"
        torch.library.define(name, schema, tags=[torch.Tag.pt2_compliant_tag])
        torch.library.impl(name, "default", cls._on_copies)
        torch.library.register_fake(name, fake)


def on_cpu(function: Callable[..., Found], *arguments: object) -> Found:
    """`function(*arguments)` on CPU copies, with gradients flowing through the copies."""
    device = _device_of(arguments)
    if device.type == "cpu":
        return function(*arguments)
    return moved(function(*mapped(Tensor.cpu, arguments)), device)
