"""Putting an attempt of ours before a function of PyG's, for as long as its code is known.

An attempt takes the function's arguments. To leave a call to PyG, it raises `Unfused` with the
reason for the report, or gives None where there is nothing to say.
"""

from collections.abc import Callable
from types import ModuleType, SimpleNamespace

from edgewise.fusion.deferred import cells
from edgewise.fusion.deferred.tensor import force_all
from edgewise.pyg import records, scope
from edgewise.pyg.guards import Binding, Guard
from edgewise.pyg.patching import preceded
from edgewise.pyg.refusal import Unfused

Function = Callable[..., object]

GUARDS: list[Guard] = []  # all that `tools/know_pyg.py` must record, but for those of layers
KEYS: dict[int, str] = {}  # by the `id` of each hook's code, which the profile finds on a stack
_TAKING_DEFERRED: set[Function] = set()


def takes_deferred(attempt: Function) -> Function:
    """Any other attempt gets plain tensors only."""
    _TAKING_DEFERRED.add(attempt)
    return attempt


def watched(*roots: Binding, kind: type = object) -> Guard:
    guard = Guard(*roots, kind=kind, stock=kind)
    GUARDS.append(guard)
    return guard


def guarded(
    stock: Function,
    attempt: Function,
    key: str,
    kind: type = object,
    applies: Callable[[], bool] = scope.is_active,
) -> Function:
    """`key` names the function, or the method of `kind`, in the table of known code."""
    root = Binding(key, SimpleNamespace(stock=stock), "stock", is_method=kind is not object)
    guard, outcomes = watched(root, kind=kind), records.of_function(key)

    def if_known(*args: object, **kwargs: object) -> object:
        if not applies():
            return None
        if cells.pending and attempt not in _TAKING_DEFERRED:
            force_all((*args, *kwargs.values()), f"`{key.rpartition('.')[2]}`")
        if not (objection := guard.objection()):
            try:
                out = attempt(*args, **kwargs)
            except Unfused as refusal:
                objection = refusal.args[0]
            else:
                if out is not None:
                    outcomes[records.FUSED] += 1
                    return out
        if objection:
            outcomes[objection] += 1
        records.latest_reasons[key] = objection
        return None

    attempt.__qualname__ = getattr(stock, "__qualname__", key)  # for the error about an argument
    hooked = preceded(stock, if_known)
    if hooked is not stock:
        KEYS[id(hooked.__code__)] = key
    return hooked


def hook_method(
    kind: type, name: str, attempt: Function, applies: Callable[[], bool] = scope.is_active
) -> None:
    if hasattr(kind, name):
        key = f"{kind.__name__}.{name}"
        setattr(kind, name, guarded(getattr(kind, name), attempt, key, kind, applies))


def hook_function(
    home: ModuleType, name: str, attempt: Function, applies: Callable[[], bool]
) -> dict[int, Function]:
    """What to `rebind` in the modules that hold the function. A release may lack it."""
    if not hasattr(home, name):
        return {}
    stock, key = getattr(home, name), f"{home.__name__.removeprefix('torch_geometric.')}.{name}"
    return {id(stock): guarded(stock, attempt, key, applies=applies)}
