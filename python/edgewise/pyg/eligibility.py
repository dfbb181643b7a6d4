"""Whether anything could tell a fused layer from the stock one."""

from functools import lru_cache

import torch
from torch.compiler import is_compiling
from torch_geometric.nn import MessagePassing

from edgewise.compat import constant_when_compiled
from edgewise.pyg.fingerprints import is_generated
from edgewise.pyg.guards import (
    Binding,
    Guard,
    methods_of,
    recompile_if_a_helper_is_replaced,
    recompile_if_replaced,
)
from edgewise.pyg.sublayers import objection_to_aggregation

# For each class that has a rule, the guard's start, and the steps which its `forward` may call.
_forwards: dict[type, Binding] = {}
_steps: dict[type, tuple[str, ...]] = {}


def watch(stock: type, hook: object) -> None:
    """`hook` is what we have put in front of the class's `forward`."""
    key = f"{stock.__name__}.forward"
    _forwards[stock] = Binding(key, hook, "__wrapped__", is_method=True)
    _steps[stock] = tuple(name for name in methods_of(stock) if name != "forward")


@lru_cache(maxsize=256)
def layer_guard(kind: type, stock: type, is_interpreted: bool) -> Guard:
    """`is_interpreted` is for a layer that runs PyG's general `propagate`, not its class's."""
    roots = [_forwards[stock]]
    if is_interpreted:
        key = f"{stock.__name__}.propagate"
        roots.append(Binding(key, MessagePassing, "propagate", is_method=True))
    return Guard(*roots, kind=kind, stock=stock)


@constant_when_compiled
def _objection_to_code(kind: type, stock: type, is_interpreted: bool) -> str:
    return layer_guard(kind, stock, is_interpreted).objection()


def objection_to_layer(layer: MessagePassing, stock: type) -> str:
    """Why no input lets this layer, of the class `stock` or a subclass, be fused, or else ""."""
    is_interpreted = False
    for step in _steps[stock]:
        if step in layer.__dict__:
            # PyG itself binds `propagate` on a layer that is decomposed, or has been explained.
            own = layer.__dict__[step]
            is_bound = step == "propagate" and getattr(own, "__self__", None) is layer
            is_interpreted = is_bound and own.__func__ is MessagePassing.propagate
            if not (is_interpreted or (is_bound and is_generated(own.__func__))):
                return f"its `{step}` has been replaced"
    is_compiled = is_compiling()
    if is_compiled:
        recompile_if_replaced(layer, _steps[stock])
        recompile_if_a_helper_is_replaced()
    # The code comes first, as an unknown release may lack the attributes below.
    if objection := _objection_to_code(type(layer), stock, is_interpreted):
        return objection
    if layer._explain:
        return "explain mode is on"
    if is_compiled and torch.onnx.is_in_onnx_export():
        return "it is being exported to ONNX"
    if not is_compiled and torch._C._is_tracing():
        return "it is being traced"
    if (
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
    ):
        return "it has hooks inside `propagate`"
    return objection_to_aggregation(layer.aggr_module)
