"""Putting a function of ours in front of one of PyG's, unseen by whatever inspects it."""

import functools
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import NamedTuple

from torch.nn import Module

_WRAPPING = "_edgewise_behind"


class _Wrapping(NamedTuple):
    wrapper: FunctionType  # Another's wrapper may copy the attributes of ours.
    stock: object


def _own_copy(
    wrapper: Callable[..., object], name: str, namespace: dict[str, object]
) -> FunctionType:
    # torch.compile keeps a few compilations for each code object, so wrappers must not share one.
    code = wrapper.__code__.replace(co_name=name)
    return FunctionType(code, namespace, name, closure=wrapper.__closure__)


def preceded(stock: Callable[..., object], attempt: Callable[..., object]) -> Callable[..., object]:
    """`stock`, but run only if `attempt` gives None for the same arguments."""
    if not isinstance(stock, FunctionType):  # The program has put something of its own there.
        return stock

    def wrapper(*args: object, **kwargs: object) -> object:
        out = attempt(*args, **kwargs)
        return stock(*args, **kwargs) if out is None else out

    # TorchScript compiles the source behind `__wrapped__`, but looks its names up in our globals.
    hooked = _own_copy(wrapper, stock.__name__, stock.__globals__)
    functools.update_wrapper(hooked, stock)
    vars(hooked)[_WRAPPING] = _Wrapping(hooked, stock)
    return hooked


def replace_call(kind: type[Module], wrapper: Callable[..., object]) -> None:
    """`wrapper` becomes the class's `__call__`, and must itself make the usual call."""
    hooked = _own_copy(wrapper, "__call__", wrapper.__globals__)
    vars(hooked)[_WRAPPING] = _Wrapping(hooked, kind.__call__)
    kind.__call__ = hooked  # type: ignore[method-assign]


def stock_of(value: object) -> object:
    """What stands behind our own wrappers, and behind no one else's."""
    while isinstance(value, FunctionType):
        wrapping = vars(value).get(_WRAPPING)
        if wrapping is None or wrapping.wrapper is not value:
            break
        value = wrapping.stock
    return value


def rebind(module: object, replacements: Mapping[int, object]) -> None:
    """Replaces, by their `id`, the functions that `module` has imported under any name."""
    if issubclass(type(module), ModuleType):
        namespace = object.__getattribute__(module, "__dict__")  # A lazy module stays unloaded.
        for name, value in list(namespace.items()):
            if id(value) in replacements:
                namespace[name] = replacements[id(value)]
