"""Putting a function of ours in front of one of PyG's, unseen by whatever inspects it."""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

_BEHIND = "_edgewise_behind"  # (our wrapper, what it wraps), as others copy its attributes


def _own_copy(wrapper: Any, name: str, namespace: dict[str, Any]) -> Any:
    # torch.compile keeps a few compilations for each code object, so wrappers must not share one.
    code = wrapper.__code__.replace(co_name=name)
    return FunctionType(code, namespace, name, closure=wrapper.__closure__)


def preceded(stock: Any, attempt: Callable[..., Any]) -> Any:
    """`stock`, but run only if `attempt` gives None for the same arguments."""
    if not isinstance(stock, FunctionType):  # The program has put something of its own there.
        return stock

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        out = attempt(*args, **kwargs)
        return stock(*args, **kwargs) if out is None else out

    # TorchScript compiles the source behind `__wrapped__`, but looks its names up in our globals.
    hooked = _own_copy(wrapper, stock.__name__, stock.__globals__)
    vars(functools.update_wrapper(hooked, stock))[_BEHIND] = hooked, stock
    return hooked


def stock_of(value: object) -> object:
    """What stands behind our own wrappers, and behind no one else's."""
    while isinstance(value, FunctionType) and vars(value).get(_BEHIND, [None])[0] is value:
        value = vars(value)[_BEHIND][1]
    return value


def surround_calls(kind: type, around: Callable[..., Any]) -> None:
    """Makes `instance(*args, **kwargs)` run `around(instance, the usual call, args, kwargs)`."""
    own = vars(kind).get("__call__")

    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Looked up each time, since torch.fx replaces Module.__call__ while it traces.
        call = super(kind, self).__call__ if own is None else own.__get__(self)  # type: ignore[arg-type]
        return around(self, call, args, kwargs)

    hooked = _own_copy(wrapper, "__call__", globals())
    vars(hooked)[_BEHIND] = hooked, kind.__call__
    kind.__call__ = hooked  # type: ignore[method-assign]


def rebind(module: Any, replacements: dict[int, Any]) -> None:
    """Replaces, by their `id`, the functions that `module` has imported under any name."""
    if issubclass(type(module), ModuleType):
        namespace = object.__getattribute__(module, "__dict__")  # A lazy module stays unloaded.
        for name, value in list(namespace.items()):
            if id(value) in replacements:
                namespace[name] = replacements[id(value)]
