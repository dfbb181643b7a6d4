"""The hooks on PyG. Importing this module sets them; `scope` decides where they take effect."""

import sys
from collections.abc import Callable
from weakref import WeakSet

from torch.compiler import is_compiling
from torch.nn import Module
from torch_geometric import utils
from torch_geometric.nn import MessagePassing, MultiAggregation

from edgewise.pyg import deferring, eligibility, functions, records, rules, scope, sparse_input
from edgewise.pyg.corrections import correct_pyg
from edgewise.pyg.eligibility import objection_to_layer
from edgewise.pyg.everywhere import products
from edgewise.pyg.guarding import guarded, hook_method
from edgewise.pyg.patching import preceded, rebind, replace_call
from edgewise.pyg.refusal import Unfused

_hooked_forwards: dict[type[MessagePassing], object] = {}
_hooked_classes: WeakSet[type[Module]] = WeakSet()


def _hook_forward(kind: type[MessagePassing], rule: Callable[..., object]) -> None:
    def attempt(layer: MessagePassing, /, *args: object, **kwargs: object) -> object:
        if not scope.covers(layer):
            return None
        out, objection = None, objection_to_layer(layer, kind)
        if not objection:
            deferring.settle_if_watched(layer, args, kwargs)
            try:
                out = rule(layer, *args, **kwargs)
            except Unfused as refusal:
                objection = refusal.args[0]
        if not is_compiling():
            records.record(layer, objection or records.FUSED)
        return out

    rule.__qualname__ = f"{kind.__name__}.forward"  # for the error about a missing argument
    kind.forward = _hooked_forwards[kind] = preceded(kind.forward, attempt)
    eligibility.watch(kind, kind.forward)


def hooked_class_of(layer: MessagePassing) -> type[MessagePassing] | None:
    """The class whose rule a call of the layer reaches first, if it reaches one directly."""
    forward = getattr(layer.forward, "__func__", None)
    return next((kind for kind, hook in _hooked_forwards.items() if hook is forward), None)


def _hook_call(kind: type[Module]) -> None:
    """Within the call of a covered instance, the hooks on PyG's functions take effect."""
    own, is_layer = vars(kind).get("__call__"), kind is MessagePassing

    # cloudpickle copies this with a script's own class, so its globals must be importable by name.
    def call_in_scope(self: Module, /, *args: object, **kwargs: object) -> object:
        # Looked up each time, since torch.fx replaces Module.__call__ while it traces.
        call = super(kind, self).__call__ if own is None else own.__get__(self)  # type: ignore[misc]
        if is_compiling() or not scope.covers(self):
            return call(*args, **kwargs)
        may_reach_no_rule = is_layer and type(self) not in rules.RULES
        calls_before = records.calls_of(self) if may_reach_no_rule else 0
        fused_before = records.aggregations_of(self) if may_reach_no_rule else 0
        thread = scope.thread
        before = thread.is_inside, thread.call
        thread.is_inside = True
        if is_layer:
            thread.call = (self, args, kwargs) if may_reach_no_rule else None
        try:
            out = call(*args, **kwargs)
        finally:
            thread.is_inside, thread.call = before
        if may_reach_no_rule and records.calls_of(self) == calls_before:
            records.record(self, records.outcome_without_rule(self, fused_before))
        return out

    replace_call(kind, call_in_scope)


for _kind, _rule in rules.RULES.items():
    _hook_forward(_kind, _rule)
_hook_call(MessagePassing)
products.hook_linear()
hook_method(MultiAggregation, "forward", functions.multi_aggregate)
hook_method(MessagePassing, "_index_select_safe", functions.gather)
_REPLACEMENTS = {
    id(utils.scatter): guarded(utils.scatter, functions.scatter, "utils.scatter"),
    id(utils.softmax): guarded(utils.softmax, functions.softmax, "utils.softmax"),
    id(utils.spmm): guarded(utils.spmm, sparse_input.spmm, "utils.spmm"),
}
for _name in [name for name in sys.modules if name.partition(".")[0] == "torch_geometric"]:
    rebind(sys.modules[_name], _REPLACEMENTS)


def hook_class(kind: type[Module]) -> None:
    """Readies a class for marked instances: its calls, and the functions that its code imported."""
    if kind not in _hooked_classes:
        _hooked_classes.add(kind)
        for base in kind.__mro__:
            rebind(sys.modules.get(base.__module__), _REPLACEMENTS)
        if not issubclass(kind, MessagePassing):
            _hook_call(kind)


def hook_everything() -> None:
    from edgewise.loader.loaders import LinkNeighborLoader, NeighborLoader
    from edgewise.pyg import everywhere

    correct_pyg()
    everywhere.set_hooks()
    loaders = {id(ours._stock): ours for ours in (NeighborLoader, LinkNeighborLoader)}
    for name, module in list(sys.modules.items()):
        # Elsewhere PyG tests for its own class, which both its loaders and ours must pass.
        keeps_loaders = name.startswith("torch_geometric.") and name.split(".")[1] != "loader"
        rebind(module, _REPLACEMENTS if keeps_loaders else _REPLACEMENTS | loaders)
    scope.is_everywhere = True
