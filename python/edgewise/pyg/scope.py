"""Where Edgewise applies: to marked modules and within their calls, or after `install`, everywhere.

PyG's classes and functions are hooked once for the whole process. Outside this scope, the hooks
only pass the call on.
"""

import threading

import torch
from torch.nn import Module

MARK = "_edgewise_mark"

is_everywhere = False


class _Thread(threading.local):
    is_inside = False  # the call of a covered module


thread = _Thread()
_saving_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: None)


def covers(module: Module) -> bool:
    return is_everywhere or MARK in module.__dict__


def is_active() -> bool:
    """Whether one of PyG's functions, called now, should use Edgewise."""
    if torch.compiler.is_compiling():
        return False
    # A checkpointed function runs again outside the module's call, and must then save the same.
    return is_everywhere or (thread.is_inside and _saving_hooks(False) is None)
