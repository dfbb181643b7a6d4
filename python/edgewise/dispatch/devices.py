"""What each kind of device needs before it trains, and at each step."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from edgewise.errors import CommandError

_BACKENDS = {
    "hpu": "hpu_backend",
    "xla": "openxla",
    "cuda": "inductor",
    "xpu": "inductor",
    "mps": "inductor",
}


class DeviceError(CommandError):
    pass


class Optimizer(Protocol):
    def step(self) -> object: ...


class Hardware(NamedTuple):
    device: torch.device
    # Ends the graph that a lazy device has been recording.
    mark_step: Callable[[], object] | None = None

    @property
    def compile_backend(self) -> str:
        return _BACKENDS.get(self.device.type, "aot_eager")

    def pads(self, model: str) -> bool:
        # Dummy nodes would enter the statistics of batch normalisation.
        return self.mark_step is not None and model not in ("gin", "sage-ri")

    def train_step(self, loss: Tensor, optimizer: Optimizer) -> None:
        loss.backward()
        if self.mark_step and self.device.type == "hpu":  # Gaudi wants one after each of the two.
            self.mark_step()
        optimizer.step()
        if self.mark_step:
            self.mark_step()


@cache
def _load(kind: str) -> Callable[[], object] | None:
    if kind == "hpu":
        return importlib.import_module("habana_frameworks.torch.core").mark_step
    if kind == "xla":
        xla = importlib.import_module("torch_xla")
        return (
            getattr(xla, "sync", None)
            or importlib.import_module("torch_xla.core.xla_model").mark_step
        )
    if kind == "lazy":
        importlib.import_module("torch._lazy.ts_backend").init()
        return importlib.import_module("torch._lazy").mark_step
    return None


@cache
def set_up(name: str) -> Hardware:
    try:
        mark_step = _load(name.partition(":")[0])
        probe = torch.ones(1).to(name)
        probe.cpu()
    except (ImportError, RuntimeError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DeviceError(f"the device {name!r} is not available: {reason}") from None
    return Hardware(probe.device, mark_step)
