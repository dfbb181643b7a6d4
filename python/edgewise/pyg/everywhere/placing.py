"""The ways to go before a function of PyG's or of torch's. `guarding` describes an attempt."""

from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from edgewise import _native
from edgewise.pyg import guarding, scope
from edgewise.pyg.guarding import Function

# By the `id` of PyG's function, for the modules that have imported it.
replacements: dict[int, Function] = {}


def before_function(home: ModuleType, name: str, attempt: Function) -> None:
    replacements.update(guarding.hook_function(home, name, attempt, scope.is_active_everywhere))


def before_method(kind: type, name: str, attempt: Function) -> None:
    guarding.hook_method(kind, name, attempt, scope.is_active_everywhere)


class Large(NamedTuple):
    """The argument at `position`, if it is given there, is a plain tensor of so many elements."""

    position: int
    least_elements: int


def before_builtin(function: object, attempt: Function, only_if: Large | None = None) -> None:
    """For one of torch's built-in functions or tensor methods, which stays the same object.

    The attempt gets calls with whatever arguments, and gives None to leave one to torch. It must
    ask `scope.is_plain_torch`. Within it, torch's functions are not intercepted. `only_if` is
    tested before Python is entered. A method that is bound first, and called later, goes to torch.
    """
    _native.intercept_calls(function, attempt, only_if)


def before_subscripts(attempt: Function, least_entries: int) -> None:
    """Likewise for `tensor[index]` and `tensor[index, :]`, with a plain index of so many entries.

    The attempt gets the tensor, the index, and whether a colon followed.
    """
    for kind in (Tensor, Parameter):
        _native.intercept_subscripts(kind, torch._C.TensorBase, attempt, least_entries)


_native.connect_interception(
    Tensor,
    Parameter,
    torch._C.TensorBase.numel,
    torch._C._is_torch_function_mode_enabled,
    torch._C._dynamo.eval_frame.set_eval_frame,
)
