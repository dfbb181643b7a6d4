"""The two ways to correct PyG: going before one of its functions, and hiding a switch from it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType

import torch
import torch_geometric

from edgewise.compat import is_pygs
from edgewise.pyg.patching import preceded, rebind, stock_of

_TORCH = Path(torch.__file__).parent  # PyG uses its decorators.

# By the `id` of PyG's function, for the modules that have imported it.
replacements: dict[int, Callable[..., object]] = {}


def pyg_function(owner: object, name: str) -> FunctionType | None:
    """None if this release has no such function, or if the user has put another in its place."""
    function = vars(owner).get(name)
    if not isinstance(function, FunctionType):
        return None
    is_decorated = _TORCH in Path(function.__code__.co_filename).parents
    inner = getattr(function, "__wrapped__", None) if is_decorated else function
    return function if isinstance(inner, FunctionType) and is_pygs(inner) else None


def precede(owner: object, name: str, attempt: Callable[..., object]) -> None:
    """`attempt` takes PyG's function and then the call's arguments, and gives None to decline."""
    stock = pyg_function(owner, name)
    if stock is not None:
        replacements[id(stock)] = preceded(stock, partial(attempt, stock))
        setattr(owner, name, replacements[id(stock)])


def precede_hook(owner: object, name: str, attempt: Callable[..., object]) -> None:
    """Likewise, where one of our hooks stands before PyG's function already."""
    hook = vars(owner)[name]
    if is_pygs(stock_of(hook)):
        corrected = preceded(hook, partial(attempt, hook))
        replacements[id(hook)] = replacements[id(stock_of(hook))] = corrected
        setattr(owner, name, corrected)


def view_of(module: ModuleType, **changed: object) -> ModuleType:
    """`module` but for some attributes. It is a module too, as TorchScript asks."""
    members = {"__getattr__": lambda _, name: getattr(module, name), **changed}
    view: ModuleType = type("View", (ModuleType,), members)(module.__name__)
    return view


def show_to(module: ModuleType, **submodules: ModuleType) -> None:
    """Makes the code of one module of PyG see other submodules of `torch_geometric`."""
    view = view_of(torch_geometric, **submodules)
    rebind(module, {id(torch_geometric): view})
