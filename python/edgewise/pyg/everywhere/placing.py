"""The ways to go before a function of PyG's or of torch's. `guarding` describes an attempt."""

from types import ModuleType

import torch
from torch import Tensor

from edgewise import _native
from edgewise.pyg import guarding, scope
from edgewise.pyg.guarding import Function

# By the `id` of PyG's function, for the modules that have imported it.
replacements: dict[int, Function] = {}


def before_function(home: ModuleType, name: str, attempt: Function) -> None:
    replacements.update(guarding.hook_function(home, name, attempt, scope.is_active_everywhere))


def before_method(kind: type, name: str, attempt: Function) -> None:
    guarding.hook_method(kind, name, attempt, scope.is_active_everywhere)


def before_builtin(function: object, attempt: Function) -> None:
    """For one of torch's built-in functions or tensor methods, which stays the same object.

    The attempt gets every call, with whatever arguments, and gives None to leave one to torch. It
    must ask `scope.is_plain_torch`. Within it, torch's functions are not intercepted.
    """
    _native.intercept_calls(function, attempt)


def before_subscripts(attempt: Function) -> None:
    """Likewise for `tensor[index]`, where the index is a plain tensor."""
    for kind in (Tensor, torch.nn.Parameter):
        _native.intercept_subscripts(kind, torch._C.TensorBase, Tensor, attempt)


_native.connect_compiler(torch._C._dynamo.eval_frame.set_eval_frame)
