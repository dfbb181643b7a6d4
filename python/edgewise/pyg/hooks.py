"""The hooks on PyG. Importing this module sets them; `scope` decides where they take effect."""

import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

import torch
from torch.compiler import is_compiling
from torch_geometric import nn, utils

from edgewise.pyg import eligibility, functions, records, restore_mark, scope, sparse_input
from edgewise.pyg.corrections import correct_pyg
from edgewise.pyg.eligibility import check_layer
from edgewise.pyg.guards import Binding, Guard
from edgewise.pyg.patching import preceded, rebind, surround_calls
from edgewise.pyg.refusal import Unfused
from edgewise.pyg.rules import RULES

Hook = Callable[..., object]
_NO_RULE = "it has no fused form; its own code runs on Edgewise's gather, scatter and softmax"


def _attempt(kind: type, rule: Callable[..., Any]) -> Callable[..., Any]:
    def attempt(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not scope.covers(layer):
            return None
        try:
            check_layer(layer, kind)
            args = sparse_input.with_plain_edges(layer, kind, args, kwargs)
            out, outcome = rule(layer, *args, **kwargs), records.FUSED
        except Unfused as refusal:
            out, outcome = None, refusal.args[0]
        if not is_compiling():
            records.record(layer, outcome)
        return out

    rule.__qualname__ = f"{kind.__name__}.forward"  # for the error about a missing argument
    return attempt


def _call_module(module: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if is_compiling() or not scope.covers(module):
        return call(*args, **kwargs)
    return scope.call_inside(call, args, kwargs)


def _call_layer(layer: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if is_compiling() or not scope.covers(layer):
        return call(*args, **kwargs)
    if type(layer) in RULES:
        return scope.call_inside(call, args, kwargs)
    before = records.calls_of(layer)
    out = scope.call_inside(call, args, kwargs)
    if records.calls_of(layer) == before:  # No rule was reached.
        records.record(layer, _NO_RULE)
    return out


FUNCTION_GUARDS: list[Guard] = []


def _guarded(stock: Hook, attempt: Hook, key: str, kind: type = object) -> Hook:
    """Puts `attempt` before a function, or a method of `kind`, for as long as its code is known."""
    root = Binding(key, SimpleNamespace(stock=stock), "stock", kind is not object)
    guard = Guard(root, kind=kind, stock=kind)
    FUNCTION_GUARDS.append(guard)

    def if_known(*args: object, **kwargs: object) -> object:
        return attempt(*args, **kwargs) if scope.is_active() and not guard.objection() else None

    return preceded(stock, if_known)


def _hook_method(kind: type, name: str, attempt: Hook) -> None:
    if hasattr(kind, name):
        key = f"{kind.__name__}.{name}"
        setattr(kind, name, _guarded(getattr(kind, name), attempt, key, kind))


for _kind, _rule in RULES.items():
    _kind.forward = preceded(_kind.forward, _attempt(_kind, _rule))
    eligibility.watch(_kind, _kind.forward)
surround_calls(nn.MessagePassing, _call_layer)
_hook_method(nn.MultiAggregation, "forward", functions.multi_aggregate)
_hook_method(nn.MessagePassing, "_index_select_safe", functions.gather)
_REPLACEMENTS = {
    id(utils.scatter): _guarded(utils.scatter, functions.scatter, "utils.scatter"),
    id(utils.softmax): _guarded(utils.softmax, functions.softmax, "utils.softmax"),
    id(utils.spmm): _guarded(utils.spmm, sparse_input.spmm, "utils.spmm"),
}
for _name in [name for name in sys.modules if name.partition(".")[0] == "torch_geometric"]:
    rebind(sys.modules[_name], _REPLACEMENTS)


def hook_everything() -> None:
    from edgewise.loader.loaders import LinkNeighborLoader, NeighborLoader

    correct_pyg()
    loaders = {id(ours._stock): ours for ours in (NeighborLoader, LinkNeighborLoader)}
    for name, module in list(sys.modules.items()):
        # Elsewhere PyG tests for its own class, which both its loaders and ours must pass.
        keeps_loaders = name.startswith("torch_geometric.") and name.split(".")[1] != "loader"
        rebind(module, _REPLACEMENTS if keeps_loaders else _REPLACEMENTS | loaders)


class _Mark:
    """Stands in an accelerated module's attributes. Loading a pickle of it sets the hooks again."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_mark, (self.kind,)


_hooked_kinds: WeakSet[type] = WeakSet()


def mark_for(kind: type) -> _Mark:
    if kind not in _hooked_kinds:
        _hooked_kinds.add(kind)
        for base in kind.__mro__:
            rebind(sys.modules.get(base.__module__), _REPLACEMENTS)
        if not issubclass(kind, nn.MessagePassing):
            surround_calls(kind, _call_module)
    return _Mark(kind)


def _callers_of_pyg(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The message-passing layers, and the modules around them that may call a pool."""
    if isinstance(module, nn.MessagePassing):
        yield from (inner for inner in module.modules() if isinstance(inner, nn.MessagePassing))
        return
    if not type(module).__module__.startswith("torch.") and type(module) is not nn.Linear:
        yield module
    if not isinstance(module, torch.jit.ScriptModule):
        for child in module.children():
            yield from _callers_of_pyg(child)


def mark_modules(model: torch.nn.Module) -> None:
    for module in _callers_of_pyg(model):
        vars(module)[scope.MARK] = mark_for(type(module))


def _expected_outcome(layer: Any) -> str:
    if not scope.covers(layer):
        return "it has not been accelerated"
    kind = eligibility.hooked_class_of(layer)
    if kind is None:
        return "its `forward` has been replaced" if type(layer) in RULES else _NO_RULE
    try:
        check_layer(layer, kind)
    except Unfused as refusal:
        return str(refusal)
    return records.FUSED


def describe(model: torch.nn.Module) -> records.Report:
    return records.Report(
        tuple(
            records.layer_report(name, layer, _expected_outcome(layer))
            for name, layer in model.named_modules()
            if isinstance(layer, nn.MessagePassing)
        )
    )
