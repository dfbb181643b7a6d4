"""Where Edgewise applies: to marked modules and within their calls, or after `install`, everywhere.

PyG's classes and functions are hooked once for the whole process. Outside this scope, the hooks
only pass the call on.
"""

import threading
from typing import TypeGuard

import torch
from torch import Tensor
from torch._C import _is_torch_function_mode_enabled
from torch.nn import Module

from edgewise.dispatch.modes import has_saving_hooks, is_eager_cpu

MARK = "_edgewise_mark"

is_everywhere = False


class _Thread(threading.local):
    is_inside = False  # the call of a covered module
    # The innermost layer that is being called, with its arguments, if it has no rule.
    call: tuple[Module, tuple[object, ...], dict[str, object]] | None = None


thread = _Thread()
_has_names = getattr(Tensor, "has_names", lambda _: False)


def covers(module: Module) -> bool:
    return is_everywhere or MARK in module.__dict__


def is_active() -> bool:
    """Whether one of PyG's functions, called now, should use Edgewise."""
    if torch.compiler.is_compiling():
        return False
    # A checkpointed function runs again outside the module's call, and must then save the same.
    return is_everywhere or (thread.is_inside and not has_saving_hooks())


def is_active_everywhere() -> bool:
    """The same, for the hooks that `accelerate` does not set."""
    return is_everywhere and not torch.compiler.is_compiling()


def is_plain_torch(tensor: object) -> TypeGuard[Tensor]:
    """Whether one of torch's functions, called now on this, would go straight to its CPU kernel."""
    return (
        is_everywhere
        and isinstance(tensor, Tensor)
        and not _is_torch_function_mode_enabled()  # It would see the questions below.
        and is_eager_cpu(tensor)
        and not (tensor.is_nested or _has_names(tensor))
    )
