"""Whether anything could tell a fused layer from the stock one."""

from functools import lru_cache

import torch
from torch.compiler import is_compiling
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.routes import constant_when_compiled
from edgewise.pyg.fingerprints import is_generated
from edgewise.pyg.guards import (
    Binding,
    Guard,
    methods_of,
    recompile_if_a_helper_is_replaced,
    recompile_if_replaced,
)
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sublayers import objection_to_aggregation

# For each class that has a rule, our hook on its `forward`, and the steps which that may call.
_hooks: dict[type, object] = {}
_steps: dict[type, tuple[str, ...]] = {}


def watch(stock: type, hook: object) -> None:
    _hooks[stock] = hook
    _steps[stock] = tuple(name for name in methods_of(stock) if name != "forward")


def hooked_class_of(layer: MessagePassing) -> type | None:
    """The class whose rule a call of the layer reaches first, if it reaches one directly."""
    forward = getattr(layer.forward, "__func__", None)
    return next((stock for stock, hook in _hooks.items() if hook is forward), None)


@lru_cache(maxsize=256)
def layer_guard(kind: type, stock: type, is_interpreted: bool) -> Guard:
    """`is_interpreted` is for a layer that runs PyG's general `propagate`, not its class's."""
    roots = [Binding(f"{stock.__name__}.forward", _hooks[stock], "__wrapped__", True)]
    if is_interpreted:
        roots.append(Binding(f"{stock.__name__}.propagate", MessagePassing, "propagate", True))
    return Guard(*roots, kind=kind, stock=stock)


def _objection_to_code(kind: type, stock: type, is_interpreted: bool) -> str:
    return layer_guard(kind, stock, is_interpreted).objection()


constant_when_compiled(_objection_to_code)


def _check_code(layer: MessagePassing, stock: type) -> None:
    is_interpreted = False
    for step in _steps[stock]:
        if step in layer.__dict__:
            # PyG itself binds `propagate` on a layer that is decomposed, or has been explained.
            own = layer.__dict__[step]
            is_bound = step == "propagate" and getattr(own, "__self__", None) is layer
            is_interpreted = is_bound and own.__func__ is MessagePassing.propagate
            if not (is_interpreted or (is_bound and is_generated(own.__func__))):
                raise Unfused(f"its `{step}` has been replaced")
    if is_compiling():
        recompile_if_replaced(layer, _steps[stock])
        recompile_if_a_helper_is_replaced()
    objection = _objection_to_code(type(layer), stock, is_interpreted)
    require(not objection, objection)


def check_layer(layer: MessagePassing, stock: type) -> None:
    """Refuses a layer, of the class `stock` or a subclass, for what holds whatever its input."""
    _check_code(layer, stock)  # First, as an unknown release may lack the attributes below.
    require(not layer._explain, "explain mode is on")
    if is_compiling():
        require(not torch.onnx.is_in_onnx_export(), "it is being exported to ONNX")
    else:
        require(not torch._C._is_tracing(), "it is being traced")
    require(
        not (
            layer._propagate_forward_pre_hooks
            or layer._propagate_forward_hooks
            or layer._message_forward_pre_hooks
            or layer._message_forward_hooks
            or layer._aggregate_forward_pre_hooks
            or layer._aggregate_forward_hooks
            or layer._message_and_aggregate_forward_pre_hooks
            or layer._message_and_aggregate_forward_hooks
            or layer._edge_update_forward_pre_hooks
            or layer._edge_update_forward_hooks
        ),
        "it has hooks inside `propagate`",
    )
    objection = objection_to_aggregation(layer.aggr_module)
    require(not objection, objection)
